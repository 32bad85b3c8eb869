"""`elkhorn selftest`."""

import contextlib
import io
import shutil

from elkhorn import cli
from support.edgetpu import compiled, plain


def selftest(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = cli.main(["selftest", *map(str, arguments)])
    return status, output.getvalue()


def verdicts(report):
    """By the title of each check."""
    rows = [(line[10:].partition(":")[0], line[:10].strip()) for line in report.splitlines()]
    return {title: said for title, said in rows if said in ("ok", "FAILED", "holds", "WRONG")}


def test_a_model_agrees_with_its_twin_on_sim(tmp_path):
    name = "keras_lstm_mnist_ptq"
    files = [compiled(name), "--twin", plain(name), "--output", tmp_path / "report"]
    status, report = selftest(*files, "--device", "sim:61", "--guesses")
    found = verdicts(report)
    assert status == 0 and report == (tmp_path / "report").read_text()
    assert [found[title] for title in ("open", "registers", "results", "speed")] == ["ok"] * 4
    assert found["the chip asks for unhinted transfers"] == "holds"


def test_wrong_results_fail_and_each_guess_is_tried_through_libusb(stick):
    name = "split_concat"
    status, report = stick.call(
        selftest, compiled(name), "--twin", plain(name), "--guesses", COMPUTE_US=2000
    )
    found = verdicts(report)
    assert (status, found["registers"], found["results"]) == (1, "ok", "FAILED")
    # The scripted device changes its outputs with every run, so no comparison can hold.
    assert report.count("the outputs changed") >= 3
    assert found["the sensor works over USB"] == "holds"
    assert found["the bootloader reads back 128 blocks"] == "holds"


def test_the_guesses_that_compare_outputs_hold_on_sim(monkeypatch):
    monkeypatch.setenv("ELKHORN_SIM_COMPUTE_US", "1000")
    name = "movenet_single_pose_lightning_ptq"
    status, report = selftest(compiled(name), "--device", "sim:62", "--guesses")
    assert status == 0 and "WRONG" not in report
    assert report.count("the same as usual") >= 3 and "none came" in report


def test_the_report_names_no_folder_of_the_users(stick, tmp_path):
    home = tmp_path / "Users" / "some one"
    home.mkdir(parents=True)
    model = shutil.copy(compiled("split_concat"), home / "private_edgetpu.tflite")
    env = {"ELKHORN_FIRMWARE": str(home / "firmware.bin")}
    status, report = stick.call(selftest, model, START="bootloader", env=env)
    assert status == 1 and "No such file" in report
    assert not any(word in report for word in ("Users", " one", "private", tmp_path.name))


def test_with_no_device_it_fails_and_says_so(stick):
    status, report = stick.call(selftest, COUNT=0)
    assert status == 1 and "no Edge TPU is attached" in report
