"""The band from 8 to 24 kHz: a small network of its own, which is told what the core has found.

It thinks in bands of 16 bins. For each it gives four factors, and a bin's log odds are their sum over 1, the
bin's place in the band, and how far its power and its noise stand out from the band's. So a whine or a chirp
can go while the speech beside it stays.
"""

import numpy as np

from rtmask.dsp.frame import BINS, CORE_BINS, POWER_FLOOR
from rtmask.estimators.net.dense import dense
from rtmask.estimators.net.features import LOG_SCALE
from rtmask.estimators.net.shape import (
    BORROWED_BANDS,
    FACTORS,
    UPPER_BANDS,
    UPPER_FEATURES,
    UPPER_LAYERS,
    UPPER_WIDTH,
)
from rtmask.estimators.net.stages import join, lstm, lstm_memory, rectify
from rtmask.kernels.functions import copy, log, sigmoid
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Record, floats_at, layout, skip
from rtmask.kernels.simd import LANES, at, full, lanes, minimum, total

DOWN, SQUEEZE, EXPAND, LSTM, GAIN = UPPER_LAYERS.values()
HEARD_BANDS = BORROWED_BANDS + UPPER_BANDS
FIRST_BIN = CORE_BINS - BORROWED_BANDS * LANES
RELATIVE_FLOOR = 1e-9
CENTRE = 2.5  # Brings the usual levels near zero.
DETAIL_SCALE = 0.5
PLACES = np.linspace(-1, 1, LANES, dtype=np.float32)
_ROW = 3 * LANES  # The bands, in whole vectors.

UPPER_FEATURE_MEMORY = layout(
    means=("f4", (4, _ROW)),  # Of the power, its log, the noise and its log.
    earlier_log_power=("f4", (2, _ROW)),
    by_kind=("f4", (UPPER_FEATURES, _ROW)),
    features=("f4", (HEARD_BANDS, UPPER_FEATURES)),
    details=("f4", (2, BINS)),  # Each bin's log power and log noise, over the band's mean.
)
UPPER_MEMORY = layout(
    inputs=UPPER_FEATURE_MEMORY,
    down=("f4", SQUEEZE.inputs),  # Then the core's context.
    up=("f4", EXPAND.outputs),
    lstm=lstm_memory(LSTM),
)


@kernel
def update_upper_features(plan: Record, frame: Record, level: float, memory: Record) -> None:
    """Level, peakiness of power and noise, two SNRs, change over 1 and 2 frames, and the window.

    Bands above the Nyquist frequency read as silent, as they do after a low-pass.
    """
    scale = full(1 / (level**2 + POWER_FLOOR))
    for band in range(HEARD_BANDS):
        first = FIRST_BIN + band * LANES
        for kind, given in enumerate((frame.power[at(first)], frame.noise_power[at(first)])):
            power = (minimum(given * scale, 1e5) if first < plan.bins else full(0)) + RELATIVE_FLOOR
            log_power = log(power)
            mean_log = total(log_power) / LANES
            memory.means[2 * kind, band], memory.means[2 * kind + 1, band] = total(power) / LANES, mean_log
            memory.details[at(kind * BINS + first)] = DETAIL_SCALE * (log_power - mean_log)
    for b in lanes(HEARD_BANDS):
        log_power, typical_power = LOG_SCALE * log(memory.means[b]), LOG_SCALE * memory.means[b + _ROW]
        log_noise, typical_noise = (
            LOG_SCALE * log(memory.means[b + 2 * _ROW]),
            LOG_SCALE * memory.means[b + 3 * _ROW],
        )
        memory.by_kind[b] = typical_power + CENTRE
        memory.by_kind[b + _ROW] = 4 * (log_power - typical_power)
        memory.by_kind[b + 2 * _ROW] = 4 * (log_noise - typical_noise)
        memory.by_kind[b + 3 * _ROW] = 2 * (typical_power - typical_noise)
        memory.by_kind[b + 4 * _ROW] = 2 * (log_power - log_noise)
        memory.by_kind[b + 5 * _ROW] = 2 * (typical_power + CENTRE - memory.earlier_log_power[b])
        memory.by_kind[b + 6 * _ROW] = 2 * (typical_power + CENTRE - memory.earlier_log_power[b + _ROW])
        memory.by_kind[b + 7 * _ROW] = full(1 - 1 / plan.hops_per_step)
        memory.earlier_log_power[b + _ROW] = memory.earlier_log_power[b]
        memory.earlier_log_power[b] = typical_power + CENTRE
    for band in range(HEARD_BANDS):
        for kind in range(UPPER_FEATURES):
            memory.features[band, kind] = memory.by_kind[kind, band]


@inline
def decide_upper_band(plan: Record, frame: Record, core: Record, memory: Record, weights: Record) -> None:
    """Fill `frame.gain` above the core bins. `core` lends its context and its work space."""
    down, up, rounded = floats_at(memory.down), floats_at(memory.up), core.rounded
    update_upper_features(plan, frame, core.inputs.level, memory.inputs)
    dense(weights.upper_down, DOWN, memory.inputs.features, down, rounded)
    rectify(down, DOWN)
    own = DOWN.positions * UPPER_WIDTH
    copy(floats_at(core.context), skip(down, own), SQUEEZE.inputs - own)
    dense(weights.upper_squeeze, SQUEEZE, down, up, rounded)
    rectify(up, SQUEEZE)
    dense(weights.upper_expand, EXPAND, up, up, rounded)
    join(up, down, EXPAND)
    lstm(weights.upper_lstm, LSTM, up, memory.lstm, core)
    dense(weights.upper_gain, GAIN, memory.lstm.joined, up, rounded)

    details = memory.inputs.details
    for first in range(CORE_BINS, plan.bins, LANES):
        factors = skip(up, (first - CORE_BINS) // LANES * FACTORS)
        frame.gain[at(first)] = sigmoid(
            factors[0]
            + factors[1] * PLACES[at(0)]
            + factors[2] * details[at(first)]
            + factors[3] * details[at(BINS + first)]
        )
    frame.gain_bins = plan.bins
