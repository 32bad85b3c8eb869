"""The demo's model and its labelled samples, and the C example that can classify them."""

import os
import shlex
import subprocess
from importlib import resources
from pathlib import Path

import numpy as np

import elkhorn
from support.data import ROOT

DATA = Path(resources.files(elkhorn)) / "data"
MODEL = DATA / "digits.tflite"
SAMPLES = np.loadtxt(DATA / "digits.csv", int, delimiter=",")
LABELS = SAMPLES[:, 0].tolist()


def digit(row):
    return np.round(SAMPLES[row, 1:] * 255 / 16 - 128).astype(np.int8).reshape(1, 8, 8, 1)


def build_example(prefix, folder, compiler=("cc",)):
    """examples/classify.c, built with what pkg-config says of the installation at `prefix`."""
    program, source = folder / "classify", ROOT / "examples" / "classify.c"
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "elkhorn"],
        env=os.environ | {"PKG_CONFIG_LIBDIR": f"{prefix}/lib/pkgconfig", "PKG_CONFIG_PATH": ""},
        text=True,
    )
    strict = ["-std=c11", "-pedantic", "-Wall", "-Werror", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run([*compiler, *strict, source, *shlex.split(flags), "-o", program], check=True)
    return program


def classify(command, row, folder, model=MODEL, **variables):
    """The finished example, given one sample."""
    digit(row).tofile(folder / "digit.raw")
    arguments = [*command, model, folder / "digit.raw"]
    environment = {"PATH": os.defpath, **variables}
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=60)
