"""Runs fuzz targets one after another, and prints a table of their time and line coverage.

    search.py BUILD_FOLDER SECONDS [TARGET...]

Each goes on from what earlier searches left in the build folder. The first finding ends the run.
"""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

# The sources that each target is there to reach.
SOURCES = {
    "tflite": ["csrc/format/tflite/*.c", "csrc/format/flat/flatbuffer.c", "csrc/graph/**/*.c"],
    "dwn1": ["csrc/format/dwn1/*.c", "csrc/format/isa/*.c"]
    + [f"csrc/backends/edgetpu/{name}.c" for name in ("model", "convert", "run", "describe")],
    "flexbuffer": ["csrc/format/flat/flexbuffer.c"],
    "signature": ["csrc/runtime/handles/signature.c"],
    "wire": ["remote/wire/decode.c"],
    "usb": [
        f"csrc/backends/edgetpu/usb/{name}.c"
        for name in (
            "alarms",
            "bus",
            "drain",
            "exchange",
            "firmware",
            "port",
            "power",
            "schedule",
            "transport",
        )
    ],
}


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_target(build, target, flag):
    """Returns the file of its counters."""
    corpus, profile = build / "corpus" / target, build / f"{target}.profraw"
    corpus.mkdir(parents=True, exist_ok=True)
    folders = [corpus, build / "tests/fuzz/seeds" / target, *HERE.glob(f"kept/{target}")]
    flags = [flag, "-timeout=60", "-print_final_stats=1", f"-artifact_prefix={build}/{target}-"]
    environment = os.environ | {"LLVM_PROFILE_FILE": str(profile)}
    command = [build / "bin" / f"fuzz_{target}", *flags, *folders]
    subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
    return profile


def covered_lines(build, target):
    """Of the inputs that the search has kept. Gives the lines that ran, and all."""
    raw = run_target(build, target, "-runs=0")
    profile = raw.with_suffix(".profdata")
    subprocess.run(["llvm-profdata", "merge", raw, "-o", profile], check=True)
    sources = {path for pattern in SOURCES[target] for path in ROOT.glob(pattern)}
    command = ["llvm-cov", "export", "-summary-only", f"-instr-profile={profile}"]
    report = json.loads(subprocess.check_output([*command, build / "bin" / f"fuzz_{target}"]))
    lines = [
        file["summary"]["lines"]
        for file in report["data"][0]["files"]
        if (build / file["filename"]).resolve() in sources
    ]
    return sum(each["covered"] for each in lines), sum(each["count"] for each in lines)


def main(build, seconds, *targets):
    rows = ["| Target | CPU time | Lines covered |", "| --- | --- | --- |"]
    for target in targets or SOURCES:
        before = cpu_seconds_of_children()
        run_target(Path(build), target, f"-max_total_time={seconds}")
        spent = cpu_seconds_of_children() - before
        covered, count = covered_lines(Path(build), target)
        share = f"{covered:,} of {count:,} ({covered / count:.1%})"
        rows.append(f"| `{target}` | {spent:,.0f} s | {share} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
