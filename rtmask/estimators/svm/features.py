"""The causal features of `svm`: Han & Wang's 51, at the 25 band centres, and cues from the noise tracker.

None depends on the input's level. Each feature is a row of PADDED_BANDS values.
"""

import numpy as np

from rtmask.dsp.bands import BAND_CENTRES_HZ, band_mean
from rtmask.dsp.frame import BANDS, BINS, PADDED_BANDS, POWER_FLOOR, WAVEFORM_SAMPLES
from rtmask.features.ams import FEATURES as AMS
from rtmask.features.ams import STEP_ENVELOPES, WINDOW_ENVELOPES, modulation_spectra
from rtmask.features.correlogram import (
    HALF_SUMS_FLOATS,
    LAGS,
    correlate_channels,
    correlation_at,
    join_halves,
    sum_half_frame,
    summarise,
)
from rtmask.features.envelope import (
    DECIMATION,
    DECIMATOR_TAPS,
    ENVELOPE_STATE_FLOATS,
    decimate_magnitudes,
    pitch_envelope,
)
from rtmask.features.gammatone import (
    GAMMATONE_STATE_FLOATS,
    OFFSET,
    design_gammatones,
    filter_gammatones,
    spread,
)
from rtmask.features.pitch import SHORT_LAG_BIAS, UNVOICED, advance_pitch
from rtmask.kernels.functions import clip, copy, log
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, skip
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, maximum, minimum, total, where

ROW = PADDED_BANDS
HOP = WAVEFORM_SAMPLES
GROUPS = ROW // LANES

# Where each kind of feature starts, in rows.
MODULATION = 0
PITCH = MODULATION + 3 * AMS
UNIT = PITCH + 6
UNIT_CUES = 4  # Each comes with its past, at two time scales, and with the bands below and above.
BAND = UNIT + 5 * UNIT_CUES
WHOLE = BAND + 6
REGIONS = 4
FEATURES = WHOLE + 3 * REGIONS + 3

RESOLVED_BELOW_HZ = 800
UNVOICED_REWARD = 0.08
PITCH_STRIDE = 3  # The pitch features sum every third sample.
LEVEL_STEPS = 190  # Running means are cumulative at first, then forget in 3 s.
FAST_MEMORY = 0.55
SLOW_MEMORY = 0.9
PEAK_FALL = 0.01  # Nepers of power a step: 2.7 dB/s.
PEAK_RISE = 3.0
_HISTORY = LAGS + 3 * HOP  # Two frames, and the longest lag before them.
_PERIODIC_HISTORY = LAGS + HOP

_DESIGNS = design_gammatones(BAND_CENTRES_HZ)
_BAND = np.arange(ROW, dtype=np.float32)
_IS_RESOLVED = np.pad(BAND_CENTRES_HZ < RESOLVED_BELOW_HZ, (0, ROW - BANDS)).astype(np.float32)
_SALIENCE_WEIGHTS = (_BAND < BANDS) * np.where(_IS_RESOLVED, 1, 0.4).astype(np.float32)
_OCTAVES = np.log2(np.maximum(np.arange(LAGS), 1) / 100).astype(np.float32)  # From a pitch of 160 Hz.
_LAG_REWARDS = SHORT_LAG_BIAS - np.float32(0.03) * _OCTAVES**2
_REGION = np.digitize(_BAND, (5, 11, 18, BANDS)) == np.arange(REGIONS)[:, None]
_REGION_MEANS = (_REGION / _REGION.sum(axis=1, keepdims=True)).astype(np.float32)
_EQUAL_WEIGHTS = np.ones(2 * BINS, np.float32)
_PER_BAND = ("f4", ROW)

FRONT_END = layout(
    steps="i8",
    lag="i8",
    filter_states=("f4", (GROUPS, GAMMATONE_STATE_FLOATS)),
    envelope_states=("f4", (GROUPS, ENVELOPE_STATE_FLOATS)),
    responses=("f4", (GROUPS, _HISTORY, LANES)),
    envelopes=("f4", (GROUPS, _HISTORY, LANES)),
    periodic=("f4", (GROUPS, _PERIODIC_HISTORY, LANES)),  # The response in resolved bands, else the envelope.
    magnitudes=("f4", (WINDOW_ENVELOPES, ROW)),
    half_sums=("f4", (GROUPS, 2, HALF_SUMS_FLOATS)),
    correlogram=("f4", (LAGS + 1, ROW)),
    salience=("f4", LAGS),
    pitch_scores=("f4", LAGS),
    similarity=_PER_BAND,
    weights=_PER_BAND,
    ams=("f4", (AMS, ROW)),
    log_ams=("f4", (AMS, ROW)),
    presence=_PER_BAND,
    power=_PER_BAND,  # 0 in the bands that the input's rate does not reach.
    noise_power=_PER_BAND,
    mean_log_ams=_PER_BAND,
    mean_level=_PER_BAND,
    peak_level=("f4", LANES),
    features=("f4", (FEATURES, ROW)),
)


@inline
def _advance(history: Floats, group: int, rows: int) -> Floats:
    """Drop a group's oldest hop. Returns where the new one goes."""
    start = skip(history, group * rows * LANES)
    copy(skip(start, HOP * LANES), start, (rows - HOP) * LANES)
    return skip(start, (rows - HOP) * LANES)


@kernel
def _filter(front: Record, waveform: Floats) -> None:
    magnitudes = floats_at(front.magnitudes)
    copy(skip(magnitudes, STEP_ENVELOPES * ROW), magnitudes, STEP_ENVELOPES * ROW)
    for group in range(GROUPS):
        responses = _advance(floats_at(front.responses), group, _HISTORY)
        envelopes = _advance(floats_at(front.envelopes), group, _HISTORY)
        periodic = _advance(floats_at(front.periodic), group, _PERIODIC_HISTORY)
        spread(waveform, responses, HOP)
        state = skip(front.filter_states, group * GAMMATONE_STATE_FLOATS)
        filter_gammatones(skip(_DESIGNS, group * 3 * LANES), state, responses, HOP)
        pitch_envelope(responses, skip(front.envelope_states, group * ENVELOPE_STATE_FLOATS), envelopes, HOP)
        oldest_tap = skip(responses, (DECIMATION - DECIMATOR_TAPS) * LANES)
        decimate_magnitudes(
            oldest_tap, skip(magnitudes, STEP_ENVELOPES * ROW + group * LANES), STEP_ENVELOPES, ROW
        )

        resolved = _IS_RESOLVED[at(group * LANES)] > 0
        for n in lanes(HOP * LANES):
            periodic[n] = where(resolved, responses[n], envelopes[n])
        earlier = skip(front.half_sums, (2 * group + front.steps % 2) * HALF_SUMS_FLOATS)
        later = skip(front.half_sums, (2 * group + 1 - front.steps % 2) * HALF_SUMS_FLOATS)
        sum_half_frame(periodic, HOP, DECIMATION, later)
        join_halves(earlier, later, skip(front.correlogram, group * LANES), ROW)


@inline
def _newest_share(front: Record) -> float:
    """Of a running mean. The first frame is half zeros, so the second replaces it."""
    return 1 / min(max(front.steps - 1, 1), LEVEL_STEPS)


@inline
def _below(row: Floats, first: int) -> Vector:
    """Each band's lower neighbour. The lowest band is its own."""
    return where(_BAND[at(first)] > 0, row[at(first - 1)], row[at(first)])


@kernel
def _modulation_features(front: Record, rows: Floats) -> None:
    """Logarithms, over the band's running level, so that their differences are ratios."""
    modulation_spectra(floats_at(front.magnitudes), ROW, floats_at(front.ams))
    for first in range(0, ROW, LANES):
        c = at(first)
        floor = 1e-3 * front.ams[c] + 1e-17
        front.mean_log_ams[c] += _newest_share(front) * (log(front.ams[c] + floor) - front.mean_log_ams[c])
        for i in range(0, AMS * ROW, ROW):
            value = log(front.ams[c + i] + floor)
            rows[c + i] = value - front.mean_log_ams[c]
            rows[c + (AMS * ROW + i)] = value - front.log_ams[c + i] if front.steps > 2 else full(0)
            rows[c + (2 * AMS * ROW + i)] = rows[c + i] - _below(skip(rows, i), first)
            front.log_ams[c + i] = value


@kernel
def _pitch_features(front: Record, rows: Floats) -> None:
    """Bands count in the salience by how far they stand above the noise. The past is never revised."""
    weight_sum = full(1e-6)
    for c in lanes(ROW):
        log_snr = log(1 + minimum(front.power[c] / (front.noise_power[c] + POWER_FLOOR), 100))
        front.weights[c] = _SALIENCE_WEIGHTS[c] * log_snr * log_snr
        weight_sum += front.weights[c]
    for c in lanes(ROW):
        front.weights[c] *= 0.5 / total(weight_sum)
    salience, scores = floats_at(front.salience), floats_at(front.pitch_scores)
    copy(floats_at(_LAG_REWARDS), salience, LAGS)
    summarise(floats_at(front.correlogram), ROW, floats_at(front.weights), salience)
    correlate_channels(floats_at(front.correlogram), ROW, floats_at(front.similarity))
    lag = front.lag = advance_pitch(scores, salience, np.float32(UNVOICED_REWARD), scores)

    for kind in range(2):
        signals, row = (
            floats_at(front.envelopes) if kind else floats_at(front.responses),
            skip(rows, kind * ROW),
        )
        for first in range(0, ROW, LANES):
            now = before = full(0)
            if lag != UNVOICED:
                frame = skip(signals, first * _HISTORY + (_HISTORY - 2 * HOP) * LANES)
                now = correlation_at(frame, 2 * HOP, PITCH_STRIDE, lag)
                before = correlation_at(skip(frame, -HOP * LANES), 2 * HOP, PITCH_STRIDE, lag)
            row[at(first)], row[at(first + 2 * ROW)] = now, now - before
            row[at(first + 4 * ROW)] = now - _below(row, first)


@inline
def _level_below_peak(front: Record) -> Vector:
    """The frame's level, less a running peak that climbs too slowly for one wild sample to matter."""
    level = log(full(total(front.power[at(0)] + front.power[at(LANES)] + POWER_FLOOR / LANES)))
    peak = front.peak_level[at(0)] if front.steps > 1 else level
    front.peak_level[at(0)] = maximum(peak - PEAK_FALL, minimum(level, peak + PEAK_RISE))
    return level - front.peak_level[at(0)]


@kernel
def _level_cues(front: Record, unit: Floats, band: Floats) -> None:
    """Of each unit: presence, posterior SNR, level and periodicity. Then six cues of its band."""
    share, peak = _newest_share(front), front.peak_level[at(0)]
    for c in lanes(ROW):
        level, noise_level = log(front.power[c] + POWER_FLOOR), log(front.noise_power[c] + POWER_FLOOR)
        front.mean_level[c] += share * (level - front.mean_level[c])
        snr, rise = clip(level - noise_level, -3, 8), clip(level - front.mean_level[c], -8, 8)
        unit[c], unit[c + ROW], unit[c + 2 * ROW] = front.presence[c], snr, rise
        unit[c + 3 * ROW] = front.correlogram[c + front.lag * ROW] if front.lag != UNVOICED else full(0)
        band[c] += share * (abs(rise) - band[c]) + OFFSET  # How much the band fluctuates.
        band[c + ROW] += share * (snr - band[c + ROW]) + OFFSET
        band[c + 2 * ROW], band[c + 3 * ROW] = maximum(level - peak, -16), maximum(noise_level - peak, -16)
        band[c + 4 * ROW] = where(_BAND[c] < BANDS - 1, front.similarity[c], 0)
        band[c + 5 * ROW] = full(share**0.5)  # How young the running means are.


@kernel
def _add_surroundings(unit: Floats) -> None:
    for cue in range(UNIT_CUES):
        row, size = skip(unit, cue * ROW), UNIT_CUES * ROW
        for first in range(0, ROW, LANES):
            c = at(first)
            row[c + size] = FAST_MEMORY * row[c + size] + (1 - FAST_MEMORY) * row[c] + OFFSET
            row[c + 2 * size] = SLOW_MEMORY * row[c + 2 * size] + (1 - SLOW_MEMORY) * row[c] + OFFSET
            row[c + 3 * size] = _below(row, first)
            row[c + 4 * size] = where(_BAND[c] < BANDS - 1, row[c + 1], row[c])


@inline
def _fill(rows: Floats, row: int, value: Vector) -> None:
    rows[at(row * ROW)] = rows[at(row * ROW + LANES)] = value


@kernel
def _frame_cues(front: Record, unit: Floats, level: Vector, whole: Floats) -> None:
    """Alike in all bands: SNR, level and periodicity in four regions, then the frame's level and pitch."""
    for i in range(3 * REGIONS):
        row, means = skip(unit, (i // REGIONS + 1) * ROW), skip(_REGION_MEANS, i % REGIONS * ROW)
        _fill(whole, i, full(total(means[at(0)] * row[at(0)] + means[at(LANES)] * row[at(LANES)])))
    voiced = front.lag != UNVOICED
    _fill(whole, 3 * REGIONS, level)
    _fill(whole, 3 * REGIONS + 1, full(front.salience[front.lag] if voiced else 0))
    _fill(whole, 3 * REGIONS + 2, full(_OCTAVES[front.lag] if voiced else 0))


@kernel
def extract_features(plan: Record, frame: Record, front: Record) -> None:
    """Fill `front.features` from the newest 16 ms."""
    front.steps += 1
    equal, rows = floats_at(_EQUAL_WEIGHTS), floats_at(front.features)
    band_mean(plan.bands, floats_at(frame.presence), floats_at(frame.power), floats_at(front.presence))
    band_mean(plan.bands, floats_at(frame.power), equal, floats_at(front.power))
    band_mean(plan.bands, floats_at(frame.noise_power), equal, floats_at(front.noise_power))
    _filter(front, floats_at(frame.waveform))
    _modulation_features(front, skip(rows, MODULATION * ROW))
    _pitch_features(front, skip(rows, PITCH * ROW))
    level, unit = _level_below_peak(front), skip(rows, UNIT * ROW)
    _level_cues(front, unit, skip(rows, BAND * ROW))
    _add_surroundings(unit)
    _frame_cues(front, unit, level, skip(rows, WHOLE * ROW))
