"""`BatchModel` and `find_pictures`, which need no Ray."""

import os
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import elkhorn
from archives import pictures
from elkhorn import vision
from elkhorn.sim import Simulator
from support.data import shared_file
from support.dwn1_writer import compile_twin
from support.vision_models import answering, brightest_channel, flat
from support.waiting import run_python
from support.yolo_outputs import BOX, as_centers, described, ranked, takes

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

pytestmark = pytest.mark.usefixtures("clean_variables")

PLAIN = brightest_channel()
NAMES = [f"{number}.png" for number in range(6)]


@pytest.fixture
def folder(tmp_path):
    for number, name in enumerate(NAMES):
        pictures.save(tmp_path / "traps" / name, number)
    return tmp_path / "traps"


def check_all(table):
    assert table["path"].to_pylist() == NAMES
    for number, row in enumerate(table.to_pylist()):
        pictures.check(row, number)


def test_pictures_are_found_at_any_depth_whatever_their_names(tmp_path):
    wanted = [".a.jpg", "B.JPEG", ".c/_d/e.Png", os.fsdecode(b"f.jpg/\xff.tif")]
    for name in [*wanted, "notes.txt", "clip.AVI", ".c/Thumbs.db", "jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list(vision.find_pictures(tmp_path)) == wanted
    assert list(vision.find_pictures(tmp_path, extensions=".avi")) == ["clip.AVI"]


def test_links_lead_to_each_folder_once_and_broken_ones_are_listed(folder, tmp_path):
    pictures.save(tmp_path / "disk/far.png", 0)
    for name, target in {"a": "../disk", "b": "../disk", "back": ".", "unmounted": "gone"}.items():
        (folder / name).symlink_to(target)
    assert list(vision.find_pictures(folder)) == [*NAMES, "a/far.png", "unmounted"]


def test_a_missing_folder_is_not_an_empty_one(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot list .*nowhere"):
        list(vision.find_pictures(tmp_path / "nowhere"))


@pytest.mark.parametrize("form", ["lists", "numpy", "arrow", "pandas", "bytes"])
def test_every_form_of_batch_gives_a_row_for_each_picture(folder, form):
    table = pa.table({"path": NAMES})
    batch = {
        "lists": lambda: {"path": list(map(Path, NAMES))},
        "numpy": lambda: {"path": np.array(NAMES)},
        "arrow": lambda: table,
        "pandas": table.to_pandas,
        "bytes": lambda: table.append_column("bytes", [[(folder / n).read_bytes() for n in NAMES]]),
    }[form]()
    where = None if form == "bytes" else folder
    with vision.BatchModel(PLAIN, folder=where, labels=pictures.COLOURS) as model:
        check_all(model(batch))


@pytest.mark.parametrize("batch", [{"bytes": [b""]}, {"path": [None]}])
def test_a_batch_without_paths_is_refused(batch):
    with vision.BatchModel(PLAIN) as model, pytest.raises(ValueError, match="include_paths"):
        model(batch)


def test_an_unreadable_file_has_a_row_that_says_why(folder):
    errors = pictures.write_unreadable(folder) | {"vanished.jpg": "No such file", "a\0": "a path"}
    with vision.BatchModel(PLAIN, folder=folder, labels=pictures.COLOURS) as model:
        table = model({"path": [*errors, *NAMES]})
    check_all(table[len(errors) :])
    for row, (name, why) in zip(table.to_pylist(), errors.items(), strict=False):
        assert (pictures.path_of(row), row["findings"]) == (name, None)
        assert why in row["error"]


def test_a_name_that_is_not_utf8_keeps_its_bytes(folder):
    os.rename(folder / "0.png", folder / os.fsdecode(b"caf\xe9.png"))
    with vision.BatchModel(PLAIN, folder=folder) as model:
        odd, usual = model({"path": [b"caf\xe9.png", b"1.png"]}).to_pylist()
    assert (odd["path"], odd["raw_path"], odd["width"]) == ("caf\\xe9.png", b"caf\xe9.png", 9)
    assert (usual["path"], usual["raw_path"]) == ("1.png", None)


@pytest.mark.parametrize("name", ["empty mount point", "missing"])
def test_a_machine_without_the_pictures_does_not_blame_them(tmp_path, name):
    (tmp_path / "empty mount point").mkdir()
    with (
        vision.BatchModel(PLAIN, folder=tmp_path / name) as model,
        pytest.raises(OSError, match="every machine needs the pictures"),
    ):
        model({"path": NAMES})


def yolo(task, row, *others, **fields):
    files = described(3, task=task, **fields)
    return answering(ranked(row), *others, takes=takes((128, 96)), files=files)


FAMILIES = {
    "classifier": brightest_channel,
    "ssd": lambda: answering([[[0.2, 0.2, 0.8, 0.8]]], [[1]], [[0.9]], [1]),
    "mask": lambda: answering(np.eye(16, dtype=np.int32)[None]),
    "movenet": lambda: answering(np.full((1, 1, 17, 3), 0.75, np.float32)),
    "yolo-masks": lambda: yolo("segment", (*BOX, 0.9, 2, 1, 0), np.ones((1, 24, 32, 2), "f4")),
    "yolo-obb": lambda: yolo("obb", (*as_centers(BOX), 0.9, 1, 0.5)),
    "yolo-pose": lambda: yolo("pose", (*BOX, 0.9, 1, *(30, 48, 0.7) * 4), kpt_shape=[4, 3]),
    "bodypix": lambda: shared_file(
        "bodypix/bodypix_mobilenet_v1_075_512_512_16_quant_decoder.tflite"
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_parquet_holds_all_of_to_list_and_every_batch_has_the_same_types(family, folder):
    path = shared_file("models/test_image.bmp") if family == "bodypix" else folder / "5.png"
    with vision.BatchModel(FAMILIES[family]()) as model:
        assert model.model.head == family
        wanted = model.model(path).to_list()
        tables = [model({"path": paths}) for paths in ([path], [folder / "gone"], [])]
    pq.write_table(pa.concat_tables(tables), folder / "rows.parquet")
    found, failed = pq.read_table(folder / "rows.parquet").to_pylist(maps_as_pydicts="strict")
    assert found["findings"] == wanted != []
    assert failed["findings"] is None


def test_finding_nothing_is_an_empty_list_of_the_usual_type(folder):
    with vision.BatchModel(FAMILIES["ssd"](), folder=folder, threshold=0.95) as model:
        table = model({"path": NAMES[:1]})
    assert table.select(["findings", "error"]).to_pylist() == [{"findings": [], "error": None}]
    assert table["findings"].type.value_type.names == ["id", "label", "score", "box"]


def test_a_label_files_bytes_are_fitted_as_the_file_would_be(folder):
    with vision.BatchModel(PLAIN, folder=folder, labels=b"1 red\n2 green\n3 blue\n") as model:
        check_all(model({"path": NAMES}))


def test_memory_does_not_grow_with_the_batch(tmp_path):
    Image.fromarray(flat((9, 9, 9), 1000, 1000)).save(tmp_path / "large.jpg")
    with vision.BatchModel(PLAIN, folder=tmp_path) as model:
        tracemalloc.start()
        try:
            assert model({"path": ["large.jpg"] * 30})["error"].null_count == 30
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert 1 < peak / 3e6 < 4  # in decoded pictures


@pytest.mark.parametrize(("options", "threads"), [({}, 1), ({"device": "cpu", "threads": 3}, 3)])
def test_a_cpu_share_has_only_its_threads(options, threads):
    with vision.BatchModel(PLAIN, **options) as model:
        device = model.model.package.device
        assert device.stats.threads == threads
    assert not device.is_open


@pytest.fixture
def coral(tmp_path, folder, monkeypatch):
    """A simulator, and a model that shares it despite asking for other threads."""
    (tmp_path / "m.tflite").write_bytes(PLAIN)
    (tmp_path / "m_edgetpu.tflite").write_bytes(compile_twin(PLAIN))
    monkeypatch.setenv("ELKHORN_TWINS", str(tmp_path))
    options = {"folder": folder, "labels": pictures.COLOURS, "threads": 2}
    with (
        elkhorn.open("sim:78", threads=1) as device,
        Simulator(device) as sim,
        vision.BatchModel(tmp_path / "m_edgetpu.tflite", device=sim.uri, **options) as model,
    ):
        yield sim, model


@pytest.mark.parametrize("fault", ["stall", "fatal", "hang"])
def test_a_device_fault_is_tried_again(coral, fault):
    sim, model = coral
    model.model.package.transfer_timeout = 0.2
    sim.inject(fault, after=2)
    check_all(model({"path": NAMES}))
    assert sim.device.stats.failed + sim.device.stats.expired > 0


def test_a_lost_device_fails_the_batch_and_blames_no_picture(coral, monkeypatch):
    sim, model = coral
    monkeypatch.setattr("elkhorn.vision._batches._PAUSES", (0,))
    sim.inject("unplug", after=2)
    with pytest.raises(elkhorn.DeviceLostError):
        model({"path": NAMES})


def test_a_device_that_is_plugged_in_again_finishes_the_batch(coral):
    sim, model = coral
    sim.device.on_error = lambda *_: sim.replug()
    sim.inject("unplug", after=2)
    check_all(model({"path": NAMES}))
    assert sim.device.stats.failed > 0


def device_of_an_actor(model):
    with vision.BatchModel(model) as actor:
        return actor.model.package.device.uri


def test_an_actor_passes_over_a_coral_that_another_process_has(stick):
    taken = {"COUNT": 2, "START": "running", "FAULT": "busy", "FAULT_DEVICE": 0}
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert stick.call(device_of_an_actor, compile_twin(PLAIN), env=path, **taken) == "usb:1"


@pytest.mark.filterwarnings("ignore:the model is not compiled")
def test_an_actor_waits_for_the_coral_of_the_one_that_it_replaces(monkeypatch):
    with elkhorn.open("sim:77", exclusive=True) as taken:
        monkeypatch.setattr(time, "sleep", lambda _: taken.close())
        with vision.BatchModel(PLAIN, device="sim:77") as model:
            assert (model.model.package.device.uri, taken.is_open) == ("sim:77", False)


def test_ray_is_never_imported_and_pyarrow_only_when_needed(tmp_path):
    (tmp_path / "m.tflite").write_bytes(PLAIN)
    program = """
        import sys
        from elkhorn import vision
        assert "pyarrow" not in sys.modules
        vision.BatchModel(sys.argv[1])({"path": ["gone.jpg"]})
        assert "pyarrow" in sys.modules and "ray" not in sys.modules
    """
    run_python(program, tmp_path / "m.tflite")
