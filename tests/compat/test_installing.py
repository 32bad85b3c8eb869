"""How the old names come to mean elkhorn, and that they do not until asked."""

import subprocess
import sys
from importlib import metadata

import pytest

from support.waiting import PATIENCE, run_python


def launch(folder, *arguments):
    command = [sys.executable, "-m", "elkhorn.compat", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)


def test_the_distribution_has_no_package_of_an_old_name():
    tops = {path.parts[0] for path in metadata.files("elkhorn")}
    assert "elkhorn" in tops and not {"tflite_runtime", "pycoral"} & tops
    assert not any(top.endswith(".pth") for top in tops)


def test_the_real_packages_stay_until_install_is_called(tmp_path):
    for name in ("tflite_runtime/interpreter.py", "pycoral/utils/edgetpu.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("REAL = True")
    source = """
        from elkhorn import compat
        import elkhorn.compat.utils.edgetpu as ours
        import tflite_runtime.interpreter, pycoral.utils.edgetpu
        assert tflite_runtime.interpreter.REAL and pycoral.utils.edgetpu.REAL

        compat.install()
        import tflite_runtime.interpreter, pycoral.utils.edgetpu
        assert tflite_runtime.interpreter.Interpreter is compat.Interpreter
        assert pycoral.utils.edgetpu is ours and pycoral.__version__ == "2.0.0"

        compat.install()
        import pycoral as again
        from pycoral.adapters.detect import BBox
        assert again is pycoral and BBox is compat.adapters.detect.BBox
        try:
            from pycoral.learn.imprinting.engine import ImprintingEngine
        except ImportError as error:
            print(error)
    """
    assert "is left out of elkhorn.compat" in run_python(source, cwd=tmp_path).stdout


@pytest.mark.parametrize("program", [["app/old.py"], ["-m", "app.old"]], ids=["script", "module"])
def test_a_program_runs_as_it_would_under_python(tmp_path, program):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/old.py").write_text(
        "import os, sys, pycoral, tflite_runtime.interpreter\n"
        "print(__name__, os.path.basename(sys.argv[0]), sys.argv[1:])\n"
        "print(os.path.realpath(sys.path[1]))\n"
        "sys.exit(7)\n"
    )
    ended = launch(tmp_path, *program, "-m", "model", "--help", "--")
    home = tmp_path if "-m" in program else tmp_path / "app"
    assert ended.returncode == 7, ended.stderr
    assert ended.stdout == f"__main__ old.py ['-m', 'model', '--help', '--']\n{home.resolve()}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name the program"),
        (["gone.py"], "cannot read 'gone.py'"),
        (["."], "cannot read '.'"),
        (["-m", "gone.too"], "no module named 'gone.too'"),
    ],
)
def test_a_mistake_is_a_message(tmp_path, arguments, cause):
    ended = launch(tmp_path, *arguments)
    assert ended.returncode == 2 and cause in ended.stderr and "Traceback" not in ended.stderr
