"""elkhorn's pytest plugin.

pytest loads it for every suite, so it lives outside the package and imports elkhorn, and with it
NumPy, only when a test asks for a device.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    import elkhorn
    import elkhorn.sim

_HARDWARE_KINDS = ("usb", "pci")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("elkhorn")
    group.addoption(
        "--elkhorn-device",
        metavar="URI",
        help="the device of the elkhorn_device fixture (default: an Edge TPU, else sim)",
    )
    group.addoption(
        "--require-hardware",
        action="store_true",
        help="fail, rather than skip, a test marked hardware whose Edge TPU is not there",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "hardware(kind=None, count=1): needs that many Edge TPUs, 'usb' or 'pci' if given",
    )


def _named_device(config: pytest.Config) -> str | None:
    return config.getoption("elkhorn_device") or None


def _edge_tpus(config: pytest.Config) -> list[elkhorn.DeviceInfo]:
    """Those that are attached or, if a device is named, those behind it."""
    import elkhorn

    if uri := _named_device(config):
        with elkhorn.open(uri) as device:
            found = device.members
    else:
        found = elkhorn.devices()
    return [info for info in found if info.kind in _HARDWARE_KINDS]


def _header(config: pytest.Config) -> str:
    if uri := _named_device(config):
        return f"elkhorn device: {uri}"
    attached = ", ".join(info.uri for info in _edge_tpus(config))
    return f"elkhorn device: {attached or 'sim (no Edge TPU is attached)'}"


def _was_asked_for(config: pytest.Config) -> bool:
    return bool(_named_device(config) or config.getoption("require_hardware"))


def pytest_report_header(config: pytest.Config) -> str | None:
    return _header(config) if _was_asked_for(config) else None


def pytest_report_collectionfinish(
    config: pytest.Config, items: Sequence[pytest.Item]
) -> str | None:
    """Only now is it known whether a suite that gave no option uses the plugin."""
    used = any(
        item.get_closest_marker("hardware") or "elkhorn_device" in getattr(item, "fixturenames", ())
        for item in items
    )
    return _header(config) if used and not _was_asked_for(config) else None


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and item.get_closest_marker("hardware"):
            # A new list: the cases of one parametrised function share theirs.
            item.fixturenames = ["_elkhorn_hardware", *item.fixturenames]


def _wanted(item: pytest.Item) -> tuple[str | None, int]:
    marker = item.get_closest_marker("hardware")
    return _check_marker(*marker.args, **marker.kwargs) if marker else (None, 0)


def _check_marker(kind: str | None = None, count: int = 1) -> tuple[str | None, int]:
    if kind not in (None, *_HARDWARE_KINDS) or not isinstance(count, int) or count < 1:
        pytest.fail(
            f"hardware({kind!r}, count={count!r}): the kind is 'usb' or 'pci', and the count is 1 "
            "or more",
            pytrace=False,
        )
    return kind, count


@pytest.fixture
def _elkhorn_turn(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[None]:
    """Under pytest-xdist, one worker at a time has the devices."""
    if not hasattr(request.config, "workerinput"):
        yield
        return
    from elkhorn._posix import file_lock

    # The workers' folders share a parent, which belongs to this run.
    with file_lock(tmp_path_factory.getbasetemp().parent / "elkhorn.lock"):
        yield


@pytest.fixture
def _elkhorn_hardware(request: pytest.FixtureRequest, _elkhorn_turn: None) -> None:
    """Skips or fails a marked test whose hardware is missing."""
    import elkhorn

    kind, count = _wanted(request.node)
    uri = _named_device(request.config)
    try:
        found = sum(kind in (None, info.kind) for info in _edge_tpus(request.config))
        reason = f"{found} behind {uri}" if uri else f"{found} attached"
    except (elkhorn.DeviceNotFoundError, elkhorn.DeviceLostError) as error:
        found, reason = 0, f"none: {error}"
    if found < count:
        reason = f"needs {count} {kind + ' ' if kind else ''}Edge TPU(s), and found {reason}"
        if request.config.getoption("require_hardware"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture
def elkhorn_device(request: pytest.FixtureRequest) -> Iterator[elkhorn.Device]:
    """What --elkhorn-device names, else an attached Edge TPU, else sim."""
    import elkhorn

    kind, _ = _wanted(request.node)
    attached = (info.kind for info in elkhorn.devices() if info.accelerator)
    uri = _named_device(request.config) or kind or next(attached, None)
    if uri:
        request.getfixturevalue("_elkhorn_turn")
    device = elkhorn.open(uri or "sim")
    yield device
    device.close(cancel=True)


@pytest.fixture
def elkhorn_sim() -> Iterator[elkhorn.sim.Simulator]:
    """A simulated Edge TPU that nothing else uses, with fault injection."""
    import elkhorn.sim

    with elkhorn.sim.Simulator() as simulator:
        yield simulator
