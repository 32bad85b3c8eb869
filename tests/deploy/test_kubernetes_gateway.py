"""The pod's arguments, key and probes work outside a cluster, and the manifests fit together."""

import pytest

from deploy.examples import read
from deploy.started import KEY, WITH_KEY, expect_frigate_to_detect, options, start, unplug
from support.waiting import wait_until

DEPLOYMENT, SERVICE, POLICY = (
    read(f"kubernetes/{name}.yaml")["spec"] for name in ("deployment", "service", "network-policy")
)
POD = DEPLOYMENT["template"]["spec"]
(CONTAINER,) = POD["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}


def start_pod(folder, key):
    """`folder` stands for the Secret's volume."""
    (volume,) = (each["name"] for each in POD["volumes"] if "secret" in each)
    (mount,) = (each["mountPath"] for each in CONTAINER["volumeMounts"] if each["name"] == volume)
    (folder / "token").write_text(f"{key}\n")
    stand_ins = {
        f"--http=0.0.0.0:{PORTS['http']}": "--http=127.0.0.1:0",
        f"--zmq=tcp://0.0.0.0:{PORTS['zmq']}": "--zmq=tcp://127.0.0.1:0",
        f"={mount}/": f"={folder}/",
    }
    return start(CONTAINER["args"], stand_ins)


def passing_probes(gateway):
    def passes(probe):
        request = CONTAINER[f"{probe}Probe"]["httpGet"]
        assert request["port"] == "http"
        return gateway.get(request["path"]).ok

    return set(filter(passes, ("startup", "liveness", "readiness")))


def test_frigate_detects_and_http_still_needs_the_key(tmp_path):
    with start_pod(tmp_path, KEY) as gateway:
        expect_frigate_to_detect(gateway.endpoint)
        by_name = {"Host": f"elkhorn-gateway.default.svc.cluster.local:{PORTS['http']}"}
        assert gateway.get("/metrics", headers=by_name).status_code == 401
        assert gateway.get("/metrics", headers=by_name | WITH_KEY).status_code == 200


def test_an_empty_secret_does_not_open_http_to_anyone(tmp_path):
    with pytest.raises(AssertionError, match="must be one line"), start_pod(tmp_path, ""):
        pass


def test_a_lost_stick_fails_only_readiness_which_returns_with_no_request(tmp_path):
    """A pod that is not ready gets no requests."""
    with start_pod(tmp_path, KEY) as gateway:
        assert passing_probes(gateway) == {"startup", "liveness", "readiness"}
        unplug(gateway)
        wait_until(lambda: passing_probes(gateway) == {"startup", "liveness"}, "readiness to fail")
        gateway.control("sim.replug()")
        wait_until(lambda: "readiness" in passing_probes(gateway), "readiness to return")


def test_the_service_and_the_policy_select_the_pod_and_name_its_ports():
    """The API server accepts a selector or a port's name that matches nothing."""
    labels = DEPLOYMENT["template"]["metadata"]["labels"]
    assert SERVICE["selector"] == POLICY["podSelector"]["matchLabels"] == labels
    assert {port["targetPort"]: port["port"] for port in SERVICE["ports"]} == PORTS
    sources = [
        (port["port"], rule.get("from")) for rule in POLICY["ingress"] for port in rule["ports"]
    ]
    frigate = {"podSelector": {"matchLabels": {"app.kubernetes.io/name": "frigate"}}}
    assert sources == [("zmq", [frigate]), ("http", None)]


def test_an_old_pod_drains_and_ends_before_a_new_one_opens_the_stick():
    assert (DEPLOYMENT["replicas"], DEPLOYMENT["strategy"]) == (1, {"type": "Recreate"})
    assert POD["terminationGracePeriodSeconds"] > int(options(CONTAINER["args"])["--drain-seconds"])
