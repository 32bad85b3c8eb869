"""Downloads the Coral USB Accelerator's firmware into the user's cache."""

import hashlib
import os
from pathlib import Path

from ._errors import FirmwareMissingError

# csrc/backends/edgetpu/usb/firmware.c reads the cache, and names the same file.
URL = (
    "https://raw.githubusercontent.com/google-coral/libedgetpu/"
    "e35aed18fea2e2d25d98352e5a5bd357c170bd4d/driver/usb/apex_latest_single_ep.bin"
)
SHA256 = "3b07311b174b81fd14fd2c887f40d646c0ebf2f140cc5ee5cf8befa0f3e3dc7f"
_NAME = "apex_latest_single_ep.bin"
_TIMEOUT_SECONDS = 10


def cached_path() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    return Path(cache if os.path.isabs(cache) else os.path.expanduser("~/.cache"), "elkhorn", _NAME)


def _is_filled(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size > 0


def find(named: str = "") -> Path:
    """The file that the driver would load: `named`, else $ELKHORN_FIRMWARE, else the cached one."""
    if named := named or os.environ.get("ELKHORN_FIRMWARE", ""):
        if not _is_filled(Path(named)):
            raise FirmwareMissingError(
                f"the firmware '{named}' is missing or empty. Name a copy of {URL}"
            )
        return Path(named)
    path = cached_path()
    if not _is_filled(path) or hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise FirmwareMissingError(
            f"{path} is missing or damaged, and a stick needs it whenever it has lost power. "
            "Run `elkhorn firmware`, or name a copy in $ELKHORN_FIRMWARE"
        )
    return path


def fetch() -> Path:
    """The cached file, which is downloaded first unless it is there with the right SHA-256."""
    import pooch

    path = cached_path()
    try:
        pooch.retrieve(
            URL,
            f"sha256:{SHA256}",
            fname=path.name,
            path=path.parent,
            downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS),
        )
    except (OSError, ValueError) as error:
        # The errors of `requests` are OSErrors; pooch raises ValueError for a wrong hash.
        raise FirmwareMissingError(
            f"the Coral USB Accelerator needs firmware, and it could not be fetched. Save {URL} as "
            f"{path}, or name a copy in $ELKHORN_FIRMWARE. The cause: {error}"
        ) from None
    return path
