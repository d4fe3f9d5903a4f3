"""From the 25-band mask to a gain per bin that sounds good.

Bands cannot resolve harmonics, so the mask is one of several cues to each bin's SNR, beside Ephraim &
Malah's (1985) decision-directed prior SNR. As in Cohen & Berdugo's (2001) gain, others say whether the
bin's neighbours and the whole frame hold speech. A piecewise linear function of the cues gives the gain's
log odds. Its constants, the gain rule, are fitted with each model.
"""

import numpy as np

from rtmask.dsp.frame import CORE_BINS, POWER_FLOOR
from rtmask.dsp.noise import START_UP_FRAMES
from rtmask.kernels.functions import clip, copy, log, sigmoid
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, maximum, total

BIN_CUES = 10
FRAME_CUES = 24
HINGES = LANES

GAIN_RULE = layout(
    bin_weights=("f4", (HINGES, BIN_CUES)),
    frame_weights=("f4", (FRAME_CUES, HINGES)),
    hinge_weights=("f4", HINGES),
    bin_bias=("f4", CORE_BINS),
    voice_frame_weights=("f4", (FRAME_CUES, HINGES)),
    voice_weights=("f4", HINGES),
    voice_offset_weights=("f4", (HINGES, HINGES)),
)
GAIN_WORK = layout(
    bin_cues=("f4", (BIN_CUES, CORE_BINS)),
    offsets=("f4", HINGES),
    voice_hinges=("f4", HINGES),
    frame_cues=("f4", FRAME_CUES),
)

# Where each cue starts in `bin_cues`.
POSTERIOR, NEARBY, SURROUNDING, PRIOR, LASTING, LOUDNESS, NOVELTY, RESTLESSNESS, MASK, FREQUENCY = range(
    0, BIN_CUES * CORE_BINS, CORE_BINS
)

DECISION_MEMORY = 0.85  # alpha of the decision-directed rule, at a 16 ms hop.
LASTING_MEMORY = 0.98  # 0.8 s
PAUSE_RATE = 0.06
LEVEL_FALL = 0.015  # The speech level, a peak in nepers of power, falls by 4 dB/s...
LEVEL_RISE = 1.5  # ...and climbs no faster than this, so that a bang is soon forgotten.
SCALE = 0.25  # Brings logarithms of power to about unit size.
_LOG_FREQUENCY = np.log((np.arange(CORE_BINS, dtype=np.float32) + 2) / 32)


@kernel
def soft_gain(
    rule: Record, work: Record, frame: Record, previous: Record, mask: Floats, hops_per_step: int
) -> None:
    """Fill `frame.gain` and `frame.voice_probability`. `mask` is the band mask, interpolated to bins."""
    _measure_snr(work, frame, previous)
    _measure_bins(work, frame, previous, mask)
    _measure_frame(work, frame, previous, hops_per_step)

    work.voice_hinges[at(0)] = maximum(_product(rule.voice_frame_weights, work.frame_cues), 0)
    frame.voice_probability = 1 / (1 + np.exp(-total(rule.voice_weights[at(0)] * work.voice_hinges[at(0)])))
    work.offsets[at(0)] = _product(rule.frame_weights, work.frame_cues) + _product(
        rule.voice_offset_weights, work.voice_hinges
    )

    for k in lanes(CORE_BINS):
        log_odds = rule.bin_bias[k]
        for j in range(HINGES):
            hinge = full(work.offsets[j])
            for i in range(BIN_CUES):
                hinge += rule.bin_weights[j, i] * work.bin_cues[k + i * CORE_BINS]
            log_odds += rule.hinge_weights[j] * maximum(hinge, 0)
        frame.gain[k] = sigmoid(log_odds)


@inline
def _product(matrix: Floats, values: Floats) -> Vector:
    summed = full(0)
    for i in range(len(values)):
        summed += values[i] * matrix[at(i * LANES)]
    return summed


@inline
def _measure_snr(work: Record, frame: Record, previous: Record) -> None:
    """The posterior SNR gamma, the prior SNR xi, and the level of the speech that they leave."""
    speech_energy = full(POWER_FLOOR)
    for k in lanes(CORE_BINS):
        gamma = clip(frame.power[k] / frame.noise_power[k], 0.02, 1e5)
        xi = DECISION_MEMORY * previous.speech_snr[k] + (1 - DECISION_MEMORY) * maximum(gamma - 1, 0) + 0.003
        wiener = xi / (1 + xi)
        frame.speech_snr[k] = wiener * wiener * gamma
        frame.log_snr[k] = SCALE * log(gamma)
        work.bin_cues[k + PRIOR] = SCALE * log(xi)
        speech_energy += wiener * wiener * frame.power[k]
    frame.log_speech_energy = np.log(total(speech_energy))
    level = max(
        previous.speech_level - LEVEL_FALL, min(frame.log_speech_energy, previous.speech_level + LEVEL_RISE)
    )
    frame.speech_level = level if frame.age_frames > 2 else frame.log_speech_energy


@inline
def _measure_bins(work: Record, frame: Record, previous: Record, mask: Floats) -> None:
    snr, cues = frame.log_snr, work.bin_cues
    pause_rate = np.float32(max(PAUSE_RATE * (1 - previous.voice_probability) ** 2, 1 / frame.age_frames**2))
    for k in lanes(CORE_BINS):
        nearby = (snr[k - 1] + snr[k + 1]) * 0.5
        around = (snr[k - 6] + snr[k - 4] + snr[k - 2] + snr[k] + snr[k + 2] + snr[k + 4] + snr[k + 6]) * (
            1 / 7
        )
        frame.surrounding_snr[k] = 0.5 * (previous.surrounding_snr[k] + around)
        excess = maximum(0.5 * (nearby + snr[k]) - 0.2, 0.001)
        frame.lasting_snr[k] = excess + LASTING_MEMORY * (previous.lasting_snr[k] - excess)
        cues[k + POSTERIOR], cues[k + NEARBY] = snr[k], nearby
        cues[k + SURROUNDING], cues[k + LASTING] = 2 * frame.surrounding_snr[k], 3 * frame.lasting_snr[k]
        log_power = log(frame.power[k])
        cues[k + LOUDNESS] = SCALE * clip(log_power - frame.speech_level, -20, 4) + 2
        # The tracker follows the floor of a fluctuating noise. These two follow its body, between the words.
        frame.pause_log_power[k] = previous.pause_log_power[k] + pause_rate * (
            log_power - previous.pause_log_power[k]
        )
        frame.pause_snr[k] = previous.pause_snr[k] + pause_rate * (abs(nearby) - previous.pause_snr[k])
        cues[k + NOVELTY] = SCALE * clip(log_power - frame.pause_log_power[k], -6, 12)
        cues[k + RESTLESSNESS] = 3 * frame.pause_snr[k] - 1
        cues[k + MASK], cues[k + FREQUENCY] = 2 * mask[k] - 1, _LOG_FREQUENCY[k]


@inline
def _mean(values: Floats, first: int, count: int) -> float:
    summed = full(0)
    for k in lanes(count):
        summed += values[k + first]
    return total(summed) / count


@inline
def _measure_frame(work: Record, frame: Record, previous: Record, hops_per_step: int) -> None:
    """A voice has harmonics that stay in place from frame to frame. Clicks and gusts have none."""
    ripple, kept_ripple, snr, earlier = full(0), full(0), frame.log_snr, previous.log_snr
    for first in lanes(3 * LANES):
        k = first + 4
        peak = snr[k] - 0.5 * (snr[k - 2] + snr[k + 2])
        ripple += peak * peak
        kept_ripple += peak * (earlier[k] - 0.5 * (earlier[k - 2] + earlier[k + 2]))

    cues = work.frame_cues
    cues[0], cues[1], cues[2] = 2 * _mean(snr, 4, 32), 2 * _mean(snr, 36, 80), 2 * _mean(snr, 128, 128)
    cues[3], cues[4] = total(ripple) / 16, total(kept_ripple) / 12
    cues[5] = SCALE * max(frame.log_speech_energy - frame.speech_level, -16) + 1
    cues[6] = _mean(work.bin_cues, MASK + 4, 112)
    cues[7], cues[8] = 0.5 * (previous.frame_cues[7] + cues[0]), 0.5 * (previous.frame_cues[8] + cues[1])
    cues[9] = cues[4] + 0.8 * (previous.frame_cues[9] - cues[4])
    cues[10] = cues[5] + 0.9 * (previous.frame_cues[10] - cues[5])
    cues[11] = _mean(work.bin_cues, LASTING + 4, 112)
    cues[12] = _mean(work.bin_cues, LOUDNESS + 4, 112) - _mean(
        snr, 4, 112
    )  # The noise under the speech level.
    cues[13], cues[14] = 2 * _mean(work.bin_cues, NOVELTY + 4, 32), 2 * _mean(work.bin_cues, NOVELTY + 36, 80)
    cues[15] = _mean(work.bin_cues, RESTLESSNESS + 4, 112)
    for i, (first, count) in enumerate(((4, 16), (20, 32), (52, 64), (128, 128))):  # The spectrum's outline.
        cues[16 + i] = _mean(work.bin_cues, LOUDNESS + first, count)
    cues[20], cues[21] = 8 / (frame.age_frames + 4), max(0, 1 - frame.age_frames / START_UP_FRAMES)
    cues[22], cues[23] = 1 - 1 / hops_per_step, 1
    copy(floats_at(cues), floats_at(frame.frame_cues), LANES)
