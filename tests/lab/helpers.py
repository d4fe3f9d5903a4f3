"""Reference formulas, and a way to run commands, for the tests of the research tools."""

import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from rtmask.cli import main
from tests.signals import RATE


def mel_filters(frequencies_hz):
    """25 triangles, (frequencies, bands), from the textbook formula."""
    mels = np.linspace(*(2595 * np.log10(1 + hz / 700) for hz in (80, 8000)), 27)
    return triangle_filters(700 * (10 ** (mels / 2595) - 1), frequencies_hz)


def triangle_filters(edges, points):
    rising = (points[:, None] - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - points[:, None]) / (edges[2:] - edges[1:-1])
    return np.maximum(np.minimum(rising, falling), 0)


def dft(samples, window, size, hop, points):
    """Along the first axis, with a periodic window. The bins come last."""
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), size, axis=0)[::hop]
    return np.fft.rfft(frames * signal.get_window(window, size), points)


def write(path, samples, rate=RATE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, "FLOAT" if str(path).endswith(".wav") else None)


def run(*arguments):
    """Run a command in this process. Returns its error message, or None."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ending:
        patch.setattr(sys, "argv", ["rtmask", *map(str, arguments)])
        main()
    return ending.value.code or None
