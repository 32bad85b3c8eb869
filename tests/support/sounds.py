"""Made-up speech and birdsong, close enough to the real thing that published models answer."""

import numpy as np

SPEECH_RATE = 16000

# Seconds, three formants in Hz, the voice's loudness, and the loudness and pitch of a hiss.
PHONES = {
    "_": (0.50, 500, 1500, 2500, 0, 0, 1000),
    ".": (0.06, 300, 1700, 2400, 0, 0, 1000),  # the closure before a stop
    "@": (0.11, 600, 1250, 2500, 0.8, 0, 1000),
    "a": (0.17, 750, 1150, 2500, 1, 0, 1000),
    "e": (0.13, 580, 1800, 2550, 1, 0, 1000),
    "i": (0.09, 330, 2200, 2850, 0.7, 0, 1000),
    "I": (0.11, 430, 1850, 2550, 0.7, 0, 1000),
    "o": (0.14, 480, 900, 2400, 0.9, 0, 1000),
    "u": (0.20, 320, 900, 2250, 0.7, 0, 1000),
    "l": (0.08, 350, 1000, 2800, 0.5, 0, 1000),
    "r": (0.08, 430, 1200, 1550, 0.7, 0, 1000),
    "m": (0.09, 250, 1000, 2200, 0.3, 0, 1000),
    "n": (0.09, 250, 1600, 2600, 0.3, 0, 1000),
    "b": (0.08, 200, 800, 2100, 0.06, 0, 1000),
    "v": (0.07, 250, 1100, 2200, 0.12, 0.03, 4000),
    "j": (0.08, 280, 1850, 2700, 0.1, 0.3, 3200),
    "h": (0.08, 550, 1800, 2550, 0, 0.1, 1800),
    "k": (0.05, 350, 1900, 2300, 0, 0.2, 2200),
    "t": (0.05, 350, 1700, 2600, 0, 0.2, 4200),
    "f": (0.10, 350, 1100, 2200, 0, 0.04, 4500),
    "s": (0.13, 350, 1500, 2600, 0, 0.3, 6000),
}
WAKE_WORDS = {
    "alexa": "@le.ks@@",
    "hey_jarvis": "hei.jarvIss",
    "hey_mycroft": "heimai.kraf.t",
    "okay_nabu": "o.keinabu",
}


def _resonance(hz, centre, width=90):
    return centre**2 / np.hypot(centre**2 - hz**2, width * hz)


def speech(phones):
    """int16 samples from a formant synthesizer, with a pause on each side."""
    rng = np.random.default_rng(0)
    seconds, *targets = np.array([PHONES[phone] for phone in f"_{phones}__"]).T
    ends = np.cumsum(seconds)
    times = np.arange(int(ends[-1] * SPEECH_RATE)) / SPEECH_RATE
    holds = np.column_stack([ends - seconds + 0.015, ends - 0.015]).ravel()
    *formants, voice, hiss, hiss_hz = (np.interp(times, holds, t.repeat(2)) for t in targets)
    pitch = np.interp(times, [ends[0], ends[-3]], [140, 95])
    phase = 2 * np.pi * np.cumsum(pitch) / SPEECH_RATE
    voiced, on = np.zeros(times.size), voice > 0
    for n in range(1, 40):
        gain = np.prod([_resonance(n * pitch[on], formant[on]) for formant in formants], 0)
        voiced[on] += gain * _resonance(n * pitch[on], 3500) / n * np.sin(n * phase[on])
    # Noise below about 1 kHz, moved up to the hiss's pitch.
    noise = np.convolve(rng.standard_normal(times.size), np.hanning(14), "same")
    noise *= np.sin(2 * np.pi * np.cumsum(hiss_hz) / SPEECH_RATE)
    sound = voice * voiced + hiss * noise + 0.003 * rng.standard_normal(times.size)
    return (sound / abs(sound).max() * 16000).astype(np.int16)


def chickadee(rate):
    """Three seconds of a black-capped chickadee's two whistles, as float32 samples."""
    times = np.arange(3 * rate) / rate
    pitch = np.interp(times, [1, 1.38, 1.5, 1.9], [4150, 3900, 3450, 3450])
    loudness = np.interp(times, [1, 1.08, 1.32, 1.38], [0, 1, 1, 0])
    loudness += np.interp(times, [1.5, 1.56, 1.66, 1.7, 1.74, 1.84, 1.9], [0, 1, 1, 0.2, 1, 1, 0])
    song = loudness * np.sin(2 * np.pi * np.cumsum(pitch) / rate)
    return (0.3 * song + 0.01 * np.random.default_rng(0).standard_normal(times.size)).astype("f4")
