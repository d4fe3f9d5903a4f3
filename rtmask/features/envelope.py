"""A channel's two envelopes: the one that beats at the pitch, and the one for AMS features."""

import numpy as np

from rtmask.features.gammatone import OFFSET, in_groups
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, floats_at, skip
from rtmask.kernels.simd import LANES, at, full, lanes, maximum

SECTION_FLOATS = 6 * LANES  # b0, b1, b2, 1, a1, a2, as in scipy.
SECTION_STATE_FLOATS = 4 * LANES

# scipy.signal.butter(2, (50, 450), "bandpass", fs=16000, output="sos"). Importing scipy would slow the start.
PITCH_BAND = np.array(
    [
        [0.005542717210280681, 0.011085434420561362, 0.005542717210280681, 1, -1.79831972242, 0.82200940594],
        [1, -2, 1, 1, -1.97374492704, 0.97420131798],
    ]
)
_PITCH_SECTIONS = in_groups(PITCH_BAND.reshape(1, -1)).ravel()
ENVELOPE_STATE_FLOATS = 2 * SECTION_STATE_FLOATS

DECIMATION = 4
DECIMATOR_TAPS = 31
_WINDOWED_SINC = np.sinc((np.arange(DECIMATOR_TAPS) - DECIMATOR_TAPS // 2) / DECIMATION) * np.hamming(
    DECIMATOR_TAPS
)
_DECIMATOR = (_WINDOWED_SINC / _WINDOWED_SINC.sum()).astype(np.float32)


@kernel
def filter_sections(sections: Floats, count: int, state: Floats, rows: Floats, samples: int) -> None:
    """In place, a cascade of `count` second-order sections in direct form I."""
    for section in range(count):
        design, past = skip(sections, section * SECTION_FLOATS), skip(state, section * SECTION_STATE_FLOATS)
        b0, b1, b2 = design[at(0)], design[at(LANES)], design[at(2 * LANES)]
        a1, a2 = design[at(4 * LANES)], design[at(5 * LANES)]
        x1, x2, y1, y2 = past[at(0)], past[at(LANES)], past[at(2 * LANES)], past[at(3 * LANES)]
        for n in lanes(samples * LANES):
            x = rows[n]
            y = b0 * x + b1 * x1 + b2 * x2 + OFFSET - a2 * y2 - a1 * y1
            rows[n], x1, x2, y1, y2 = y, x, x1, y, y1
        past[at(0)], past[at(LANES)], past[at(2 * LANES)], past[at(3 * LANES)] = x1, x2, y1, y2


@kernel
def pitch_envelope(responses: Floats, state: Floats, envelopes: Floats, samples: int) -> None:
    """Half-wave rectify, and keep 50 to 450 Hz."""
    for n in lanes(samples * LANES):
        envelopes[n] = maximum(responses[n], 0)
    filter_sections(floats_at(_PITCH_SECTIONS), len(PITCH_BAND), state, envelopes, samples)


@kernel
def decimate_magnitudes(responses: Floats, envelopes: Floats, count: int, width: int) -> None:
    """|responses| at 4 kHz, into rows `width` apart. Sample j reads the 31 rows from row 4 j on."""
    for j in range(count):
        mean = full(0)
        for tap in range(DECIMATOR_TAPS):
            mean += _DECIMATOR[tap] * abs(responses[at((DECIMATION * j + tap) * LANES)])
        envelopes[at(j * width)] = mean
