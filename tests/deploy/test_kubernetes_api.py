"""A real Kubernetes API server, on loopback and with no nodes, accepts the example manifests."""

import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from deploy.examples import EXAMPLES, broken_copy, tool
from support.server import self_signed
from support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow


def free_ports(count):
    with ExitStack() as stack:
        servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        return [stack.enter_context(server).getsockname()[1] for server in servers]


@contextmanager
def running(name, folder, *arguments):
    """Its log goes to standard error, which pytest shows after a failure."""
    with subprocess.Popen([tool(name), *arguments], cwd=folder, env={}) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    certificate, key = self_signed(folder, "cluster")
    token = secrets.token_hex()
    (folder / "users.csv").write_text(f"{token},tester,1,system:masters\n")
    port, *etcd_ports = free_ports(3)
    clients, peers = (f"http://127.0.0.1:{each}" for each in etcd_ports)
    etcd_options = [
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    server_options = [
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        f"--secure-port={port}",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # The others refuse to advertise loopback.
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        "--token-auth-file=users.csv",
        "--anonymous-auth=false",
        "--service-account-issuer=https://127.0.0.1",
        f"--service-account-key-file={certificate}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--allow-privileged",  # As kubeadm sets it.
    ]

    def run(*arguments):
        login = [f"--server=https://127.0.0.1:{port}", f"--certificate-authority={certificate}"]
        return subprocess.run(
            [tool("kubectl"), *login, f"--token={token}", *arguments],
            env={"HOME": folder},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def is_ready():
        assert etcd.poll() is None and server.poll() is None
        time.sleep(0.2)
        paths = ("/readyz", "/api/v1/namespaces/default")
        return all(run("get", "--raw", path).returncode == 0 for path in paths)

    with (
        running("etcd", folder, *etcd_options) as etcd,
        running("kube-apiserver", folder, *server_options) as server,
    ):
        wait_until(is_ready, "the API server")
        yield run


def apply(kubectl, examples):
    return kubectl("apply", "--dry-run=server", "--validate=strict", "-k", examples / "kubernetes")


def test_the_api_server_accepts_the_manifests_without_a_warning(kubectl):
    done = apply(kubectl, EXAMPLES)
    assert (done.returncode, done.stderr) == (0, "")
    assert {line.split()[0] for line in done.stdout.splitlines()} == {
        "deployment.apps/elkhorn-gateway",
        "service/elkhorn-gateway",
        "networkpolicy.networking.k8s.io/elkhorn-gateway",
    }


@pytest.mark.parametrize(
    ("file", "right", "wrong", "complaint"),
    [
        ("deployment.yaml", "readinessProbe:", "readyProbe:", "unknown field"),
        ("deployment.yaml", "{name: usb, mountPath", "{name: bus, mountPath", 'Not found: "bus"'),
        ("service.yaml", "port: 5555", "port: 32168", "Duplicate value"),
        ("network-policy.yaml", "[Ingress]", "[Inbound]", 'Unsupported value: "Inbound"'),
        ("kustomization.yaml", "service.yaml", "services.yaml", "no such file"),
    ],
)
def test_a_broken_copy_is_rejected(kubectl, tmp_path, file, right, wrong, complaint):
    done = apply(kubectl, broken_copy(tmp_path, f"kubernetes/{file}", right, wrong))
    assert done.returncode != 0
    assert complaint in done.stderr
