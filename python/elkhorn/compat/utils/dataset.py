"""Label files."""

from elkhorn._arguments import PathLike

__all__ = ["read_label_file"]


def read_label_file(file_path: PathLike) -> dict[int, str]:
    """Labels by class id. Whether the rows are numbered is decided for the whole file."""
    from elkhorn.vision import read_labels

    return read_labels(file_path)
