"""CodeProject.AI's calls: a thread for each Edge TPU. Arguments: a classifier, and pictures."""

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from pycoral.utils import edgetpu

model, *pictures = sys.argv[1:]


def delegates():
    for kind, count in Counter(tpu["type"] for tpu in edgetpu.list_edge_tpus()).items():
        for number in range(count):
            yield edgetpu.load_edgetpu_delegate({"device": f"{kind}:{number}"})


def work(delegate):
    interpreter = edgetpu.make_interpreter(Path(model).read_bytes(), delegate=delegate)
    interpreter.allocate_tensors()
    [given], [result] = interpreter.get_input_details(), interpreter.get_output_details()
    scores, handle, answers = interpreter.tensor(result["index"]), interpreter._native_handle(), []
    for picture in pictures:
        pixels = np.array(Image.open(picture).resize(given["shape"][2:0:-1], Image.LANCZOS))
        edgetpu.invoke_with_membuffer(handle, pixels.ctypes.data, np.prod(given["shape"]))
        answers.append(int(scores().argmax()))
    return {result["name"]: answers}


with ThreadPoolExecutor() as threads:
    print(json.dumps(list(threads.map(work, delegates()))))
