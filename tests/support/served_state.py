"""A stateful model whose replies tell how many steps its state has taken, and a stream to ask."""

import queue

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support.data import shared_file
from support.protocol import infer_request, outputs_of

LSTM = "models/keras_lstm_mnist_ptq.tflite"


class Lstm:
    """One input, and what LiteRT answers when it is given again and again."""

    def __init__(self):
        self.path = shared_file(LSTM)
        reference = Interpreter(
            str(self.path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        reference.allocate_tensors()
        (given,), (result,) = reference.get_input_details(), reference.get_output_details()
        image = np.random.default_rng(1).integers(0, 40, given["shape"]).astype(given["dtype"])
        self.inputs, self.answers = {given["name"]: image}, []
        for _ in range(3):
            reference.set_tensor(given["index"], image)
            reference.invoke()
            self.answers.append(reference.get_tensor(result["index"]).tobytes())
        assert len(set(self.answers)) == 3

    def request(self, model="lstm", **parameters):
        return infer_request(model, self.inputs, **parameters)

    def step_of(self, response):
        return self.answers.index(outputs_of(response)[0].tobytes())

    def step(self, connection, metadata=(), **parameters):
        """Makes a unary call, and says which step answered."""
        call = connection.submit(self.request(**parameters), metadata=metadata)
        return self.step_of(call.result())

    def outcome_of(self, reply):
        """The step of a stream's reply, or its error."""
        return reply.error_message or self.step_of(reply.infer_response)


class Stream:
    def __init__(self, connection):
        self.requests = queue.SimpleQueue()
        self.replies = connection.stream(iter(self.requests.get, None))

    def ask(self, request):
        self.requests.put(request)
        return next(self.replies)

    def close(self):
        self.requests.put(None)
        assert list(self.replies) == []
