"""Models that the real minisign has signed."""

import subprocess

import pytest

import elkhorn
from support.small_models import rectifier


def minisign(folder, *arguments):
    subprocess.run(["minisign", *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def signed(target, tmp_path):
    """A folder with m.tflite, its signature, the signer's key.pub and other.pub."""
    (tmp_path / "m.tflite").write_bytes(target.model(rectifier()))
    for name in ("key", "other"):
        minisign(tmp_path, "-G", "-W", "-p", f"{name}.pub", "-s", f"{name}.secret")
    minisign(tmp_path, "-S", "-s", "key.secret", "-m", "m.tflite")
    return tmp_path


@pytest.fixture
def load(device, signed):
    def load(key=signed / "key.pub", model=signed / "m.tflite", **options):
        return device.load(model, twin=rectifier(), public_key=key, **options)

    return load


def test_a_signed_model_loads_however_its_key_is_given(load, signed):
    text = (signed / "key.pub").read_text()
    (signed / "edited.pub").write_text(f"\ufeff{text}\n", newline="\r\n")
    for key in (signed / "key.pub", text, text.splitlines()[1], str(signed / "edited.pub")):
        assert load(key).is_open


def test_the_older_signature_of_the_whole_file_works_too(load, signed):
    minisign(signed, "-S", "-l", "-s", "key.secret", "-m", "m.tflite")
    content = (signed / "m.tflite").read_bytes()
    assert load(model=content, signature=signed / "m.tflite.minisig").is_open


def test_a_changed_model_another_key_or_a_changed_comment_is_refused(load, signed):
    signature = (signed / "m.tflite.minisig").read_text()
    with pytest.raises(elkhorn.InvalidModelError, match="has changed since"):
        load(model=(signed / "m.tflite").read_bytes() + b"\0", signature=signature)
    with pytest.raises(elkhorn.InvalidModelError, match="another key"):
        load(signed / "other.pub")
    with pytest.raises(elkhorn.InvalidModelError, match="trusted comment"):
        load(signature=signature.replace("timestamp:", "timestamp:1"))
    with pytest.raises(elkhorn.InvalidModelError, match="not a whole"):
        load(signature=signature[:150])
    with pytest.raises(elkhorn.InvalidArgumentError, match="not a minisign public key"):
        load(signed / "key.secret")


def test_a_missing_signature_is_refused(load, signed):
    (signed / "m.tflite.minisig").unlink()
    for model in (signed / "m.tflite", (signed / "m.tflite").read_bytes()):
        with pytest.raises(elkhorn.InvalidModelError, match="no signature"):
            load(model=model)


def test_a_loaded_package_can_be_verified_later(load, signed):
    package = load(None)
    package.verify_signature(signed / "key.pub")
    with pytest.raises(elkhorn.InvalidModelError, match="another key"):
        package.verify_signature(signed / "other.pub")
