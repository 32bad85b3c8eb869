"""A real Ray cluster of a head and two workers, in a network that has only loopback."""

import errno
import os
import runpy
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from support.data import ROOT

# No process outlives the first, and file permissions hold even for root.
_ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"),
    *("setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"),
]


def run_isolated(scenario, folder, **variables):
    """Calls `scenario()` in `folder`, in a process where it may use `two_workers`."""
    if subprocess.run([*_ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs a private network")
    # A short name, since Ray puts Unix sockets under it.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as home:
        # Without this file Ray asks cloud metadata addresses where it is, even with reports off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
            "PYTHONPATH": os.pathsep.join(filter(None, [f"{ROOT}/tests", os.getenv("PYTHONPATH")])),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # Or Ray reports that reports are off.
            # On Linux too, this makes Ray use loopback and not look for a route to the internet.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "OPENBLAS_NUM_THREADS": "1",
        }
        file, name = scenario.__code__.co_filename, scenario.__name__
        done = subprocess.run(
            [*_ISOLATED, sys.executable, "-m", "archives.cluster", file, name],
            cwd=folder,
            env=environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=280,
        )
    print(done.stdout)
    assert done.returncode == 0


def _strays():
    """How often this network has met an address with no route, or a query to its name server."""
    lines = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    counts = {
        names[0] + name: value
        for names, values in zip(lines[::2], lines[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    return int(counts["Ip:OutNoRoutes"]) + int(counts["Udp:NoPorts"])


def _start_loopback():
    # While loopback is down it has no route either, which shows that the count works.
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", 9)) == errno.ENETUNREACH
    assert _strays() > 0
    socket.sethostname("localhost")
    resolver = Path.home() / "resolv.conf"
    resolver.write_text("nameserver 127.0.0.1\n")  # where nothing listens
    subprocess.run(["mount", "--bind", resolver, "/etc/resolv.conf"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def listening_addresses():
    listeners = (each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN)
    return {each.laddr.ip.removeprefix("::ffff:") for each in listeners}


class Workers:
    def __init__(self, cluster):
        self._nodes = [cluster.add_node(num_cpus=1, resources={"coral": 1}) for _ in range(2)]

    def kill_node_of(self, pid):
        """Ends all of a node's processes at once, as a power cut would."""
        raylets = {node.all_processes["raylet"][0].process.pid for node in self._nodes}
        [raylet] = [each for each in psutil.Process(pid).parents() if each.pid in raylets]
        processes = [raylet, *raylet.children(recursive=True)]
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    action(process)


@contextmanager
def two_workers():
    """Each has a core and a `coral`. The head has neither, so all the work is theirs."""
    assert os.getpid() == 1, "use run_isolated"
    _start_loopback()
    before = _strays()
    from ray.cluster_utils import Cluster

    head = {
        "num_cpus": 0,
        "include_dashboard": False,
        "no_monitor": True,
        "_system_config": {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500},
    }
    cluster = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False)
    yield Workers(cluster)
    assert _strays() == before, "something tried to reach another host"


if __name__ == "__main__":
    runpy.run_path(sys.argv[1])[sys.argv[2]]()
