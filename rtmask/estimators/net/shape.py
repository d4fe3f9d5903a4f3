"""The network's layers, for the kernels that run it and the torch model that trains it.

It is U-shaped: three convolutions step down along frequency, two LSTMs run along time, and three steps
lead back up, each joined by the matching step down. On the way up, one small LSTM runs along time in each of
16 stretches of frequency. That is the core, which ends at 8 kHz. The upper band has a small U of its own.
"""

from typing import NamedTuple

from rtmask.dsp.frame import PADDED_BANDS
from rtmask.estimators.net.bands import NET_BANDS
from rtmask.estimators.net.features import FEATURES

WIDTH = 48  # Channels at each position along frequency.
UNITS = 192  # Of the LSTMs that see the whole spectrum.

UPPER_BANDS = 32  # Of 500 Hz, from 8 kHz on. Four share a position.
BORROWED_BANDS = 4  # It also hears these, from 6 kHz on.
UPPER_FEATURES = 8
UPPER_WIDTH = 32
FACTORS = 4
_UPPER_INPUTS = 8 * UPPER_WIDTH + UNITS + PADDED_BANDS


class Layer(NamedTuple):
    """One matrix, applied at `positions` places that lie `stride` inputs apart. Each has its own bias.

    The kernel takes one position or a multiple of 4, inputs in multiples of 8, and outputs of 16.
    """

    positions: int
    inputs: int
    stride: int
    outputs: int


CORE_LAYERS = {
    "down_1": Layer(32, 8 * FEATURES, 4 * FEATURES, WIDTH),
    "down_2": Layer(16, 4 * WIDTH, 2 * WIDTH, WIDTH),
    "down_3": Layer(8, 2 * WIDTH, 2 * WIDTH, WIDTH),
    "squeeze": Layer(1, 8 * WIDTH, 8 * WIDTH, UNITS),
    "lstm_1": Layer(1, 2 * UNITS, 2 * UNITS, 4 * UNITS),
    "lstm_2": Layer(1, 2 * UNITS, 2 * UNITS, 4 * UNITS),
    "expand": Layer(1, UNITS, UNITS, 8 * WIDTH),
    "up_3": Layer(8, WIDTH, WIDTH, 2 * WIDTH),
    "local_lstm": Layer(16, 2 * WIDTH, 2 * WIDTH, 4 * WIDTH),
    "up_2": Layer(16, 2 * WIDTH, 2 * WIDTH, 2 * WIDTH),  # Reads that LSTM's input and its output.
    "mix": Layer(32, WIDTH, WIDTH, WIDTH),
    "local_gain": Layer(8, 4 * WIDTH, 4 * WIDTH, NET_BANDS // 8),
    "global_gain": Layer(1, UNITS, UNITS, NET_BANDS),  # Lets the LSTMs draw a comb of harmonics directly.
    "mask": Layer(1, UNITS + PADDED_BANDS, UNITS + PADDED_BANDS, PADDED_BANDS),  # 25 bands, then the voice.
}
UPPER_LAYERS = {
    "upper_down": Layer(8, 8 * UPPER_FEATURES, 4 * UPPER_FEATURES, UPPER_WIDTH),
    "upper_squeeze": Layer(1, _UPPER_INPUTS, _UPPER_INPUTS, 2 * UPPER_WIDTH),
    "upper_expand": Layer(1, 2 * UPPER_WIDTH, 2 * UPPER_WIDTH, 8 * UPPER_WIDTH),
    "upper_lstm": Layer(8, 2 * UPPER_WIDTH, 2 * UPPER_WIDTH, 4 * UPPER_WIDTH),
    "upper_gain": Layer(8, 2 * UPPER_WIDTH, 2 * UPPER_WIDTH, 4 * FACTORS),
}
LAYERS = CORE_LAYERS | UPPER_LAYERS
LSTMS = {name: layer for name, layer in LAYERS.items() if "lstm" in name}
