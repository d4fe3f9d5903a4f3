"""One frame through the network."""

from rtmask.dsp.bands import band_mean
from rtmask.dsp.frame import BANDS, CORE_BINS, PADDED_BANDS
from rtmask.estimators.net.bands import NET_BANDS, to_bins
from rtmask.estimators.net.dense import dense, layer_record
from rtmask.estimators.net.features import FEATURE_MEMORY, update_features
from rtmask.estimators.net.shape import CORE_LAYERS, LAYERS, UNITS, WIDTH
from rtmask.estimators.net.stages import join, lstm, lstm_memory, rectify
from rtmask.estimators.net.upper import UPPER_MEMORY, decide_upper_band
from rtmask.kernels.functions import log, sigmoid
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Record, floats_at, layout, skip
from rtmask.kernels.simd import lanes

DOWN_1, DOWN_2, DOWN_3, SQUEEZE, LSTM, _, *_UPWARDS = CORE_LAYERS.values()
EXPAND, UP_3, LOCAL_LSTM, UP_2, MIX, LOCAL_GAIN, GLOBAL_GAIN, MASK = _UPWARDS

CORE_WEIGHTS = layout(**{name: layer_record(layer) for name, layer in CORE_LAYERS.items()})
WEIGHTS = layout(**{name: layer_record(layer) for name, layer in LAYERS.items()})
MEMORY = layout(
    inputs=FEATURE_MEMORY,
    lstm_1=lstm_memory(LSTM),
    lstm_2=lstm_memory(LSTM),
    local_lstm=lstm_memory(LOCAL_LSTM),
    down_1=("f4", (DOWN_1.positions + 2) * WIDTH),  # With a position of zeros on either side.
    down_2=("f4", DOWN_2.positions * WIDTH),
    down_3=("f4", DOWN_3.positions * WIDTH),
    context=("f4", UNITS + PADDED_BANDS),
    up=("f4", DOWN_1.positions * WIDTH),
    gates=("f4", LOCAL_LSTM.positions * LOCAL_LSTM.outputs),
    band_gain=("f4", NET_BANDS),
    rounded=("i2", (DOWN_1.positions + 2) * WIDTH),
    upper=UPPER_MEMORY,
)


@kernel
def _add_lstm(weights: Record, state: Record, memory: Record) -> None:
    lstm(weights, LSTM, floats_at(memory.context), state, memory)
    for i in lanes(UNITS):
        memory.context[i] += state.joined[i + UNITS]


def estimate_net(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    update_features(plan, frame, memory.inputs)
    decide_core(plan, frame, memory, weights)
    if plan.bins > CORE_BINS:
        decide_upper_band(plan, frame, memory, memory.upper, weights)


def estimate_core(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    update_features(plan, frame, memory.inputs)
    decide_core(plan, frame, memory, weights)


@inline
def decide_core(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    """From `memory.inputs.features` to the gain below 8 kHz, and the probabilities."""
    down_1, down_2, down_3 = skip(memory.down_1, WIDTH), floats_at(memory.down_2), floats_at(memory.down_3)
    context, up, rounded = floats_at(memory.context), floats_at(memory.up), memory.rounded

    dense(weights.down_1, DOWN_1, memory.inputs.features, down_1, rounded)
    rectify(down_1, DOWN_1)
    dense(weights.down_2, DOWN_2, memory.down_1, down_2, rounded)
    rectify(down_2, DOWN_2)
    dense(weights.down_3, DOWN_3, down_2, down_3, rounded)
    rectify(down_3, DOWN_3)

    dense(weights.squeeze, SQUEEZE, down_3, context, rounded)
    _add_lstm(weights.lstm_1, memory.lstm_1, memory)
    _add_lstm(weights.lstm_2, memory.lstm_2, memory)

    # `dense` rounds its input into work space first, so its output may take the input's place.
    dense(weights.expand, EXPAND, context, up, rounded)
    join(up, down_3, EXPAND)
    dense(weights.up_3, UP_3, up, up, rounded)
    join(up, down_2, UP_3)
    lstm(weights.local_lstm, LOCAL_LSTM, up, memory.local_lstm, memory)
    dense(weights.up_2, UP_2, memory.local_lstm.joined, up, rounded)
    join(up, down_1, UP_2)
    dense(weights.mix, MIX, up, up, rounded)
    rectify(up, MIX)

    dense(weights.local_gain, LOCAL_GAIN, up, up, rounded)
    dense(weights.global_gain, GLOBAL_GAIN, context, memory.band_gain, rounded)
    for b in lanes(NET_BANDS):
        memory.band_gain[b] = sigmoid(memory.band_gain[b] + up[b])
    to_bins(floats_at(memory.band_gain), floats_at(frame.gain))
    _decide_bands(plan, frame, memory, weights)


@kernel
def _decide_bands(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    """The 25 bands' probabilities and the voice's, from the LSTMs and from the gain that each band got."""
    evidence = skip(memory.context, UNITS)
    band_mean(plan.bands, floats_at(frame.gain), floats_at(frame.power), evidence)
    for c in range(BANDS, PADDED_BANDS):
        evidence[c] = 0.5
    for c in lanes(BANDS):
        evidence[c] = log((evidence[c] + 0.01) / (1.01 - evidence[c]))
    dense(weights.mask, MASK, memory.context, memory.up, memory.rounded)
    for c in lanes(BANDS + 1):
        frame.band_probability[c] = sigmoid(memory.up[c])
    frame.voice_probability = frame.band_probability[BANDS]
