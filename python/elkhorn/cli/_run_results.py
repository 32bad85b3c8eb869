"""Names and writes the files of `elkhorn run --save`, without overwriting others."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from elkhorn import _posix
from elkhorn._errors import file_error
from elkhorn._files import cannot
from elkhorn._saving import numbered_names, write_file, write_if_free


def identity(path: Path) -> tuple[int, int] | None:
    """The same for all of a file's names: links, and other spellings where case is ignored."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


class GrowingFile:
    """A result that is written bit by bit. One that replaces a file grows beside it."""

    def __init__(self, path: Path, replaces: bool) -> None:
        self.path, self._replaced = path, path.resolve() if replaces else None
        self.is_kept = False
        if self._replaced:
            os.close(os.open(path, os.O_WRONLY))  # Renaming would also replace a read-only file.
            path = self._replaced.with_name(f".elkhorn-{os.urandom(8).hex()}")
        self.written = path
        self.file = open(path, "xb")  # noqa: SIM115
        if self._replaced:
            _posix.copy_owner_and_mode(self._replaced.stat(), self.file.fileno())

    def keep(self) -> None:
        self.file.flush()
        if self._replaced:
            os.fsync(self.file.fileno())  # before the old content is let go
        self.file.close()
        if self._replaced:
            self.written.replace(self._replaced)
        self.is_kept = True

    def keep_if_new(self) -> None:
        """For an incomplete file, which is better than none but not than the one before it."""
        self.is_kept = not self._replaced and self.written.stat().st_size > 0

    def close(self) -> None:
        """Removes the file, unless it was kept."""
        with suppress(OSError):  # A full disk has been reported already.
            self.file.close()
        if not self.is_kept:
            self.written.unlink(missing_ok=True)


class ResultFolder:
    def __init__(self, folder: Path, inputs: list[Path], overwrite: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._overwrite = folder, overwrite
        self._inputs_and_results = set(filter(None, map(identity, inputs)))
        self._untried: dict[str, Iterator[str]] = {}

    def _may_replace(self, path: Path) -> bool:
        is_spared = identity(path) in self._inputs_and_results
        return self._overwrite and os.path.isfile(path) and not is_spared

    def _remember(self, path: Path) -> None:
        if found := identity(path):
            self._inputs_and_results.add(found)

    def _try_to_write(self, path: Path, content: bytes) -> bool:
        if self._may_replace(path):
            write_file(path, content)
            return True
        return identity(path) not in self._inputs_and_results and write_if_free(path, content)

    def save(self, name: str, content: bytes) -> Path:
        names = self._untried.setdefault(name, numbered_names(name))
        paths = (self._folder.absolute() / each for each in names)
        path = next(each for each in paths if self._try_to_write(each, content))
        self._remember(path)
        return self._folder / path.name

    def create(self, name: str, may_number: bool) -> GrowingFile:
        for each in self._untried.setdefault(name, numbered_names(name)) if may_number else [name]:
            path = self._folder / each
            try:
                created = GrowingFile(path, self._may_replace(path))
            except FileExistsError:
                continue
            except OSError as error:
                raise cannot("write", path, error) from None
            self._remember(created.written)
            return created
        is_input = identity(path) in self._inputs_and_results
        remedy = "is the input" if is_input else "exists, and only --overwrite replaces a file"
        raise file_error(f"'{path}' {remedy}. Choose another name for --save", errno.EEXIST)
