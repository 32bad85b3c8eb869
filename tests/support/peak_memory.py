"""Prints the peak KiB of a process that loads a model and runs it twice on one thread.

peak_memory.py {elkhorn,litert} MODEL
"""

import importlib
import sys
from pathlib import Path

import numpy as np

MODULES = {"elkhorn": "elkhorn.compat", "litert": "ai_edge_litert.interpreter"}


def run(interpreter):
    for detail in interpreter.get_input_details():
        if -1 in detail["shape_signature"][1:]:
            length = 1280 if detail["dtype"] == np.float32 else 64
            shape = [length if size == -1 else size for size in detail["shape_signature"][1:]]
            interpreter.resize_tensor_input(detail["index"], [detail["shape"][0], *shape])
    interpreter.allocate_tensors()
    for _ in range(2):
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
        interpreter.invoke()


if __name__ == "__main__":
    runtime = importlib.import_module(MODULES[sys.argv[1]])
    run(runtime.Interpreter(sys.argv[2], num_threads=1))
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
