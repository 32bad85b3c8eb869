"""Frigate's ZeroMQ detector gets the right rows from the right model."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq

from support.detectors import assert_rows, colour_detector, frame
from support.gateway import Frigate, Gateway, ask, connected
from support.vision_models import answering, brightest_channel
from support.waiting import wait_until

ORANGE = (250, 150, 20)


@pytest.fixture(scope="module")
def gateway():
    with Gateway("--allow-upload") as gateway:
        yield gateway


@pytest.fixture
def frigate(gateway):
    with Frigate(gateway.endpoint, colour_detector()) as frigate:
        yield frigate


@pytest.mark.parametrize("colour", [ORANGE, (110, 120, 240), (0, 0, 0)])
def test_rows_are_best_first_with_y_before_x_in_fractions(frigate, colour):
    assert_rows(frigate.detect(frame(colour)), colour)


@pytest.mark.parametrize(
    "axes", [(0, 3, 1, 2), (1, 2, 0, 3), (1, 2, 3, 0)], ids=["nchw", "hwnc", "hwcn"]
)
def test_each_of_frigates_layouts_is_understood(frigate, axes):
    assert_rows(frigate.detect(frame(ORANGE).transpose(axes)), ORANGE)


@pytest.mark.parametrize("divisor", [255, 1], ids=["float", "float_denorm"])
def test_floats_give_what_bytes_do_even_when_night_falls(frigate, divisor):
    for colour in (ORANGE, (1, 1, 0), ORANGE):
        assert_rows(frigate.detect(frame(colour).astype(np.float32) / divisor), colour)


def test_a_float_that_rounding_has_put_above_one_is_still_white(frigate):
    assert_rows(frigate.detect(np.full((1, 32, 32, 3), (1.00001, 0, 0), np.float32)), (255, 0, 0))


def test_a_frame_of_another_size_is_resized(frigate):
    assert_rows(frigate.detect(np.full((1, 50, 90, 3), ORANGE, np.uint8)), ORANGE)


def test_only_the_best_twenty_are_sent(gateway):
    scores = np.linspace(0.5, 0.99, 30, dtype=np.float32)
    crowd = answering([[[0, 0, 1, 1]] * 30], [range(30)], [scores], [30])
    with Frigate(gateway.endpoint, crowd) as frigate:
        assert frigate.detect(frame(ORANGE))[:, 0].tolist() == list(range(29, 9, -1))


def test_detectors_with_different_files_under_one_name_each_get_their_own(gateway):
    def watch(first_class):
        with Frigate(gateway.endpoint, colour_detector(first_class), "same.tflite") as frigate:
            for level in range(110, 160):
                assert_rows(frigate.detect(frame((level, 0, 0))), (level, 0, 0), first_class)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(watch, [10, 20, 30] * 2))
    names = [each["name"] for each in gateway.get("/page/status").json()["models"]]
    assert [name for name in names if "same" in name] == [
        "same.tflite",
        "same.tflite (2)",
        "same.tflite (3)",
    ]


def test_an_upload_cannot_take_a_name_on_the_http_api(gateway):
    with Frigate(gateway.endpoint, colour_detector(40), "licence-plate"):
        assert (
            gateway.detect(b"P6 1 1 255 abc", "/v1/vision/custom/licence-plate").status_code == 404
        )


def test_a_file_that_is_known_is_not_loaded_again(gateway, frigate):
    loads = gateway.metric("elkhorn_model_uploads_total")
    with Frigate(gateway.endpoint, colour_detector(), "renamed.tflite") as second:
        assert_rows(second.detect(frame(ORANGE)), ORANGE)
    assert gateway.metric("elkhorn_model_uploads_total") == loads > 0


def test_a_frame_with_no_handshake_gets_no_reply(gateway, frigate):
    with connected(gateway.endpoint, zmq.DEALER) as stranger:
        header = json.dumps({"shape": [1, 32, 32, 3], "dtype": "uint8"}).encode()
        stranger.send_multipart([b"", header, frame(ORANGE).tobytes()])
        wait_until(lambda: gateway.logged("left to time out"))
        assert_rows(frigate.detect(frame(ORANGE)), ORANGE)
        assert not stranger.poll(100)


def test_detectors_that_leave_in_mid_handshake_are_forgotten(on_cpu):
    handshake = json.dumps({"model_request": True, "model_name": "colours"}).encode()
    with on_cpu() as gateway:
        hasty = [connected(gateway.endpoint) for _ in range(40)]
        for socket in hasty:
            socket.send(handshake)
        for socket in hasty:
            socket.close(linger=1000)
        with Frigate(gateway.endpoint, None, "colours"):
            wait_until(lambda: gateway.get("/page/status").json()["models"][0]["detectors"] == 1)


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"not a model", "text, not a model"), (brightest_channel(), "finds no objects")],
    ids=["junk", "classifier"],
)
def test_a_file_that_is_no_detector_is_refused_and_logged(gateway, content, reason):
    with Frigate(gateway.endpoint, content, "../../wrong") as frigate:
        assert not frigate.is_ready
    wait_until(lambda: gateway.logged(f"refused the model '../../wrong': .*({reason})"))


_TENSOR = {"shape": [1, 2, 2, 3], "dtype": "uint8"}


@pytest.mark.parametrize(
    ("header", "frames", "reason"),
    [
        (b"\xff", [], "not a JSON object"),
        (b"[1]", [], "not a JSON object"),
        (b"[" * 10_000, [], "not a JSON object"),
        ({"model_request": True}, [], "model_name"),
        ({"model_request": True, "model_name": "n" * 256}, [], "model_name"),
        ({"model_data": True, "model_name": "m"}, [], "0 frames"),
        (_TENSOR, [bytes(11)], "takes 12 bytes, and the frame has 11"),
        (_TENSOR, [bytes(12), b""], "2 frames"),
        (_TENSOR | {"dtype": "object"}, [bytes(12)], "dtype"),
        (_TENSOR | {"dtype": {}}, [bytes(12)], "dtype"),
        (_TENSOR | {"shape": [1, -2, -2, 3]}, [bytes(12)], "shape"),
        (_TENSOR | {"shape": [1, 0, 2, 3]}, [b""], "shape"),
        (_TENSOR | {"shape": [2, 2, 2, 3]}, [bytes(24)], "one picture"),
    ],
    ids=range(13),
)
def test_a_malformed_message_gets_one_reply_that_says_why(frigate, header, frames, reason):
    (reply,) = ask(frigate.socket, header, *frames)
    assert reason in json.loads(reply)["error"]


def test_without_allow_upload_only_the_owners_models_are_used(on_cpu):
    with on_cpu("--model", "other=classifier.tflite") as gateway:
        with Frigate(gateway.endpoint, colour_detector(), "renamed.tflite") as same_file:
            assert_rows(same_file.detect(frame(ORANGE)), ORANGE)
        with Frigate(gateway.endpoint, None, "colours") as by_name:
            assert by_name.uploads == 0
            assert_rows(by_name.detect(frame(ORANGE)), ORANGE)
        with Frigate(gateway.endpoint, colour_detector(7), "colours.tflite") as replaced:
            assert not replaced.is_ready and "--allow-upload" in replaced.refusal
        with Frigate(gateway.endpoint, brightest_channel(), "renamed.tflite") as classifier:
            assert not classifier.is_ready and "finds no objects" in classifier.refusal


def test_with_allow_upload_a_served_name_does_not_hide_another_file(on_cpu):
    with (
        on_cpu("--allow-upload") as gateway,
        Frigate(gateway.endpoint, colour_detector(7), "colours") as frigate,
    ):
        assert_rows(frigate.detect(frame(ORANGE)), ORANGE, 7)
        assert gateway.post("/v1/run/colours", data=b"P6 1 1 255 \xff\0\0").json()[0]["id"] == 0


def test_after_a_restart_a_frame_times_out_and_the_detector_recovers(tmp_path):
    endpoint = f"ipc://{tmp_path}/zmq"
    with Gateway("--allow-upload", http=None, zmq=endpoint) as first:
        frigate = Frigate(endpoint, colour_detector(7))
        assert_rows(frigate.detect(frame(ORANGE)), ORANGE, 7)
        first.kill()
    (tmp_path / "other.tflite").write_bytes(colour_detector())
    arguments = ("--allow-upload", "--model", tmp_path / "other.tflite")
    with Gateway(*arguments, http=None, zmq=endpoint) as second, frigate:
        frigate.send(frame(ORANGE))
        wait_until(lambda: second.logged("left to time out"))
        frigate.timeout, usual = 0.2, frigate.timeout
        assert frigate.receive() is None
        frigate.timeout = usual
        assert_rows(frigate.detect(frame(ORANGE)), ORANGE, 7)
