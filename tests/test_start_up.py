"""What a program pays for before its first result."""

import subprocess
import sys

from support.tflite_writer import Model

PROGRAM = """
import sys, numpy
before = set(sys.modules)
import elkhorn
elkhorn.open("cpu").load(sys.argv[1]).run(numpy.zeros(4, "float32"))
print(*set(sys.modules) - before)
"""


def test_a_first_result_imports_nothing_that_is_slow(tmp_path):
    model = Model()
    x, y = model.input((4,), "float32"), model.tensor((4,), "float32")
    model.operator("NEG", [x], [y])
    path = tmp_path / "model.tflite"
    path.write_bytes(model.build([y]))
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, path], text=True, timeout=60)
    packages = {name.split(".")[0] for name in printed.split()}
    assert "elkhorn" in packages
    slow = {"asyncio", "concurrent", "dataclasses", "json", "logging", "pathlib", "urllib"}
    assert not packages & slow
