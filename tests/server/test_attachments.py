"""The archive at the end of a model file reaches a client as a zip file of its own."""

import io
import random
import struct
import zipfile

import pytest

from support.data import shared_file
from support.served_models import echo

FILES = {"labels.txt": b"cat\ndog\n", "more/notes.txt": b"x" * 1000}
MAX_ATTACHMENT_BYTES = 16 << 20


def zipped(files, after=b"", comment=b""):
    """`after`, followed by an archive whose offsets count from the start of `after`."""
    data = io.BytesIO(after)
    with zipfile.ZipFile(data, "a") as archive:
        archive.comment = comment
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return data.getvalue()


@pytest.fixture
def attachment_of(serve, connect):
    connection = connect(serve("--allow-upload", models=[]))
    return lambda model: connection.call("Upload", model=model).attachment


def test_both_ways_of_appending_give_the_same_archive(attachment_of):
    assert attachment_of(echo(1)) == b""
    for comment in b"", b"made by hand":
        alone = zipped(FILES, comment=comment)
        assert attachment_of(echo(1) + alone) == alone
        assert attachment_of(zipped(FILES, echo(1), comment)) == alone


def test_an_oversized_or_damaged_archive_does_not_stop_the_load(attachment_of):
    assert attachment_of(zipped({"large": bytes(MAX_ATTACHMENT_BYTES)}, echo(1))) == b""
    rng = random.Random(0)
    for _ in range(200):
        model = bytearray(zipped(FILES, echo(1)))
        value = rng.choice([0, 2**32 - 1, rng.randrange(2000)])
        struct.pack_into("<I", model, len(model) - rng.randrange(4, 150), value)
        assert len(attachment_of(bytes(model))) <= len(model)


def test_a_compiled_model_has_its_labels_and_roles(serve, connect):
    classifier = shared_file("models/mobilenet_v1_0.25_128_quant_edgetpu.tflite")
    detector = shared_file(
        "models/ssd_mobilenet_v1_coco_quant_postprocess_segment_1_of_2_edgetpu.tflite"
    )
    models = ["--model", f"classifier={classifier}", "--model", f"detector={detector}"]
    connection = connect(serve(models=models, device="sim", env={"ELKHORN_SIM_PATTERN": "1"}))
    attachment = connection.call("DescribeModel", model="classifier").attachment
    labels = zipfile.ZipFile(classifier).read("imagenet_labels.txt")
    assert zipfile.ZipFile(io.BytesIO(attachment)).read("imagenet_labels.txt") == labels
    outputs = connection.call("DescribeModel", model="detector").outputs
    assert [output.role for output in outputs] == ["boxes", "classes", "scores", "count"]
