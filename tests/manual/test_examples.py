"""The manual's code examples run."""

import os
import sys
from pathlib import Path

import pytest

from manual.desk import furnish
from manual.pages import PAGES, blocks, name_of
from manual.reader import follow, is_code
from support.child import call_in_child
from support.data import ROOT
from support.server import clean_environment


def run_examples(page, folder):
    furnish(folder)
    environment = clean_environment(
        ELKHORN_DEVICE="sim",
        ELKHORN_TWINS=str(folder),
        ELKHORN_FIRMWARE=str(folder / "firmware.bin"),
        no_proxy="*",
        PYTHONPATH=str(ROOT / "tests"),
        PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    )
    call_in_child(follow, (page, folder), folder, environment)


@pytest.mark.parametrize("page", [p for p in PAGES if any(map(is_code, blocks(p)))], ids=name_of)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    run_examples(page, tmp_path)


@pytest.mark.parametrize(
    ("language", "example", "complaint"),
    [
        ("python", "elkhorn.load('model.tflite').go()", 'page.md", line 2'),
        (
            "sh",
            "elkhorn inspect \\\n  missing.tflite\nelkhorn --version",
            "No such file",
        ),
        ("sh", "true", "add 'true' to RUN or LEFT_OUT"),
    ],
)
def test_a_wrong_example_is_found(language, example, complaint, tmp_path):
    (tmp_path / "page.md").write_text(f"```{language}\n{example}\n```\n")
    with pytest.raises(AssertionError, match=complaint):
        run_examples(tmp_path / "page.md", tmp_path)
