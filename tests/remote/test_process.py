"""The remote device among its neighbours: grpcio, forks, and a build that lacks it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import elkhorn
from support.server import clean_environment
from support.waiting import run_python

PACKAGE = Path(elkhorn.__file__).parent
MODULE = PACKAGE / "lib" / "libelkhorn-remote.so"

OURS = """
import elkhorn, numpy as np
package = elkhorn.open(f"grpc://{sys.argv[1]}").load(name="rectifier")
uses.append(lambda: package.run(np.zeros((2, 4, 3), np.uint8))[0].min() == 128)
assert uses[-1]()
"""
GRPCIO = """
import grpc
channel = grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)])
check = channel.unary_unary("/grpc.health.v1.Health/Check")
uses.append(lambda: check(b"", timeout=30) == b"\\x08\\x01")
assert uses[-1]()
"""


@pytest.mark.parametrize("parts", [OURS + GRPCIO, GRPCIO + OURS], ids=["first", "second"])
def test_it_works_beside_grpcio(serve, parts):
    source = f"import sys\nuses = []\n{parts}\nprint(all(use() for use in uses * 50))"
    done = run_python(source, serve().address)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_grpc_is_private_and_loaded_on_first_use(serve):
    exported = subprocess.check_output(["nm", "-D", "--defined-only", "-j", MODULE], text=True)
    assert exported.split() == ["elk_remote_entry"]
    done = run_python(
        """
        import elkhorn, pathlib, sys
        for uri in "cpu", sys.argv[1]:
            elkhorn.open(uri)
            mapped = pathlib.Path("/proc/self/maps").read_text()
            print("libelkhorn-remote" in mapped, "libgrpc" in mapped)
        """,
        f"grpc://{serve().address}",
    )
    # conda has no archive of gRPC, and the whole environment shares its one library.
    is_conda = (Path(sys.prefix) / "conda-meta").exists()
    assert done.stdout.split() == ["False", "False", "True", str(is_conda)]


def test_a_forked_child_is_told_to_spawn_unless_it_came_first(serve):
    done = run_python(
        """
        import elkhorn, numpy as np, os, sys, warnings

        warnings.filterwarnings("ignore", ".*multi-threaded")  # from Python 3.12 on

        def in_child(*uses):
            if os.fork() == 0:
                for use in uses:
                    try:
                        print(use())
                    except elkhorn.Error as error:
                        print("'spawn'" in str(error))
                sys.exit(0)
            assert os.wait()[1] == 0

        load = lambda: elkhorn.open(sys.argv[1]).load(name="rectifier")
        run = lambda package: package.run(np.zeros((2, 4, 3), np.uint8))[0].min()
        in_child(lambda: run(load()))
        package = load()
        in_child(lambda: run(package), lambda: package.device.members, load)
        print(run(package))
        """,
        f"grpc://{serve().address}",
    )
    assert (done.stdout.split(), done.stderr) == (["128", "True", "True", "True", "128"], "")


def test_without_the_module_the_packages_to_install_are_named(tmp_path, deaf_address):
    shutil.copytree(PACKAGE, tmp_path / "elkhorn", ignore=shutil.ignore_patterns(MODULE.name))
    done = run_python(
        """
        import elkhorn, sys
        elkhorn.open("cpu")
        for scheme in "grpc", "grpcs":
            try:
                elkhorn.open(f"{scheme}://{sys.argv[1]}")
            except elkhorn.UnsupportedError as error:
                print(error)
        """,
        deaf_address,
        env=clean_environment(PYTHONPATH=str(tmp_path)),
    )
    assert done.stdout.count("install libgrpc-dev, libprotobuf-c-dev, protobuf-c-compiler") == 2
