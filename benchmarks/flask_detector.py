"""The gateway's peer: DeepStack's route as one would write it with Flask, Pillow and LiteRT.

Arguments: an SSD's file, and optionally a delegate's library. It prints its port.
"""

import logging
import sys
import threading
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate
from flask import Flask, request
from PIL import Image
from werkzeug.serving import make_server

delegates = [load_delegate(path) for path in sys.argv[2:]]
interpreter = Interpreter(sys.argv[1], experimental_delegates=delegates, num_threads=1)
interpreter.allocate_tensors()
(source,) = interpreter.get_input_details()
results = interpreter.get_output_details()
lock = threading.Lock()
app = Flask(__name__)


@app.post("/v1/vision/detection")
def detect() -> dict[str, Any]:
    picture = Image.open(request.files["image"].stream).convert("RGB")
    resized = picture.resize(tuple(source["shape"][2:0:-1]), Image.Resampling.BILINEAR)
    with lock:
        interpreter.set_tensor(source["index"], np.asarray(resized)[None])
        interpreter.invoke()
        boxes, ids, scores = (interpreter.get_tensor(each["index"])[0] for each in results[:3])
    scores = scores * (results[2]["quantization"][0] or 1)
    corners = (boxes.clip(0, 1) * (picture.size[::-1] * 2)).round().astype(int).tolist()
    predictions = [
        dict(zip(("y_min", "x_min", "y_max", "x_max"), box, strict=True))
        | {"label": f"class {id:.0f}", "confidence": float(score)}
        for box, id, score in zip(corners, ids, scores, strict=True)
        if score >= 0.4
    ]
    return {"success": True, "predictions": predictions}


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, app, threaded=True)
print(server.port, flush=True)
server.serve_forever()
