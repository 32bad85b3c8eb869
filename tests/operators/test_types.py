"""Each arithmetic operator takes every type that the installed LiteRT takes, and agrees with it."""

import os
import pickle
import resource

import pytest

import elkhorn
from support import type_cases
from support.child import call_in_child
from support.data import ROOT
from support.oracle import assert_close, run_default, run_reference

# LiteRT runs these on 8-bit or 16-bit integers that have no scale, as if the scale were 0.
NEED_SCALES = type_cases.names(
    "MUL DIV PRELU ELU EXP GELU HARD_SWISH LEAKY_RELU RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 TANH",
    "SOFTMAX MEAN SUM NumericVerify",
)


def is_meaningless(case):
    """Whether LiteRT runs the case only because it does not check it."""
    if case.name in NEED_SCALES and case.first in ("uint8", "int8", "int16"):
        return (case.name, case.first) != ("MUL", "int16")
    if case.name == "FAKE_QUANT":  # it reads any bytes as float32
        return case.first != "float32"
    if case.name == "NEG":  # it ignores zero points
        return case.first == "int8*"
    return (case.name, case.first) == ("NOT_EQUAL", "int16")  # it writes no output


def run_each(jobs):
    """What each function returns for its model, or None if it fails, even by crashing."""
    results = []
    while len(results) < len(jobs):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            with open(writer, "wb") as pipe:
                for run, model, inputs in jobs[len(results) :]:
                    try:
                        outputs = run(model, inputs)
                    except Exception:
                        outputs = None
                    pickle.dump(outputs, pipe)
                    pipe.flush()
            os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            while pipe.peek(1):
                results.append(pickle.load(pipe))
        if os.waitpid(child, 0)[1] != 0:
            results.append(None)
    return results


def probe():
    """(case, model, inputs, outputs) for each case that LiteRT runs. Its reference comes first."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cases = [case for name in type_cases.OPERATORS for case in type_cases.cases(name)]
    left = [(case, *case.build()) for case in cases if not is_meaningless(case)]
    taken = []
    for run in (run_reference, run_default):
        results = run_each([(run, model, inputs) for _, model, inputs in left])
        failed = []
        for (case, model, inputs), outputs in zip(left, results, strict=True):
            # LiteRT may change an output's type to one that it has a kernel for.
            if outputs and outputs[-1].dtype == case.output_type():
                taken.append((case, model, inputs, outputs))
            else:
                failed.append((case, model, inputs))
        left = failed
    return taken


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    paths = [str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    return call_in_child(probe, (), tmp_path_factory.mktemp("probe"), environment)


def tolerances(case):
    """A half float may differ by two steps, since LiteRT rounds some results more than once."""
    kinds = {case.first.rstrip("*"), case.result.rstrip("*")}
    step = 2**-7 if "bfloat16" in kinds else 2**-10 if "float16" in kinds else 5e-6
    return {"rtol": 2 * step, "atol": step}


def test_every_type_that_litert_takes_runs_and_agrees(taken):
    assert {case.name for case, *_ in taken} == set(type_cases.OPERATORS)
    problems = []
    with elkhorn.open("cpu", threads=1) as device:
        for case, model, inputs, expected in taken:
            try:
                with device.load(model) as package:
                    assert_close(package.run(inputs), expected, **tolerances(case))
            except (elkhorn.Error, AssertionError) as error:
                problems.append(f"{case}: {error}")
    assert not problems, "\n".join(problems)
