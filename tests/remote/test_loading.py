"""Loading by hash, by upload and by name."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from elkhorn import vision
from support.data import shared_file
from support.served_models import echo
from support.small_models import extremes, image, rectified, rectifier


def test_a_served_file_is_found_by_its_hash_and_another_needs_uploads(serve, connect, model_file):
    device = connect(serve())
    assert_array_equal(device.load(model_file).run(image())[0], rectified(image()))
    with pytest.raises(elkhorn.DevicePermissionError, match="--allow-upload"):
        device.load(extremes())
    for content in b"", b"not a model":
        with pytest.raises(elkhorn.InvalidModelError):
            device.load(content)


def test_an_evicted_upload_is_sent_again(serve, connect):
    server = serve("--allow-upload", "--max-uploads", 1)
    device = connect(server)
    first, second = device.load(rectifier()), device.load(extremes())
    assert_array_equal(first.run(image())[0], rectified(image()))
    assert_array_equal(second.run([image(1), image(2)])[0], np.maximum(image(1), image(2)))
    assert server.log.count("evicted") == 3


def test_an_upload_over_the_servers_limit_is_refused(serve, connect):
    device = connect(serve("--allow-upload", "--max-upload-mib", 1))
    with pytest.raises(elkhorn.InvalidArgumentError, match="--max-upload-mib"):
        device.load(rectifier() + bytes(2**20))


def test_the_signature_beside_a_file_goes_with_it(serve, connect, model_file, tmp_path):
    def minisign(*arguments):
        subprocess.run(["minisign", *arguments], cwd=tmp_path, check=True, capture_output=True)

    minisign("-G", "-W", "-p", "key.pub", "-s", "key.secret")
    device = connect(serve("--allow-upload", "--public-key", tmp_path / "key.pub"))
    with pytest.raises(elkhorn.DevicePermissionError, match="signed"):
        device.load(model_file)
    minisign("-S", "-s", "key.secret", "-m", model_file)
    assert_array_equal(device.load(model_file).run(image())[0], rectified(image()))


def test_served_names_are_listed_and_loaded(serve, connect, model_file):
    device = connect(serve("--model", f"z={model_file}", "--model", f"étoile={model_file}"))
    assert device.served_names == ["z", "étoile"]
    package = device.load(name="étoile")
    assert_array_equal(package.run(image())[0], rectified(image()))

    for arguments, words in (
        ({"name": "birds"}, "'birds'; it serves 'z', 'étoile'"),
        ({"name": "z", "model": model_file}, "not both"),
        ({"name": 3}, "name must be a str"),
        ({}, "model must be a path"),
    ):
        with pytest.raises(elkhorn.InvalidArgumentError, match=words):
            device.load(**arguments)
    key = b"RW" + b"A" * 54
    for check in (
        lambda: device.load(name="z", public_key=key),
        lambda: package.verify_signature(key),
    ):
        with pytest.raises(elkhorn.UnsupportedError, match="stays on its server"):
            check()


def test_the_vision_helpers_take_a_model_that_was_loaded_by_name(serve, connect):
    detector = shared_file("models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite")
    package = connect(serve("--model", f"detector={detector}")).load(name="detector")
    with elkhorn.load(detector, "cpu") as local:
        assert package.info == local.info
        picture = shared_file("images/cat.bmp")
        found = list(vision.detect(package, picture))
        assert found == list(vision.detect(local, picture))
    assert found[0].label == "cat"


def test_a_batch_is_split_to_suit_the_server(serve, connect):
    device = connect(serve("--allow-upload", "--max-message-mib", 1))
    batch = np.random.default_rng(0).integers(0, 256, (7, 300_000), np.uint8)
    assert_array_equal(device.load(echo(300_000)).run(batch)[0], batch)
    with pytest.raises(MemoryError, match="--max-message-mib"):
        device.load(echo(2**21)).run(np.zeros((1, 2**21), np.uint8))
