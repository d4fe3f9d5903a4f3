"""Han & Wang's separator, made causal: a Gaussian-kernel SVM for each band, re-thresholding and segments.

The kernel is Nystroem's approximation on landmarks that all bands share. It reads the features' main
principal components.
"""

from rtmask.dsp.frame import BANDS, PADDED_BANDS
from rtmask.estimators.interface import Estimator
from rtmask.estimators.svm.features import FEATURES, FRONT_END, extract_features
from rtmask.estimators.svm.gaussian_kernel import kernel_sums
from rtmask.estimators.svm.segments import SEGMENTS, vote_in_segments
from rtmask.features.pitch import UNVOICED
from rtmask.kernels.functions import clip, sigmoid
from rtmask.kernels.memory import Record, floats_at, layout
from rtmask.kernels.simd import LANES, at, full, lanes, where

DIMENSIONS = 32
LANDMARKS = 384
LARGEST_DEVIATION = 4.0  # Of a standardised feature. Far from every landmark, the kernel would know nothing.

MEMORY = layout(
    front=FRONT_END,
    standard=("f4", (FEATURES, PADDED_BANDS)),
    projected=("f4", (DIMENSIONS, PADDED_BANDS)),
    values=("f4", PADDED_BANDS),
    segments=SEGMENTS,
)
WEIGHTS = layout(
    centres=("f4", (FEATURES, PADDED_BANDS)),
    scales=("f4", (FEATURES, PADDED_BANDS)),
    projection=("f4", (DIMENSIONS, FEATURES)),
    landmarks=("f4", (LANDMARKS, DIMENSIONS + 1)),
    coefficients=("f4", (LANDMARKS, PADDED_BANDS)),  # With the slope of the sigmoid that follows.
    biases=("f4", PADDED_BANDS),  # Less each band's threshold.
    similarity_threshold="f4",
)


def estimate_svm(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    front = memory.front
    extract_features(plan, frame, front)
    for i in lanes(FEATURES * PADDED_BANDS):
        deviation = (front.features[i] - weights.centres[i]) * weights.scales[i]
        memory.standard[i] = clip(deviation, -LARGEST_DEVIATION, LARGEST_DEVIATION)
    for d in range(DIMENSIONS):
        low = high = full(0)
        for i in range(FEATURES):
            low += weights.projection[d, i] * memory.standard[at(i * PADDED_BANDS)]
            high += weights.projection[d, i] * memory.standard[at(i * PADDED_BANDS + LANES)]
        memory.projected[at(d * PADDED_BANDS)], memory.projected[at(d * PADDED_BANDS + LANES)] = low, high

    landmarks, coefficients = floats_at(weights.landmarks), floats_at(weights.coefficients)
    values, presence = floats_at(memory.values), floats_at(frame.band_probability)
    kernel_sums(floats_at(memory.projected), DIMENSIONS, landmarks, LANDMARKS, coefficients, False, values)
    for c in lanes(BANDS):
        presence[c] = where(front.power[c] > 0, sigmoid(values[c] + weights.biases[c]), 0)
    # Unvoiced frames have no segments: those from onsets and offsets need the future.
    threshold = weights.similarity_threshold if front.lag != UNVOICED else 2.0
    vote_in_segments(
        memory.segments, floats_at(front.similarity), threshold, floats_at(front.power), presence
    )


ESTIMATOR = Estimator(
    "svm", estimate_svm, MEMORY, WEIGHTS, {"features": 1}, reads_waveform=True, context_weight=0.1
)
