"""Names the birds in a recording with birdnetlib, and lists those that live where it was made."""

import contextlib
import json
import sys

import numpy as np
from birdnetlib import RecordingBuffer
from birdnetlib.analyzer import Analyzer, tflite

with contextlib.redirect_stdout(None):
    analyzer = Analyzer()
    samples, rate = np.load(sys.argv[1]), int(sys.argv[2])
    recording = RecordingBuffer(analyzer, samples, rate, lat=42.5, lon=-76.5, week_48=16)
    recording.analyze()
    found = {
        "module": tflite.Interpreter.__module__,
        "detections": {each["common_name"]: each["confidence"] for each in recording.detections},
        "local": sorted(analyzer.custom_species_list),
        "scores": analyzer.predict(samples)[0].tolist(),
    }
json.dump(found, sys.stdout)
