"""Calls a server with grpcio and the messages of schema/, where tritonclient cannot."""

import functools
import subprocess
import tempfile

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from support.data import ROOT
from support.waiting import PATIENCE

# A connection of its own, to nothing but the address given, with no limit on this side.
CHANNEL_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
]
DATATYPES = {"float32": "FP32", "float16": "FP16"}


@functools.cache
def _files():
    # In a pool of their own, as tritonclient defines the same package.
    pool = descriptor_pool.DescriptorPool()
    names = [path.name for path in (ROOT / "schema").glob("*.proto")]
    with tempfile.NamedTemporaryFile() as compiled:
        subprocess.run(["protoc", "-o", compiled.name, *names], cwd=ROOT / "schema", check=True)
        for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file:
            pool.Add(file)
    return [pool.FindFileByName(name) for name in names]


@functools.cache
def methods():
    """Each method's path, and the classes of its request and its response, by name."""
    return {
        method.name: (
            f"/{service.full_name}/{method.name}",
            message_factory.GetMessageClass(method.input_type),
            message_factory.GetMessageClass(method.output_type),
        )
        for file in _files()
        for service in file.services_by_name.values()
        for method in service.methods
    }


def infer_request(model, inputs, id="", **parameters):
    """`inputs` maps names to arrays."""
    request = methods()["ModelInfer"][1](model_name=model, id=id)
    for name, array in inputs.items():
        datatype = DATATYPES.get(array.dtype.name, array.dtype.name.upper())
        request.inputs.add(name=name, datatype=datatype, shape=array.shape)
        request.raw_input_contents.append(array.tobytes())
    for key, value in parameters.items():
        field = {bool: "bool_param", int: "int64_param", str: "string_param"}[type(value)]
        setattr(request.parameters[key], field, value)
    return request


def outputs_of(response):
    dtypes = {datatype: dtype for dtype, datatype in DATATYPES.items()}
    return [
        np.frombuffer(raw, dtypes.get(tensor.datatype, tensor.datatype.lower())).reshape(
            tensor.shape
        )
        for tensor, raw in zip(response.outputs, response.raw_output_contents, strict=True)
    ]


class Connection:
    def __init__(self, address, credentials=None, options=()):
        options = [*CHANNEL_OPTIONS, *options]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)

    def method(self, name, kind="unary_unary"):
        """Takes a message or its bytes."""
        path, _, response = methods()[name]
        return getattr(self.channel, kind)(
            path,
            lambda request: request if isinstance(request, bytes) else request.SerializeToString(),
            response.FromString,
        )

    def call(self, method, /, metadata=(), **fields):
        request = methods()[method][1](**fields)
        return self.method(method)(request, timeout=PATIENCE, metadata=metadata)

    def submit(self, request, timeout=PATIENCE, metadata=()):
        return self.method("ModelInfer").future(request, timeout=timeout, metadata=metadata)

    def infer(self, request, **options):
        return outputs_of(self.submit(request, **options).result())

    def stream(self, requests):
        return self.method("ModelStreamInfer", "stream_stream")(iter(requests), timeout=PATIENCE)

    def watch(self, service=""):
        request = methods()["Watch"][1](service=service)
        return self.method("Watch", "unary_stream")(request, timeout=PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()


class refused:
    """The block's call must end with this code, and with `text` in its message."""

    def __init__(self, code, text=""):
        self.code, self.text = code, text

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        assert kind is not None, f"accepted, instead of {self.code}"
        if not isinstance(error, grpc.RpcError):
            return False
        assert (error.code().name, self.text in error.details()) == (self.code, True), error
        self.elk_status = dict(error.trailing_metadata()).get("elkhorn-status")
        return True
