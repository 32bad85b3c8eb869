"""Packages that no sample file is like: batches, slices, rare types, and bare or damaged ones."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import elkhorn
from elkhorn._call import Call, Flags
from support import dwn1_writer as dwn1
from support.data import ROOT
from support.dwn1_writer import Buffer, Data, Executable, Layer, compile_twin, package, tiled
from support.edgetpu import compiled, noise, plain, same, transposer
from support.tflite_writer import Model

X, Y = Layer("x", z=8), Layer("y", z=8)


def kinds(request):
    request.result()
    return [event.kind for event in request.timing.events]


def raw_and_dense(loaded):
    """The first output as the chip sends it and as the caller gets it. Needs pattern outputs."""
    binding = loaded.bind(raw=True)
    binding.upload()
    binding.execute()
    return binding.download()[0].copy(), loaded.run(noise(loaded))[0]


def around(executables, inputs, outputs):
    """A compiled model. Each tensor is the arguments of Model.tensor."""
    model = Model()
    operands = [model.input(*tensor) for tensor in inputs]
    results = [model.tensor(*tensor) for tensor in outputs]
    dwn1.add_operator(model, operands, results, package(executables))
    return model.build(results)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "float32"])
@pytest.mark.parametrize(("items", "runs"), [(1, 1), (4, 1), (5, 2), (11, 3)])
def test_a_native_batch_is_padded_and_the_padding_dropped(sim, dtype, items, runs):
    twin = transposer((1, 3, 5, 3), dtype)
    loaded = sim.load(compile_twin(twin, batch=4), twin=twin)
    [x] = noise(loaded, batch=items)
    request = loaded.submit(x)
    assert loaded.native_batch == 4
    assert same(request.result(), [x.transpose(0, 2, 1, 3)])
    assert kinds(request) == ["parameter_upload"] + ["inference"] * runs


def test_a_tensor_may_hold_several_items_of_its_layer(sim):
    model = Model()
    x = model.input((5, 2, 3, 3), "int8", scale=0.5, name="x")
    y = model.tensor((5, 3, 2, 3), "int8", scale=0.5, name="y")
    executable = Executable([Layer("x", 2, 3, 3, "int8")], [tiled("y", 3, 2, 3, "int8")], batch=2)
    dwn1.add_operator(model, [x], [y], package([executable]))
    loaded = sim.load(model.build([y]), twin=transposer((5, 2, 3, 3), "int8"))
    request = loaded.submit(noise(loaded))
    assert same(request.result(), [noise(loaded)[0].transpose(0, 2, 1, 3)])
    assert kinds(request) == ["inference"] * 3


def test_host_steps_run_between_two_accelerator_steps(sim):
    def chain(add_negation):
        model = Model()
        tensors = [model.tensor((1, 8), "float32", name=name) for name in "abcd"]
        model.inputs = tensors[:1]
        add_negation(model, tensors[0], tensors[1])
        model.operator("ADD", [tensors[1], model.constant([1.0])], [tensors[2]])
        add_negation(model, tensors[2], tensors[3])
        return model.build(tensors[3:])

    step = Executable([replace(X, dtype="float32")], [replace(Y, dtype="float32")], batch=2)
    loaded = sim.load(
        chain(lambda model, x, y: dwn1.add_operator(model, [x], [y], package([step]))),
        twin=chain(lambda model, x, y: model.operator("NEG", [x], [y])),
    )
    [x] = noise(loaded, batch=3)
    assert same(loaded.run(x), [x - 1])
    steps = [step.kind for step, _ in loaded.profile(x[:1])]
    assert steps == ["accelerator", "host", "accelerator"]


def test_inputs_may_follow_the_first_output_and_scratch_comes_back(sim):
    twin = transposer((1, 2, 4, 4), "uint8")
    x, y, scratch = Buffer("input", "x"), Buffer("output", "y"), Buffer("scratch")
    hints = [0, Data(x, 16), Data(scratch, 2048, 8, to_host=True), Data(y, 16), "fence"]
    hints += [Data(x, 24, 8), Data(scratch, 4096), Data(y, 16, 16), "interrupt"]
    executable = Executable([Layer("x", 2, 4, 4)], [tiled("y", 4, 2, 4)], scratch=4096, hints=hints)
    loaded = sim.load(package([executable]), twin=twin)
    assert same(loaded.run(noise(loaded)), [noise(loaded)[0].transpose(0, 2, 1, 3)])


@pytest.mark.parametrize("hints", [[0], [0, Data(Buffer("input", "x"), 16)]])
def test_incomplete_hints_are_completed_by_the_chip(sim, hints):
    twin = transposer((1, 3, 5, 3), "int8")
    loaded = sim.load(compile_twin(twin, batch=2, complete=False, hints=hints), twin=twin)
    [x] = noise(loaded, batch=3)
    assert same(loaded.run(x), [x.transpose(0, 2, 1, 3)])


def test_tiles_of_wide_elements_are_laid_out_and_their_signs_restored(sim):
    layer = tiled("y", 5, 3, 2, "int16")
    loaded = sim.load(package([Executable([X], [layer])]), pattern_outputs=True)
    raw, dense = raw_and_dense(loaded)
    t = [np.array(table) for table in layer.tiles]
    y, x, z = np.indices((5, 3, 2))
    places = t[2][t[0][y] + t[1][x]] + t[4][y] * t[5][x] + t[3][x] + z
    assert np.array_equal(dense[0], (raw.view(np.uint16)[places] ^ 0x8000).view(np.int16))
    info = loaded.outputs[0]
    assert (info.device_layout, info.device_shape, info.padded_nbytes) == ("tiled", (5, 3, 2), 192)


def test_slices_are_put_together(sim):
    slices = [
        (64, [(0, 0), (0, 1), (0, 3), (0, 2)], [40, 20, 4, 1]),
        (0, [(0, 0), (2, 2), (0, 1), (0, 2)], [12, 12, 6, 2]),
        (160, [(0, 0), (2, 2), (2, 3), (0, 2)], [6, 6, 3, 1]),
    ]
    layer = Layer("y", 3, 4, 3, "uint16", padded=176, shape=(1, 3, 4, 3), slices=slices)
    loaded = sim.load(package([Executable([X], [layer])]), pattern_outputs=True)
    raw, dense = raw_and_dense(loaded)
    for offset, box, strides in slices:
        part = dense[tuple(slice(first, last + 1) for first, last in box)]
        stored = np.ndarray(part.shape, np.int16, raw, offset, [2 * s for s in strides])
        assert np.array_equal(part, stored)
    assert loaded.outputs[0].device_layout == "sliced"


def test_each_execution_is_padded_on_its_own(sim):
    layer = Layer("y", z=5, dtype="int8", executions=3)
    raw, dense = raw_and_dense(sim.load(package([Executable([X], [layer])]), pattern_outputs=True))
    assert np.array_equal(dense.reshape(3, 5), (raw.reshape(3, 8)[:, :5] ^ 0x80).view(np.int8))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_an_old_classifier_is_narrowed_to_uint8(sim, dtype):
    executable = Executable([X], [Layer("y", z=512, dtype=dtype)])
    model = around([executable], [((1, 8), "uint8")], [((1, 512), "uint8", 0.25, 3)])
    raw, dense = raw_and_dense(sim.load(model, pattern_outputs=True))
    with np.errstate(all="ignore"):
        wide = raw.view(np.int16) if dtype == "uint16" else raw.view(np.float32) * 4 + 3
    assert np.array_equal(dense[0], np.nan_to_num(wide).clip(0, 255).astype(np.uint8))


def test_raw_inputs_are_padded_and_signed_as_the_chip_takes_them(sim):
    twin = transposer((1, 1, 1, 5), "int8")
    binding = sim.load(compile_twin(twin), twin=twin).bind(raw=True)
    binding.inputs[0][:] = [0, 1, 128, 254, 255, 9, 9, 9]
    binding.upload()
    binding.execute()
    assert list(binding.download()[0][:5]) == [0, 1, 128, 254, 255]


def test_prefill_shows_through_where_the_chip_wrote_nothing(sim):
    hints = [0, Data(Buffer("input", "x"), 8), Data(Buffer("output", "y"), 8), "interrupt"]
    executable = Executable([X], [Layer("y", z=16)], hints=hints)
    loaded = sim.load(package([executable]), pattern_outputs=True)
    call = Call(loaded.info, flags=Flags.GUARD, prefill=0xAB)
    [y] = loaded._submit(call, noise(loaded)).result()
    assert list(y.ravel() == 0xAB) == [False] * 8 + [True] * 8


def bare(name):
    data = compiled(name).read_bytes()
    return data[data.index(b"DWN1") - 4 :]


@pytest.mark.parametrize("name", ["split_concat", "keras_lstm_mnist_ptq"])
def test_a_bare_package_runs_like_the_file_that_it_came_from(sim, name):
    loaded, reference = sim.load(bare(name), twin=plain(name)), elkhorn.load(plain(name), "cpu")
    assert loaded.stateful == reference.stateful
    for seed in range(3):
        inputs = dict(zip(reference.inputs.names, noise(reference, seed), strict=True))
        got = loaded.run({t.name: inputs[t.name].reshape(t.shape) for t in loaded.inputs})
        wanted = reference.run(inputs)
        assert same([got[name].ravel() for name in wanted.names], [a.ravel() for a in wanted])


def test_a_bare_package_has_the_quantization_of_its_tensors():
    name = "yolov8n_full_integer_quant"
    got, wanted = elkhorn.inspect(bare(name)).inputs[0], elkhorn.inspect(plain(name)).inputs[0]
    assert (got.scale, got.zero_point, got.dtype) == (wanted.scale, wanted.zero_point, "int8")


def test_the_plan_lists_the_chunks_and_transfers_of_the_recorded_script():
    name = "yolov8n_full_integer_quant"
    script = (compiled(name).parents[1] / f"usb/cases/scripts/{name}.script").read_text()
    rows = [line.split() for line in script.splitlines()]
    sizes = [
        int(r[1]) for r in rows if r and r[0] in ["instructions", "input", "parameters", "output"]
    ]
    info = elkhorn.inspect(compiled(name))
    assert info.plan[0].kind == "accelerator" and info.plan[-1].kind == "host"
    assert [e.nbytes for e in info.plan if e.kind == "transfer" and e.nbytes] == sizes
    assert [e.nbytes for e in info.plan if e.kind == "instructions"] == [9008, 262176, 233920]
    assert (info.cached_parameter_bytes, info.streamed_parameter_bytes) == (3492544, 0)


def test_the_schema_reads_a_real_package(tmp_path):
    (tmp_path / "real.bin").write_bytes(bare("split_concat"))
    flatc = ["flatc", "--json", "--strict-json", "--allow-non-utf8", "--raw-binary", "-o", tmp_path]
    schema = [ROOT / "schema/dwn1.fbs", "--root-type"]
    subprocess.run([*flatc, *schema, "Package", "--", tmp_path / "real.bin"], check=True)
    assert '"min_runtime_version": 1' in (tmp_path / "real.json").read_text()

    (tmp_path / "one.bin").write_bytes(
        dwn1.executable_bytes(Executable([X], [tiled("y", 2, 2, 1)]))
    )
    subprocess.run([*flatc, *schema, "Executable", "--", tmp_path / "one.bin"], check=True)
    executable = json.loads((tmp_path / "one.json").read_text())
    assert executable["outputs"][0]["side"]["tiles"]["tile_start"] == [0, 4, 8, 12]
    assert executable["hints"]["list"][1]["action"]["buffer"]["layer"] == "x"


def one(**fields):
    return [Executable(**{"inputs": [X], "outputs": [Y]} | fields)]


def with_table(number, values):
    layer = tiled("y", 2, 2, 1)
    layer.tiles[number] = values
    return one(outputs=[layer])


def sliced(*slices):
    return one(outputs=[Layer("y", z=8, shape=(8,), slices=list(slices))])


BAD_PACKAGES = {
    "no executable": [],
    "two executables have the type": one() + one(),
    "one must cache": one() + one(role=dwn1.EXECUTION),
    "has no token": dwn1.with_caching(one()[0], token=0),
    "unknown type 7": one(role=7),
    "batch size is 0": one(batch=0),
    "-1 bytes of scratch": one(scratch=-1),
    "no instructions": one(chunks=[]),
    "chunk is empty": one(chunks=[(b"", [])]),
    "bit 33 lies outside": one(chunks=[(bytes(8), [(33, Buffer("input", "x"), 0)])]),
    "'q', which does not exist": one(chunks=[(bytes(8), [(0, Buffer("input", "q"), 0)])]),
    "item 1 of a batch of 1": one(hints=[Data(Buffer("input", "x", 1), 8)]),
    "chunk 1 of 1": one(hints=[1]),
    "8 bytes at offset 1 of output": one(hints=[Data(Buffer("output", "y"), 8, 1)]),
    "8 bytes at offset -8": one(hints=[Data(Buffer("input", "x"), 8, -8)]),
    "of parameters that has 0": one(hints=[Data(Buffer("parameters"), 8)]),
    "cannot hold 1 by 1 by 8": one(outputs=[replace(Y, padded=7)]),
    "has 0 executions": one(outputs=[replace(Y, executions=0)]),
    "tile tables too short": with_table(3, [0]),
    "no valid place": with_table(0, [0, 3]),
    "at offset 16 of 16": with_table(2, [0, 4, 8, 16]),
    "slices that overlap": sliced((0, [(0, 4)], [1]), (0, [(4, 7)], [1])),
    "leave a gap": sliced((0, [(0, 6)], [1])),
    "outside its shape": sliced((0, [(0, 8)], [1])),
    "at offset 8 of 8": sliced((0, [(0, 7)], [2])),
}


@pytest.mark.parametrize("complaint", BAD_PACKAGES)
def test_a_bad_package_is_refused_with_the_reason(complaint):
    with pytest.raises(elkhorn.InvalidModelError, match=complaint):
        elkhorn.inspect(package(BAD_PACKAGES[complaint]))


@pytest.mark.parametrize(
    ("complaint", "data"),
    [
        ("runtime version 15", package(one(), version=15)),
        ("several chips", package(one(), chip_id=-1)),
        ("bfloat16", package(one(outputs=[replace(Y, type_code=3)]))),
        ("send 0 of its 1 instruction chunks", package(one(hints=[]))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_driver_cannot_run_is_unsupported(sim, complaint, data):
    with pytest.raises(elkhorn.UnsupportedError, match=complaint):
        sim.load(data, pattern_outputs=True)


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ([((1, 9), "uint8")], r"is uint8 \(1, 9\), but its layer"),
        ([((1, 8), "int8")], "8 elements of uint8"),
        ([((2, 8), "uint8")], "but its layer"),
        ([((1, 8), "uint8")] * 2, "has 2 inputs and 1 outputs"),
    ],
)
def test_tensors_must_match_their_layers(inputs, complaint):
    with pytest.raises(elkhorn.InvalidModelError, match=complaint):
        elkhorn.inspect(around(one(), inputs, [((1, 8), "uint8")]))


@pytest.mark.parametrize("size", [1, 9])
def test_a_host_step_must_give_the_chip_the_size_that_the_file_states(size):
    model = Model()
    stated, y = model.tensor((1, 8), "uint8", 0.5), model.tensor((1, 8), "uint8")
    model.operator("QUANTIZE", [model.input((1, size), "float32")], [stated])
    dwn1.add_operator(model, [stated], [y], package(one()))
    with pytest.raises(elkhorn.InvalidModelError, match=rf"computed as \(1, {size}\), but"):
        elkhorn.inspect(model.build([y]))


def test_a_variable_that_the_twin_does_not_use_is_not_written_to_its_memory(sim):
    size, model, twin = 2**24, Model(), Model()
    for each in (model, twin):
        x, y = each.input((1, 8), "uint8", name="x"), each.tensor((1, 8), "uint8", name="y")
        h = each.tensor((1, size), "uint8", name="h", variable=True)
    executable = Executable([X, Layer("h", z=size)], [Y])
    dwn1.add_operator(model, [x, h], [y], package([executable]))
    twin.operator("REVERSE_V2", [x, twin.constant([1])], [y])
    loaded = sim.load(model.build([y]), twin=twin.build([y]))
    assert loaded.run(np.arange(8, dtype="uint8"))[0].tolist() == [[7, 6, 5, 4, 3, 2, 1, 0]]


def test_a_truncated_package_is_refused():
    data = package(one())
    for size in range(8, len(data) - 8, 7):
        with pytest.raises(elkhorn.InvalidModelError, match="damaged"):
            elkhorn.inspect(data[:size])


def test_of_all_three_executables_the_stand_alone_one_runs(sim):
    executables = dwn1.with_caching(one()[0]) + one(outputs=[Layer("alone", z=3)])
    loaded = sim.load(package(executables, identifier="three"), pattern_outputs=True)
    assert (loaded.outputs.names, loaded.identifier) == (("alone",), "three")
    assert kinds(loaded.submit(noise(loaded))) == ["inference"]
