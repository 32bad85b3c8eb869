"""Docker Compose accepts the example, and reads it as it was meant. This needs no engine."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from deploy.examples import EXAMPLES, broken_copy, tool
from support.data import ROOT
from support.waiting import PATIENCE

pytestmark = pytest.mark.slow


@pytest.fixture
def config(tmp_path):
    def run(folder, key="sesame"):
        options = ["--file", folder / "compose.yaml", "--env-file", os.devnull]
        return subprocess.run(
            [tool("docker-compose"), *options, "config", "--format=json"],
            env={"HOME": tmp_path, "DOCKER_HOST": f"unix://{tmp_path}/none", "ELKHORN_TOKEN": key},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    return run


def test_compose_accepts_the_example_without_a_warning(config):
    done = config(EXAMPLES)
    assert (done.returncode, done.stderr) == (0, "")
    gateway = json.loads(done.stdout)["services"]["gateway"]
    assert gateway["environment"] == {"ELKHORN_TOKEN": "sesame"}
    assert [port["host_ip"] for port in gateway["ports"]] == ["127.0.0.1"]
    assert Path(gateway["build"]["context"]) == ROOT


def test_compose_refuses_to_go_on_without_a_key(config):
    done = config(EXAMPLES, key="")
    assert done.returncode != 0
    assert "put a key in .env" in done.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("device_cgroup_rules:", "device_rules:", "device_rules"),
        ("service_healthy", "healthy", "condition"),
        ("- sockets:/sockets", "- socket:/sockets", "undefined volume socket"),
    ],
)
def test_compose_rejects_a_broken_copy(config, tmp_path, right, wrong, complaint):
    done = config(broken_copy(tmp_path, "compose.yaml", right, wrong))
    assert done.returncode != 0
    assert complaint in done.stderr
