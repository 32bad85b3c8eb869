"""Lists the optional parts that were left out of this build."""

from pathlib import Path


def left_out() -> dict[str, str]:
    """Each part that CMakeLists.txt left out, and the packages that it needs."""
    lines = Path(__file__).with_name("left_out.txt").read_text("utf-8").splitlines()
    return dict(line.split(": ", 1) for line in lines)
