"""Times models of the rarer number formats and operators beside LiteRT's default, on one thread."""

from cpu import (
    FIRST_RESULT,
    Bench,
    elkhorn_call,
    first_result,
    litert_call,
    load,
    print_table,
    random_inputs,
)
from shapes import ZOO, microseconds

MODELS = [
    "yolov8n_dynamic_range",
    "mobilenet_v2_embedder_dynamic_range",
    "dtln_1_dynamic_range",
    "dtln_2_int4",
    "qwen_layer_int4_blocks",
    "dtln_1_16x8",
    "face_detection_front_16x8",
    "matmul_16x8",
    "yamnet",
    "log_mel_frontend",
    "mediapipe_hair_segmentation",
    "mediapipe_selfie_segmentation",
    "attention_composite",
]


def row(bench: Bench, name: str) -> list[str]:
    path = ZOO / f"{name}.tflite"
    package = load(path)
    ours, theirs = bench.race(elkhorn_call(package), litert_call(path, random_inputs(package)))
    peaks = [f"{first_result(runtime, path)[2]:.1f}" for runtime in FIRST_RESULT]
    return [name, microseconds(ours), microseconds(theirs), f"{theirs / ours:.2f}", *peaks]


def main() -> None:
    bench = Bench([], ZOO, round_seconds=0.02, peaks={})
    print_table(
        ["Model", "elkhorn, µs", "LiteRT, µs", "Ratio", "elkhorn, MiB", "LiteRT, MiB"],
        (row(bench, name) for name in MODELS),
    )


if __name__ == "__main__":
    main()
