"""The built-in sample: a synthetic voice in synthetic noise. CREDITS.md says where the voice comes from."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rtmask.files.reading import read_audio

SPEECH_PATH = Path(__file__).with_name("speech.flac")
SNR_DB = 5
NOISE_CORNER_HZ = 300  # The noise is flat below this, and falls by 3 dB an octave above, like steady rain.


def noisy_sample() -> tuple[NDArray[np.float32], int]:
    """The sample as (samples, 1), the same on every call, and its rate."""
    speech, rate = read_audio(SPEECH_PATH)
    white = np.fft.rfft(np.random.default_rng(0).standard_normal(len(speech)))
    tilt = np.maximum(np.fft.rfftfreq(len(speech), 1 / rate), NOISE_CORNER_HZ) ** -0.5
    noise = np.fft.irfft(white * tilt, len(speech))[:, None]
    return (speech + noise * speech.std() / noise.std() * 10 ** (-SNR_DB / 20)).astype(np.float32), rate
