"""`Model`: a package, with the preprocessing and decoding for pictures."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, Self, TypeVar, Unpack

import numpy as np

from .._arguments import ModelSource
from .._arrays import Array, Outputs
from .._call import Call, ExactCall, Flags
from .._errors import InvalidArgumentError, UnsupportedError
from .._opening import load
from .._package import Package
from .._request import Request
from .._stream import stream
from ._head import Selection
from ._heads import find_head
from ._input import ImageTensor, Placement
from ._live import newest_outputs
from ._metadata import read_metadata
from ._normalization import gray_input
from ._options import Options, preparer_for, read_hints, selection_for
from ._pictures import Color, ImageSource, open_picture
from ._recycling import Recycler, is_packed, own
from ._results import Result
from ._signature import Signature, Task

_Frame = TypeVar("_Frame", bound=ImageSource)

# Each picture is judged alone. Its own request resets the state, so no thread can get in between.
_FLAGS = Flags.FRESH_STATE | Flags.UNDOABLE


def _refuse_open_size(image: ImageTensor, needs_shapes: bool) -> None:
    """A converter writes 1 for a size that it leaves open, and nobody means a one-pixel picture."""
    tensor = image.info
    if -1 in tensor._shown_shape and (needs_shapes or 1 in (image.height, image.width)):
        first = 0 if tensor.shape == (image.height, image.width, 3) else 1  # of the picture's axes
        example = tensor.shape[:first] + tuple(
            224 if size < 0 else size for size in tensor.shape_signature[first:]
        )
        raise UnsupportedError(
            f"input {tensor.name!r} is {tensor.shape_signature}, which leaves the picture's size "
            f"open. Choose one with elkhorn.load(path, shapes={{{tensor.name!r}: {example}}}) and "
            "pass that package, or with `elkhorn run --shape`"
        )


def _picture_input(package: Package) -> ImageTensor:
    images = filter(None, map(ImageTensor.of, package.inputs))
    image = next((each for each in images if each.info.dtype.kind in "iuf"), None)
    if image is None or not image.info.size or not package.outputs:
        listed = ", ".join(f"{tensor.name!r} {tensor.shape}" for tensor in package.inputs[:8])
        raise UnsupportedError(f"this model takes no picture: its inputs are {listed}")
    _refuse_open_size(image, package.info.needs_shapes)
    return image


class Model:
    """A model that answers about pictures: call it with one. Threads may share it.

    `model` is a path, a file's bytes or a loaded `Package`. Its outputs tell its task; `task`
    insists on one. The options:

    - `device`: where to load it, as for `elkhorn.load`.
    - `labels`: a label file, a list or a dict by class id; by default, those inside the model.
    - `label_offset`: is added to the id of every label.
    - `threshold`, `top_k`: the lowest score, and the most findings, to report.
    - `iou`: of two YOLO boxes of one class that overlap by more than this, the worse is dropped.
    - `resize`: "stretch", "letterbox" or "crop".
    - `mean`, `std`: the model takes `(pixel - mean) / std`, for pixels from 0 to 255.
    - `head`, `boxes`, `scores`: settle what the file leaves open. They are the family, such as
      "yolox"; "centers" or "corners"; and "probabilities" or "logits".
    """

    def __init__(
        self, model: Package | ModelSource, *, task: Task | None = None, **options: Unpack[Options]
    ) -> None:
        hints = read_hints(task, options)
        if isinstance(model, Package) and options.get("device") is not None:
            raise InvalidArgumentError(f"the package is on {model.device.uri}: leave out device=")
        self._owns_package = not isinstance(model, Package)
        self.package = model if isinstance(model, Package) else load(model, options.get("device"))
        """The loaded model."""
        self._image = _picture_input(self.package)
        self._frames = Recycler(np.dtype(np.uint8))
        # Any other input is a recurrent state, and each picture starts from a blank one.
        self._blank = [np.full(t.shape, t.zero_point, t.dtype) for t in self.package.inputs]
        self._call = ExactCall(self.package.info, flags=_FLAGS)
        info = self.package.info
        metadata = read_metadata(info.attachment, info.metadata)
        signature = Signature(self._image, info.outputs, metadata, hints, self._run_on_gray)
        self._head = find_head(signature)
        self._keep = selection_for(signature, self._head, options)
        self._prepare = preparer_for(signature, self._head, options)
        self.head = self._head.name
        """The family whose outputs it decodes, such as "ssd" or "yolo"."""
        self.task: Task = self._head.tasks[0]
        """One of "classify", "detect", "segment" and "pose"."""
        self.labels = self._keep.labels.names
        """Names by class id."""

    def _inputs(self, values: Array) -> list[Array]:
        inputs = self._blank.copy()
        inputs[self._image.info.index] = values
        return inputs

    def _run_on_gray(self) -> Outputs:
        call = Call(self.package.info, flags=_FLAGS | Flags.WAIT_FOR_ROOM)
        return self.package._run(call, self._inputs(gray_input(self._image)))

    def _prepared(self, frame: Any, color: Color, copy: bool) -> tuple[Array, Any, Placement]:
        """The input, and the frame or its copy, for a stream to yield."""
        if copy and is_packed(frame) and frame.shape[2:] == (3,):
            picture = open_picture(frame, color)
            frame, _ = self._frames.take(frame.shape)
            values, place = self._prepare(picture, copy=frame)
        else:
            frame = own(frame, self._frames) if copy else frame
            values, place = self._prepare(open_picture(frame, color))
        return values, frame, place

    def _decode(
        self, outputs: Outputs, place: Placement, keep: Selection | None = None
    ) -> Result[Any]:
        # A float model may answer with NaN or infinity, which is then never reported.
        with np.errstate(invalid="ignore", over="ignore"):
            return self._head.decode(outputs, place, keep or self._keep)

    def __call__(self, image: ImageSource, *, color: Color = "rgb") -> Result[Any]:
        """Takes a path, a file or its bytes, a Pillow image, or a uint8 frame in `color` order."""
        picture, copy = open_picture(image, color), None
        # The result keeps the picture, and a camera may go on to reuse its buffer.
        if isinstance(image, np.ndarray) and np.may_share_memory(image, picture.pixels):
            copy, _ = self._frames.take(picture.pixels.shape)
        values, place = self._prepare(picture, copy)
        inputs, package = self._inputs(values), self.package
        outputs = package._run(self._call, inputs) if package.stateful else package.run(inputs)
        return self._decode(outputs, place)

    def _run_array(self, array: Array) -> Result[Any]:
        """Takes a frame, or else the values of the input itself, real or quantized."""
        info = self._image.info
        is_exact = array.dtype == info.dtype and array.shape == info.shape
        if array.dtype == np.uint8 and not is_exact:
            return self(array)
        if array.size > info.size:
            raise InvalidArgumentError(
                f"the array is {array.dtype} {array.shape}, which is neither a uint8 frame nor "
                f"the model's input, {info.dtype} {info.shape}"
            )
        call = Call(self.package.info, quantize=True, flags=_FLAGS)
        outputs = self.package._run(call, self._inputs(array))
        return self._decode(outputs, Placement(self._image.preview(array)))

    def stream(
        self,
        frames: Iterable[_Frame],
        *,
        color: Color = "rgb",
        drop_stale: bool = False,
        copy: bool = True,
    ) -> Generator[tuple[_Frame, Result[Any]], None, None]:
        """Yields `(frame, result)` in order, preparing and decoding while the device works.

        With `drop_stale`, `frames` is read on another thread, as fast as it yields, and those that
        the device or the caller has no time for are skipped. A NumPy frame is copied, since cameras
        reuse buffers, unless `copy` is false.
        """
        with closing(
            (self._newest if drop_stale else self._every)(frames, color, copy)
        ) as completed:
            for outputs, (frame, place) in completed:
                yield frame, self._decode(outputs, place)

    def _every(self, frames: Iterable[Any], color: Color, copy: bool) -> Generator[Any, None, None]:
        under_way: deque[tuple[ImageSource, Placement]] = deque()

        def prepared() -> Iterator[list[Array]]:
            for frame in frames:
                values, kept, place = self._prepared(frame, color, copy)
                under_way.append((kept, place))
                yield self._inputs(values)

        call = ExactCall(self.package.info, flags=_FLAGS | Flags.WAIT_FOR_ROOM)
        for outputs in stream(self.package, call, prepared()):
            yield outputs, under_way.popleft()

    def _newest(
        self, frames: Iterable[Any], color: Color, copy: bool
    ) -> Generator[Any, None, None]:
        def submit(frame: ImageSource) -> tuple[Request, tuple[ImageSource, Placement]]:
            values, place = self._prepare(open_picture(frame, color))
            return self.package._submit(self._call, self._inputs(values)), (frame, place)

        # What the device works on at once, and one more to prepare meanwhile.
        device = self.package.device
        window = min(device._native.capacity() + 1, device.max_pending)
        # The thread that reads the camera copies each frame before it asks for the next.
        owned = (own(frame, self._frames) for frame in frames) if copy else frames
        return newest_outputs(owned, submit, window)

    def close(self) -> None:
        """Unloads the model, unless it came as a `Package`."""
        if self._owns_package:
            self.package.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._owns_package:
            self.package.__exit__(*exception)

    def __repr__(self) -> str:
        return (
            f"<elkhorn.vision.Model to {self.task} at {self._image.width} x {self._image.height} "
            f"on {self.package.device.uri}, {len(self.labels)} labels>"
        )
