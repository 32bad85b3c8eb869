"""Names and writes the files of `elkhorn run --save`, without overwriting others."""

import os
from collections.abc import Iterator
from pathlib import Path

from elkhorn._saving import numbered_names, write_file, write_if_free


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for all of a file's names: links, and other spellings where case is ignored."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


class ResultFolder:
    def __init__(self, folder: Path, inputs: list[Path], overwrite: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._overwrite = folder, overwrite
        self._inputs_and_results = set(filter(None, map(_identity, inputs)))
        self._untried: dict[str, Iterator[str]] = {}

    def _try_to_write(self, path: Path, content: bytes) -> bool:
        if _identity(path) in self._inputs_and_results:
            return False
        if self._overwrite and os.path.isfile(path):
            write_file(path, content)
            return True
        return write_if_free(path, content)

    def save(self, name: str, content: bytes) -> Path:
        names = self._untried.setdefault(name, numbered_names(name))
        paths = (self._folder.absolute() / each for each in names)
        path = next(each for each in paths if self._try_to_write(each, content))
        if identity := _identity(path):
            self._inputs_and_results.add(identity)
        return self._folder / path.name
