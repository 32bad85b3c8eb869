"""Lists the pictures in a tree of folders, and leaves none out silently."""

import os
from collections.abc import Collection, Iterator

from .._arguments import PathLike
from .._files import cannot

_EXTENSIONS = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jp2", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
)


def _new_entries(folder: str, seen: set[tuple[int, int]]) -> list[os.DirEntry[str]]:
    """By name. A folder that was reached before, through a link, has none."""
    found = os.stat(folder)
    if (found.st_dev, found.st_ino) in seen:
        return []
    seen.add((found.st_dev, found.st_ino))
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link that leads nowhere counts, since it may stand for a disk that is not mounted."""
    try:
        return entry.is_dir() or (entry.is_symlink() and not os.path.exists(entry))
    except OSError:
        return True


def find_pictures(folder: PathLike, *, extensions: Collection[str] = _EXTENSIONS) -> Iterator[str]:
    """Yields the pictures at any depth, as paths relative to `folder`, in a repeatable order.

    `extensions` match in either case, and hidden names count. Links are followed, to each folder
    once. A folder that cannot be listed, or a broken link, is yielded itself, so that reading it
    gives the reason.
    """
    endings = tuple(map(str.lower, [extensions] if isinstance(extensions, str) else extensions))
    seen: set[tuple[int, int]] = set()
    waiting = [""]
    while waiting:
        below = waiting.pop()
        try:
            entries = _new_entries(os.path.join(os.fsdecode(folder), below), seen)
        except OSError as error:
            if not below:
                raise cannot("list", folder, error) from None
            yield below
            continue
        folders = []
        for entry in entries:
            if _is_folder(entry):
                folders.append(os.path.join(below, entry.name))
            elif entry.name.lower().endswith(endings):
                yield os.path.join(below, entry.name)
        waiting += reversed(folders)
