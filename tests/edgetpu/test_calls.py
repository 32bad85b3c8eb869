"""Open shapes, entry points and instances, in a model with both host and accelerator steps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import elkhorn
from support import scripted_pcie, scripted_usb
from support.dwn1_writer import add_operator, package, twin_executables
from support.edgetpu import transposer
from support.open_models import apply
from support.protocol import Connection, infer_request, outputs_of
from support.server import Server
from support.tflite_writer import Model

SHAPE = (1, 4, 4, 2)
IMAGE = np.arange(32, dtype=np.uint8).reshape(SHAPE)
TRANSPOSED = IMAGE.transpose(0, 2, 1, 3)
TWIN = transposer(SHAPE, "uint8")


def transpose_on_chip(model, x, **options):
    y = model.tensor(SHAPE, "uint8", scale=0.5, name="y")
    add_operator(model, [x], [y], package(twin_executables(TWIN, **options)))
    return y


def tally():
    """Adds up "amounts", float32 (1, -1), in a variable, and then transposes a "picture".

    The outputs are "y", "total" and "doubled" amounts. "peek" gives the total times "scale".
    """
    model = Model()
    start = model.subgraph()
    start.operator("ASSIGN_VARIABLE", [start.handle("total"), start.constant([0.0])], [])

    x = model.input(SHAPE, "uint8", scale=0.5, name="picture")
    amounts = model.input((1, -1), "float32", name="amounts")
    model.operator("CALL_ONCE", [], [], init_subgraph_index=start.index)
    handle = model.handle("total")
    addend = apply(model, "SUM", [amounts, model.constant([1])], (1,))
    before = apply(model, "READ_VARIABLE", [handle], (1,))
    total = apply(model, "ADD", [before, addend], (1,), name="total")
    model.operator("ASSIGN_VARIABLE", [handle, total], [])
    # The chip's input depends on the new total, so that the assignment must come first.
    stored = apply(model, "READ_VARIABLE", [handle], (1,))
    either = apply(model, "EQUAL", [stored, total], (1,), "bool")
    chosen = model.tensor(SHAPE, "uint8", scale=0.5, name="x")
    model.operator("SELECT_V2", [either, x, x], [chosen])
    y = transpose_on_chip(model, chosen)
    doubled = apply(model, "ADD", [amounts, amounts], (1, -1), name="doubled")
    model.signature("step", {"values": amounts, "image": x}, {"sum": total, "turned": y})

    peek = model.subgraph()
    scale = peek.input((1,), "float32")
    peek.operator("CALL_ONCE", [], [], init_subgraph_index=start.index)
    current = apply(peek, "READ_VARIABLE", [peek.handle("total")], (1,))
    peek.outputs = [apply(peek, "MUL", [current, scale], (1,))]
    peek.signature("peek", {"scale": scale}, {"scaled": peek.outputs[0]})
    return model.build([y, total, doubled])


def ones(count):
    return np.ones((1, count), np.float32)


def peek(loaded):
    return loaded.entry_points["peek"].run(scale=np.float32([1]))[0].item()


def run_at_several_widths(device, **options):
    """What the host computed, and how often the parameters were uploaded."""
    loaded = device.load(tally(), **options)
    results = [loaded.run([IMAGE, ones(width)]) for width in (1, 700, 3, 700)]
    step = loaded.entry_points["step"].run(values=ones(5), image=IMAGE)
    totals = [result["total"].item() for result in results] + [step["sum"].item(), peek(loaded)]
    assert all(np.array_equal(r["doubled"], 2 * ones(r["doubled"].size)) for r in results)
    widths = [result["doubled"].shape[1] for result in results]
    images = [np.array(result["y"]) for result in results] + [np.array(step["turned"])]
    return (widths, totals, device.stats.parameter_uploads), images


EXPECTED = [1, 700, 3, 700], [1, 701, 704, 1404, 1409, 1409], 1


def on_hardware(uri):
    with elkhorn.open(uri) as device:
        return run_at_several_widths(device)[0]


def script(bus):
    return "".join(map(bus.script, twin_executables(TWIN)))


@pytest.fixture
def stick_scripts(tmp_path):
    (tmp_path / "tally.script").write_text(script(scripted_usb))
    return [tmp_path / "tally.script"]


def test_shapes_and_entry_points_share_the_variables_and_the_cached_parameters(sim):
    results, images = run_at_several_widths(sim.device, twin=TWIN)
    assert results == EXPECTED
    assert all(np.array_equal(image, TRANSPOSED) for image in images)


def test_they_do_so_on_the_scripted_stick(stick, stick_scripts):
    assert stick.call(on_hardware, "usb", scripts=stick_scripts) == EXPECTED


def test_they_do_so_on_the_scripted_module(module):
    assert module.call(on_hardware, "pci", script=script(scripted_pcie)) == EXPECTED


def test_a_fault_on_the_chip_undoes_what_an_earlier_host_step_assigned(sim):
    loaded = sim.load(tally(), twin=TWIN)
    names = [entry.name for entry in loaded.plan]
    assert names.index("ASSIGN_VARIABLE") < names.index("edgetpu-custom-op")
    loaded.run([IMAGE, ones(2)])
    sim.inject("fatal")
    with pytest.raises(elkhorn.DeviceFaultError):
        loaded.run([IMAGE, ones(40)])
    assert peek(loaded) == 2
    assert loaded.run([IMAGE, ones(1)])["total"] == 3


def test_shapes_given_at_load_keep_the_layouts_and_the_plan(sim):
    loaded = sim.load(tally(), twin=TWIN, shapes={"amounts": (1, 9)})
    assert loaded.outputs[2].shape == (1, 9)
    assert loaded.outputs[0].device_layout == elkhorn.inspect(tally()).outputs[0].device_layout
    assert [entry.kind for entry in loaded.plan] == [e.kind for e in elkhorn.inspect(tally()).plan]


@pytest.mark.parametrize("batch", [1, 3])
def test_the_chip_is_never_given_a_tensor_of_another_size(sim, batch):
    model = Model()
    flat = model.input((1, 32), "uint8", scale=0.5, name="flat", signature=[1, -1])
    x = model.tensor(SHAPE, "uint8", scale=0.5, name="x", signature=[1, -1, 4, 2])
    model.operator("RESHAPE", [flat, model.constant([1, -1, 4, 2])], [x])
    loaded = sim.load(model.build([transpose_on_chip(model, x, batch=batch)]), twin=TWIN)
    for size in (8, 64):
        with pytest.raises(elkhorn.Error, match="'x'"):
            loaded.run(np.zeros((1, size), np.uint8))
    rows = np.tile(IMAGE.reshape(1, 32), (4, 1))
    assert np.array_equal(loaded.run(rows)[0], np.tile(TRANSPOSED, (4, 1, 1, 1)))


def count_in_parallel_sequences(device, tmp_path, env):
    """A server gives each sequence an instance. Returns the images that they computed."""
    (tmp_path / "tally_edgetpu.tflite").write_bytes(tally())
    (tmp_path / "tally.tflite").write_bytes(TWIN)

    def count(width):
        inputs = {"picture": IMAGE, "amounts": ones(width)}
        for step in range(1, 21):
            flags = {"sequence_start": step == 1, "sequence_end": step == 20}
            request = infer_request("m", inputs, sequence_id=width, **flags)
            y, total, _ = outputs_of(connection.submit(request).result())
            assert total.item() == step * width
        return y

    model = f"m={tmp_path}/tally_edgetpu.tflite"
    with (
        Server("--model", model, device=device, env=env) as server,
        Connection(server.address) as connection,
        ThreadPoolExecutor(4) as threads,
    ):
        images = list(threads.map(count, [1, 2, 3, 4]))
        assert connection.call("GetStatistics").parameter_uploads == 1
    return images


def test_instances_keep_their_own_state_and_upload_the_parameters_once(tmp_path):
    images = count_in_parallel_sequences("sim", tmp_path, {"ELKHORN_TWINS": str(tmp_path)})
    assert all(np.array_equal(image, TRANSPOSED) for image in images)


def test_instances_do_so_on_the_scripted_stick(stick, stick_scripts, tmp_path):
    count_in_parallel_sequences("usb", tmp_path, stick.environment(stick_scripts))
    assert stick.trace("error") + stick.trace("hazard") == []


def test_instances_do_so_on_the_scripted_module(module, tmp_path):
    count_in_parallel_sequences("pci", tmp_path, module.environment(script(scripted_pcie)))
    assert module.trace("error") == []
