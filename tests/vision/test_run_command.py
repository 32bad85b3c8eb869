"""`elkhorn run`."""

import subprocess
import sys

from support.data import shared_file

BIRDS = "models/mobilenet_v2_1.0_224_inat_bird_quant.tflite"


def test_the_parrot_is_a_scarlet_macaw():
    model, image = shared_file(BIRDS), shared_file("images/parrot.jpg")
    labels = shared_file("labels/inat_bird_labels.txt")
    command = [sys.executable, "-m", "elkhorn", "run", model, image, "--labels", labels]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Ara macao" in done.stdout.splitlines()[1]
