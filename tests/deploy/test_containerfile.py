"""The Containerfile agrees with the Makefile and the Compose file. No test builds it."""

import re

from deploy.examples import EXAMPLES, read
from support.data import ROOT

GATEWAY = read("compose.yaml")["services"]["gateway"]
TEXT = (EXAMPLES / GATEWAY["build"]["context"] / GATEWAY["build"]["dockerfile"]).read_text()
STAGES = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", TEXT, re.M | re.S))


def test_the_build_has_the_packages_that_make_installs():
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", "")
    libraries, tools = re.findall(r"^(?:LIBRARY|BUILD)_PACKAGES := ([^$\n]+)", makefile, re.M)
    assert set(f"{libraries} {tools}".split()) - set(STAGES["build"].split()) == set()


def test_the_default_image_runs_serve():
    assert 'ENTRYPOINT ["/opt/elkhorn/bin/elkhorn", "serve"]' in list(STAGES.values())[-1]


def test_the_image_that_compose_builds_runs_the_gateway():
    assert "/source[gateway]" in STAGES["build"]
    stage = STAGES[GATEWAY["build"]["target"]]
    assert 'ENTRYPOINT ["/opt/elkhorn/bin/elkhorn", "gateway"]' in stage


def test_the_gateway_may_make_its_socket():
    """A new volume takes its owner from the image's folder."""
    (folder,) = re.findall(r"^sockets:(.*)", "\n".join(GATEWAY["volumes"]), re.M)
    assert re.search(rf"install -d -o nobody .*{folder}\b", STAGES["installed"])
