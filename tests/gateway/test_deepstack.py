"""DeepStack's and CodeProject.AI's clients, and curl, get the right findings over HTTP."""

import socket
from importlib.metadata import version

import numpy as np
import pytest
from deepstack.core import DeepstackException, DeepstackObject
from PIL import Image

from support.gateway import encoded
from support.vision_models import answering, flat
from support.waiting import PATIENCE

ORANGE = flat((255, 153, 51), 200, 400)
RED = {"label": "red", "confidence": 1, "x_min": 80, "y_min": 20, "x_max": 360, "y_max": 100}
GREEN = {"label": "green", "confidence": 0.6, "x_min": 0, "y_min": 50, "x_max": 200, "y_max": 200}
BLUE = {"label": "blue", "confidence": 0.2, "x_min": 200, "y_min": 0, "x_max": 400, "y_max": 150}


@pytest.fixture(scope="module")
def gateway(on_cpu, tmp_path_factory):
    crowd = tmp_path_factory.mktemp("a=b") / "crowd.tflite"
    scores = np.linspace(0.5, 0.99, 30, dtype=np.float32)
    crowd.write_bytes(answering([[[0, 0, 1, 1]] * 30], [range(30)], [scores], [30]))
    arguments = (
        *("--model", crowd, "--model", "hue=classifier.tflite", "--labels", "hue=colours.txt"),
        *("--model", "front door=colours.tflite", "--threshold", "front door=0.7"),
    )
    with on_cpu(*arguments) as gateway:
        yield gateway


@pytest.fixture
def client(gateway, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    return lambda **options: DeepstackObject(*gateway.socket_address, **options)


def approximately(*predictions):
    return [pytest.approx(each) for each in predictions]


def test_the_client_gets_whole_pixels_of_the_picture_best_first(client):
    predictions = client().detect(encoded(ORANGE))
    assert predictions == approximately(RED, GREEN)
    assert {type(predictions[0][key]) for key in RED if "_m" in key} == {int}


def test_home_assistants_low_confidence_goes_below_the_models_own(client):
    assert client(min_confidence=0.1).detect(encoded(ORANGE)) == approximately(RED, GREEN, BLUE)


def test_nothing_found_is_an_empty_list(client):
    assert client().detect(encoded(flat((0, 0, 0)))) == []


def test_a_named_model_may_have_a_space_and_no_labels(client):
    (found,) = client(custom_model="front door", min_confidence=0.9).detect(encoded(ORANGE))
    assert found["label"] == "class 0"
    with pytest.raises(DeepstackException, match="404"):
        client(custom_model="back door").detect(encoded(ORANGE))


def test_frigate_gets_no_more_predictions_than_its_array_holds(gateway):
    reply = gateway.detect(encoded(ORANGE, "JPEG"), "/v1/vision/custom/crowd", api_key="").json()
    labels = [each["label"] for each in reply["predictions"]]
    assert labels == [f"class {id}" for id in range(29, 9, -1)]
    assert (reply["success"], reply["count"]) == (True, 20)


@pytest.mark.parametrize(
    ("path", "typed", "count"),
    [
        ("detection", None, 2),
        ("detection/", "", 2),
        ("detection", " 0,15\r\n", 3),
        ("detection", "0", 3),
        ("custom/front door", None, 1),
        ("custom/front door", ".5", 2),
    ],
)
def test_min_confidence_wins_over_the_default(gateway, path, typed, count):
    reply = gateway.detect(encoded(ORANGE), f"/v1/vision/{path}", min_confidence=typed)
    assert reply.json()["count"] == count


def test_the_list_has_the_detectors(gateway):
    assert gateway.post("/v1/vision/custom/list").json() == {
        "success": True,
        "models": ["colours", "crowd", "front door"],
    }


def test_codeproject_ais_status_routes_say_that_all_is_well(gateway):
    assert gateway.get("/v1/server/status/ping").json()["success"]
    reply = gateway.get("/v1/status/updateavailable").json()
    assert reply["updateAvailable"] is False
    assert "{major}.{minor}.{patch}".format(**reply["current"]) == version("elkhorn")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM"])
def test_the_format_is_told_by_the_bytes(gateway, format):
    reply = gateway.post(
        "/v1/vision/detection", files={"image": ("a.txt", encoded(ORANGE, format), "text/plain")}
    )
    assert [each["label"] for each in reply.json()["predictions"]] == ["red", "green"]


def test_a_picture_with_no_file_name_stays_binary(gateway):
    reply = gateway.post("/v1/vision/detection", files={"image": (None, encoded(ORANGE))})
    assert reply.json()["predictions"] == approximately(RED, GREEN)


def test_boxes_are_in_the_upright_picture(gateway):
    exif = Image.Exif()
    exif[0x112] = 6
    turned = encoded(ORANGE.transpose(1, 0, 2), exif=exif)
    assert gateway.detect(turned).json()["predictions"] == approximately(RED, GREEN)


def test_the_plain_route_gives_the_list_of_any_task(gateway):
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = gateway.post("/v1/run/hue", data=encoded(ORANGE), headers=as_curl)
    assert [(each["id"], each["label"]) for each in reply.json()] == [
        (0, "red"),
        (1, "green"),
        (2, "blue"),
    ]
    (found,) = gateway.post("/v1/run?threshold=0.9", files={"image": encoded(ORANGE)}).json()
    assert found.pop("box") == pytest.approx({"left": 80, "top": 20, "right": 360, "bottom": 100})
    assert found == {"id": 0, "label": "red", "score": pytest.approx(1)}


_FORM = {"Content-Type": "multipart/form-data; boundary=b"}
_CUT_SHORT = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\nP6 1 1'
_POSTSCRIPT = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n%%EndComments\nshowpage\n%%EOF"


def _image(file, **fields):
    return {"files": {"image": file}, "data": fields}


@pytest.mark.parametrize(
    ("path", "options", "status", "reason"),
    [
        ("detection", {}, 400, "no picture"),
        ("detection", {"data": {"api_key": ""}}, 400, "no picture"),
        ("detection", {"files": {"picture": b"x"}}, 400, "no picture"),
        ("detection", _image(b"text"), 400, "not a picture"),
        ("detection", _image(_POSTSCRIPT), 400, "not a picture"),
        ("detection", _image(encoded(ORANGE, "BMP")[:999]), 400, "cannot be decoded"),
        ("detection", _image(encoded(ORANGE), min_confidence="45"), 400, "from 0 to 1"),
        ("detection", _image(encoded(ORANGE), min_confidence="nan"), 400, "from 0 to 1"),
        ("detection", {"data": b"junk", "headers": _FORM}, 400, "form cannot be read"),
        ("detection", {"data": _CUT_SHORT, "headers": _FORM}, 400, "no picture|cannot be read"),
        ("detection", {"headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ("detection", {"files": {f"f{n}": b"" for n in range(40)}}, 400, "fields"),
        ("detection", _image(b"P3 1 1 255 1 2 3"), 400, "a rare kind of PPM"),
        ("custom/hue", _image(encoded(ORANGE)), 400, "to classify"),
        ("custom/cats", _image(encoded(ORANGE)), 404, "no model named 'cats'"),
        ("face/recognize", _image(encoded(ORANGE)), 404, "no route"),
    ],
    ids=range(16),
)
def test_an_error_is_json_that_names_the_cause(gateway, path, options, status, reason):
    reply = gateway.post(f"/v1/vision/{path}", **options)
    assert (reply.status_code, reply.json()["success"]) == (status, False)
    assert any(each in reply.json()["error"] for each in reason.split("|"))


def test_even_a_wrong_method_or_broken_http_gets_json(gateway):
    assert gateway.get("/v1/vision/detection").json()["success"] is False
    with socket.create_connection(gateway.socket_address, PATIENCE) as raw:
        raw.sendall(b"POST /a b c\r\n\r\n")
        assert b'{"success":false,' in raw.makefile("rb").read()
