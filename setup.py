"""Builds the C parts of the package by driving CMakeLists.txt."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class BuildWithCMake(build_ext):
    def run(self) -> None:
        package = Path(self.get_ext_fullpath("elkhorn._core")).resolve().parent
        # A directory that outlives this build makes the next one incremental.
        build = Path(os.environ.get("ELKHORN_BUILD_DIR", self.build_temp)).resolve()
        options = [
            "-DELKHORN_PYTHON=ON",
            f"-DELKHORN_REQUIRE={os.environ.get('ELKHORN_REQUIRE', '')}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-DELKHORN_NUMPY_INCLUDE={numpy.get_include()}",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        subprocess.run(["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *options], check=True)
        subprocess.run(["cmake", "--build", build], check=True)
        subprocess.run(["cmake", "--install", build, "--prefix", package], check=True)


setup(
    ext_modules=[Extension("elkhorn._core", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithCMake},
    # A wheel suits the Python that built it, and later ones. Newer headers assume what an older
    # interpreter lacks, such as an immortal None, whichever limited API is asked of them.
    options={"bdist_wheel": {"py_limited_api": f"cp3{sys.version_info.minor}"}},
)
