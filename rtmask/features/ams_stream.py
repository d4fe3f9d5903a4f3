"""AMS features, step by step, over each band's running median: May & Gerkmann's normalisation made causal."""

from rtmask.dsp.frame import PADDED_BANDS
from rtmask.features.ams import (
    ENVELOPE_WORK,
    FEATURES,
    STEP_ENVELOPES,
    WINDOW_ENVELOPES,
    band_envelopes,
    modulation_spectra,
)
from rtmask.features.median import RUNNING_MEDIAN, update_median
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, skip
from rtmask.kernels.simd import full, lanes, maximum

STEADY_FEATURE = 28.41  # Feature 0 of an envelope that is 1 throughout.
# After near silence the median is tiny, and features would lie far from all that a model has seen.
HIGHEST_OVER_MEDIAN = 10 ** (50 / 20)
_STEP_FLOATS = STEP_ENVELOPES * PADDED_BANDS

AMS_STREAM = layout(
    work=ENVELOPE_WORK,
    envelopes=("f4", (WINDOW_ENVELOPES, PADDED_BANDS)),
    running=RUNNING_MEDIAN,
    level=("f4", PADDED_BANDS),  # The newest step's mean envelope.
    median=("f4", PADDED_BANDS),
    features=("f4", (FEATURES, PADDED_BANDS)),
)


@kernel
def update_features(stream: Record, waveform: Floats) -> None:
    """Take in 256 samples at 16 kHz, and leave the newest 32 ms' features in `stream.features`.

    The finished features are divided, since a changing scale on the envelope would itself be a modulation.
    """
    window, newest = floats_at(stream.envelopes), skip(stream.envelopes, _STEP_FLOATS)
    copy(newest, window, _STEP_FLOATS)
    band_envelopes(stream.work, waveform, newest)
    modulation_spectra(window, PADDED_BANDS, floats_at(stream.features))
    for c in lanes(PADDED_BANDS):
        summed = full(0)
        for j in range(STEP_ENVELOPES):
            summed += newest[c + j * PADDED_BANDS]
        stream.level[c] = summed / STEP_ENVELOPES
    update_median(stream.running, floats_at(stream.level), floats_at(stream.median))
    for c in lanes(PADDED_BANDS):
        lowest = stream.features[c] / (STEADY_FEATURE * HIGHEST_OVER_MEDIAN) + 1e-30
        scale = 1 / maximum(stream.median[c], lowest)
        for i in range(FEATURES):
            stream.features[c + i * PADDED_BANDS] *= scale
