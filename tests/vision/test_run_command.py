"""`elkhorn run`."""

import json
import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from elkhorn.cli import main
from support.data import shared_file
from support.tflite_writer import Model
from support.vision_models import brightest_channel, flat
from support.waiting import run_python

COMMAND = (sys.executable, "-m", "elkhorn", "run")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Works in a folder with a model, its labels and three pictures."""
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(brightest_channel())
    Path("labels.txt").write_text("red\ngreen\nblue\n")
    Path("photos/more").mkdir(parents=True)
    for name, colour in {"a.png": "red", "b.JPG": "lime", "more/a.png": "blue"}.items():
        Image.new("RGB", (300, 200), colour).save(f"photos/{name}")
    for name in ("notes.txt", "._a.png"):
        Path("photos", name).write_text("not a picture")
    return lambda line: (main(["run", *line.split()]), *capsys.readouterr())


def best_labels(printed):
    results = json.loads(printed)["results"]
    return {each["input"]: each["findings"][0]["label"] for each in results if "error" not in each}


def test_the_parrot_is_a_scarlet_macaw():
    model = shared_file("models/mobilenet_v2_1.0_224_inat_bird_quant.tflite")
    labels = shared_file("labels/inat_bird_labels.txt")
    command = [*COMMAND, model, shared_file("images/parrot.jpg"), "--labels", labels]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Ara macao" in done.stdout.splitlines()[1]


def test_a_folder_gives_its_pictures_in_order(run):
    status, out, err = run("m.tflite photos --labels labels.txt --json --device cpu")
    assert (status, err) == (0, "")
    assert list(best_labels(out).items()) == [
        ("photos/a.png", "red"),
        ("photos/b.JPG", "green"),
        ("photos/more/a.png", "blue"),
    ]


def test_bad_files_are_reported_and_the_rest_are_run(run):
    Path("empty").mkdir()
    Path("cut.png").write_bytes(Path("photos/a.png").read_bytes()[:80])
    Path("text.npy").write_text("1 2 3")
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    np.save("shape.npy", np.zeros((2, 5), np.float32))
    os.mkfifo("pipe.npy")
    bad = ["gone.png", "gone.npy", "empty", "cut.png", "text.npy", "objects.npy", "shape.npy"]
    bad.append("pipe.npy")
    status, out, err = run(f"m.tflite {' '.join(bad)} photos/a.png --json")
    assert status == 3
    assert best_labels(out) == {"photos/a.png": "class 0"}
    assert [each["input"] for each in json.loads(out)["results"] if "error" in each] == bad
    assert all(name in err for name in bad)
    assert "8 of 9 inputs failed" in err


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("gone.tflite photos", "gone.tflite"),
        ("photos/a.png m.tflite", "a.png"),
        ("m.tflite gone.png", "gone.png"),
        ("m.tflite photos --labels gone.txt", "gone.txt"),
        ("m.tflite photos --labels photos/a.png", "not UTF-8"),
        ("m.tflite photos --device nothing", "nothing"),
        ("m.tflite photos --threshold 50", "from 0 to 1"),
        ("m.tflite photos --task detect", "task is 'classify'"),
        ("m.tflite photos --std 1,2", "each of 3"),
        ("m.tflite photos --save labels.txt", "labels.txt"),
    ],
)
def test_a_mistake_is_a_message(run, line, complaint):
    status, out, err = run(line)
    assert (status, out) == (1, "")
    assert complaint in err


def test_a_warning_is_one_line_and_a_label_cannot_steer_the_terminal(run):
    Path("labels.txt").write_text("\x1b[2Jred\ngreen\nblue\n")
    status, out, _ = run("m.tflite photos/a.png --labels labels.txt")
    assert (status, out) == (0, "photos/a.png\n  1.000 \\x1b[2Jred\n")
    Path("labels.txt").write_text("red\ngreen\n")
    *_, err = run("m.tflite photos/a.png --labels labels.txt")
    assert err.startswith("elkhorn: warning: labels.txt has 2 labels")
    assert err.count("\n") == 1


def test_annotated_pictures_overwrite_neither_each_other_nor_an_input(run):
    original = Path("photos/a.png").read_bytes()
    for _ in range(2):
        assert run("m.tflite photos --save photos/marked")[0] == 0
        assert sorted(os.listdir("photos/marked")) == ["a-2.png", "a.png", "b.jpg"]
    marked = Image.open("photos/marked/a-2.png")
    assert marked.getpixel((299, 199)) == (0, 0, 255) != marked.getpixel((1, 1))
    assert run("m.tflite photos/a.png --save photos")[0] == 0
    assert Path("photos/a.png").read_bytes() == original


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "occupy",
    [
        lambda name: Image.new("RGB", (9, 9)).save(name),
        lambda name: os.link("photos/a.png", name),
        lambda name: os.symlink("../labels.txt", name),
        lambda name: os.symlink("../absent", name),
        os.mkdir,
        os.mkfifo,
    ],
)
def test_saving_replaces_nothing_that_was_there(run, occupy):
    os.mkdir("out")
    occupy("out/a.png")
    before = contents()
    for _ in range(2):
        status, out, _ = run("m.tflite photos/a.png --save out")
        assert (status, out.splitlines()[-1]) == (0, "  saved as out/a-2.png")
    after = contents()
    assert after.pop(Path("out/a-2.png"))
    assert after == before


def test_a_result_whose_suffix_changes_spares_the_photo_of_that_name(run):
    Image.new("RGB", (9, 9)).save("photos/b.jpg")
    before = contents()
    assert run("m.tflite photos/b.JPG --save photos")[0] == 0
    assert before.items() < contents().items()


def test_another_result_is_saved_beside_the_earlier_one_unless_told_to_overwrite(run):
    run("m.tflite photos/a.png --save out")
    run("m.tflite photos/a.png --save out --labels labels.txt")
    bare, labelled = Path("out/a.png").read_bytes(), Path("out/a-2.png").read_bytes()
    assert bare != labelled
    run("m.tflite photos/a.png --save out --labels labels.txt --overwrite")
    assert list(contents("out").values()) == [labelled] * 2


def test_overwriting_spares_the_inputs_and_the_other_results(run):
    os.mkdir("out")
    os.symlink("../photos/more/a.png", "out/a.png")
    before = contents()
    for _ in range(2):
        assert run("m.tflite photos --save out --overwrite")[0] == 0
        assert sorted(os.listdir("out")) == ["a-2.png", "a-3.png", "a.png", "b.jpg"]
    assert before.items() < contents().items()


def test_saved_outputs_replace_no_archive_and_are_not_saved_twice(run):
    np.save("x.npy", flat((9, 0, 0), 4, 4))
    np.savez("x.npz", mine=[1])
    for _ in range(2):
        assert run("m.tflite x.npy --raw --save .")[0] == 0
    assert sorted(map(str, Path().glob("*.npz"))) == ["x-2.npz", "x.npz"]
    assert np.load("x.npz").files == ["mine"]


def test_an_array_is_a_frame_or_the_input_itself(run):
    np.save("frame.npy", flat((0, 9, 0), 30, 50))
    np.save("exact.npy", flat((9, 0, 0), 4, 4)[None])
    np.save("real.npy", flat((0, 0, 1), 4, 4) / 2)
    status, out, _ = run(
        "m.tflite frame.npy exact.npy real.npy --labels labels.txt --json --save o"
    )
    assert status == 0
    assert best_labels(out) == {"frame.npy": "green", "exact.npy": "red", "real.npy": "blue"}
    assert "(1, 3), largest at 2" in run("m.tflite real.npy --raw")[1]


@pytest.mark.parametrize("option", ["", "--raw"])
def test_an_array_far_outside_the_inputs_range_is_reported(run, option):
    np.save("far.npy", flat((0, 0, 200), 4, 4) * 100.0)
    status, out, err = run(f"m.tflite far.npy {option}")
    assert (status, out) == (1, "")
    assert "go from 0 to 20000" in err


def test_any_other_model_takes_arrays_and_gives_its_outputs(run):
    model = Model()
    x, y = model.input((1, 3), "float32"), model.tensor((1, 3), "float32", name="y")
    model.operator("NEG", [x], [y])
    Path("negate.tflite").write_bytes(model.build([y]))
    np.save("x.npy", [1, -2, np.nan])
    status, out, err = run("negate.tflite x.npy photos/a.png --json --save out")
    assert status == 3
    assert "takes no picture" in err
    (output,) = json.loads(out)["results"][0]["outputs"]
    assert output == {"name": "y", "shape": [1, 3], "values": [[-1, 2, None]]}
    assert np.load("out/x.npz")["arr_0"][0, 1] == 2
    assert "'y' (1, 3)" in run("negate.tflite x.npy")[1]
    status, _, err = run("negate.tflite photos")
    assert (status, err.count("takes no picture")) == (1, 1)


def test_a_terminal_shows_progress(run):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run([*COMMAND, "m.tflite", "photos"], stderr=theirs, check=True, timeout=60)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"0/3" in terminal.read(4096)


def test_help_imports_no_imaging_library():
    run_python("""
        import contextlib, sys
        from elkhorn.cli import main
        with contextlib.suppress(SystemExit):
            main(["run", "--help"])
        assert not {"PIL", "tqdm"} & set(sys.modules)
    """)
