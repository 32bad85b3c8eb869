"""A binding that was compiled with the headers of Python 3.13 fails on 3.11, despite abi3."""

from support.data import ROOT
from support.waiting import run_python


def test_a_wheel_claims_no_python_older_than_the_one_that_built_it():
    source = """
        import runpy, sys, types
        import setuptools.command.build

        setuptools.setup = lambda options, **_: print(options["bdist_wheel"]["py_limited_api"])
        sys.version_info = types.SimpleNamespace(major=3, minor=13)
        runpy.run_path("setup.py")
    """
    assert run_python(source, cwd=ROOT).stdout.split() == ["cp313"]
