"""Uploads are off by default, bounded, shared by content and never a path."""

import hashlib
import subprocess

import pytest
import tritonclient.grpc as triton

from support.protocol import refused
from support.served_models import arithmetic, assert_serves_arithmetic, echo

ELK_INVALID_MODEL = 3


@pytest.fixture
def serve_uploads(serve):
    return lambda *options: serve("--allow-upload", *options, models=[])


def load(client, name, model, **files):
    client.load_model(name, config="{}", files={"file:1/model.tflite": model, **files})


def names(client):
    return [model.name for model in client.get_model_repository_index().models]


def test_uploads_are_off_by_default(common_server, connection, connect_triton):
    with refused("PERMISSION_DENIED", "--allow-upload"):
        connection.call("Upload", model=echo(1))
    client = connect_triton(common_server)
    with pytest.raises(triton.InferenceServerException, match="PERMISSION_DENIED"):
        load(client, "mine", echo(1))
    client.load_model("echo")
    with pytest.raises(triton.InferenceServerException, match="NOT_FOUND"):
        client.load_model("mine")


def test_ten_clients_share_one_copy(serve_uploads, connect):
    server, model = serve_uploads("--max-uploads", 1), arithmetic()
    model_id = "sha256:" + hashlib.sha256(model).hexdigest()
    with refused("NOT_FOUND"):
        connect(server).call("DescribeModel", model=model_id)
    for _ in range(10):
        connection = connect(server)
        assert connection.call("Upload", model=model).id == model_id
        assert_serves_arithmetic(connection, model_id)
    assert (server.log.count("loaded the upload"), server.log.count("evicted")) == (1, 0)


def test_a_twin_gives_an_upload_another_id(serve_uploads, connect):
    connection = connect(serve_uploads())
    variants = [{}, {"twin": echo(2)}, {"twin": echo(3)}, {"pattern_outputs": True}]
    assert len({connection.call("Upload", model=echo(1), **more).id for more in variants}) == 4


def test_the_idlest_upload_makes_room(serve_uploads, connect):
    connection = connect(serve_uploads("--max-uploads", 2))
    used, idle = (connection.call("Upload", model=model).id for model in (arithmetic(), echo(1)))
    assert_serves_arithmetic(connection, used)
    with refused("INVALID_ARGUMENT") as refusal:
        connection.call("Upload", model=b"not a model, which must evict nothing")
    assert refusal.elk_status == str(ELK_INVALID_MODEL)
    newest = connection.call("Upload", model=echo(2)).id
    served = [connection.call("ModelReady", name=name).ready for name in (used, idle, newest)]
    assert served == [True, False, True]


def test_a_large_upload_is_refused(serve_uploads, connect):
    with refused("RESOURCE_EXHAUSTED", "--max-upload-mib"):
        connect(serve_uploads("--max-upload-mib", 1)).call("Upload", model=bytes(2**20 + 1))


def test_named_uploads_stay_until_unloaded(serve_uploads, connect, connect_triton):
    server = serve_uploads("--max-uploads", 1)
    client, connection = connect_triton(server), connect(server)
    load(client, "mine", arithmetic())
    load(client, "mine", arithmetic())
    assert_serves_arithmetic(connection, "mine")
    with refused("RESOURCE_EXHAUSTED", "--max-uploads"):
        connection.call("Upload", model=echo(1))
    with pytest.raises(triton.InferenceServerException, match="--max-uploads"):
        load(client, "alias", arithmetic())
    assert names(client) == ["mine"]

    connection.call("RepositoryModelUnload", repository_name="mine")  # as KServe's clients do
    assert names(client) == []
    connection.call("Upload", model=echo(1))


def test_the_operators_models_cannot_be_replaced(serve, connect, connect_triton):
    server = serve("--allow-upload")
    client = connect_triton(server)
    with pytest.raises(triton.InferenceServerException, match="ALREADY_EXISTS"):
        load(client, "arithmetic", echo(1))
    with pytest.raises(triton.InferenceServerException, match="PERMISSION_DENIED"):
        client.unload_model("arithmetic")
    for name in "sha256:" + "0" * 64, "two\nlines", "x" * 256:
        with pytest.raises(triton.InferenceServerException, match="printable text"):
            load(client, name, echo(1))
    assert_serves_arithmetic(connect(server))


def test_names_and_keys_are_never_paths(serve_uploads, connect, connect_triton, tmp_path):
    server = serve_uploads()
    client = connect_triton(server)
    (tmp_path / "present").write_bytes(echo(1))
    with pytest.raises(triton.InferenceServerException, match="NOT_FOUND"):
        client.load_model(str(tmp_path / "present"))
    name = str(tmp_path / "name")
    client.load_model(name, config="{}", files={f"file:{tmp_path}/key": arithmetic()})
    assert_serves_arithmetic(connect(server), name)
    assert [path.name for path in tmp_path.iterdir()] == ["present"]


def test_a_signature_can_be_required(serve_uploads, connect, connect_triton, tmp_path):
    (tmp_path / "model").write_bytes(arithmetic())
    for command in "-G -W -p public -s secret", "-S -s secret -m model":
        subprocess.run(["minisign", *command.split()], cwd=tmp_path, check=True)
    signature = (tmp_path / "model.minisig").read_text()
    server = serve_uploads("--public-key", tmp_path / "public")
    connection = connect(server)

    with refused("PERMISSION_DENIED", "only signed uploads"):
        connection.call("Upload", model=arithmetic())
    with refused("INVALID_ARGUMENT", "signature"):
        connection.call("Upload", model=echo(1), signature=signature)
    with refused("PERMISSION_DENIED", "twin"):
        connection.call("Upload", model=arithmetic(), signature=signature, twin=echo(1))
    uploaded = connection.call("Upload", model=arithmetic(), signature=signature)
    assert_serves_arithmetic(connection, uploaded.id)
    files = {"file:1/model.tflite.minisig": signature.encode()}
    load(connect_triton(server), "signed", arithmetic(), **files)
    assert_serves_arithmetic(connection, "signed")
