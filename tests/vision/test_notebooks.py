"""The example notebooks run, and show what their text promises."""

import nbformat
import pytest
from nbclient import NotebookClient

from support.data import ROOT, SHARED

FOLDER = ROOT / "examples/notebooks"
PROMISES = {
    "1_first_inference": "label='six'",
    "2_async_and_pools": "4 device(s)",
    "3_remote": "class 2",
    "4_testing_with_sim": "giving up after",
}


@pytest.mark.parametrize("name", PROMISES)
def test_a_notebook_is_stored_without_outputs_and_runs(name, monkeypatch, tmp_path):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)

    monkeypatch.delenv("ELKHORN_DEVICE", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("MODEL", str(SHARED / "models/yolov8n_full_integer_quant.tflite"))
    monkeypatch.setenv("PHOTO", str(SHARED / "images/cat.bmp"))
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": FOLDER}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {"text/plain": output.get("text")}) for output in outputs]
    assert PROMISES[name] in "".join(each["text/plain"] for each in shown)
    assert any("text/html" in each for each in shown)
    # A view that raises is shown as an error, though its cell succeeds.
    assert not [output for output in outputs if output.output_type == "error"]
