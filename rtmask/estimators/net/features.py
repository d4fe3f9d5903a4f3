"""What the network reads: nine numbers in each of 128 bands, none of which depends on the input level."""

import numpy as np

from rtmask.dsp.frame import POWER_FLOOR
from rtmask.estimators.net.bands import NET_BANDS, to_bands
from rtmask.estimators.net.phase import PHASE_FEATURES, PHASE_MEMORY, phase_features
from rtmask.kernels.functions import log
from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Record, floats_at, layout, skip
from rtmask.kernels.simd import full, lanes, minimum, total

FEATURES = 5 + PHASE_FEATURES
EDGE_BANDS = 2  # Zeros on either side, for the first convolution.

LEVEL_FRAMES = 125
LEVEL_RISE = 300.0
FRAMES_PER_SAMPLE = 2  # A leap that lasts no longer is one wild sample, and must not deafen the network.
RELATIVE_FLOOR = 1e-7
LOG_SCALE = 0.25

FEATURE_MEMORY = layout(
    frames="i8",
    wild_frames="i8",  # How many in a row have been over LEVEL_RISE times the level.
    level="f4",  # A running mean of the frames' RMS.
    power=("f4", NET_BANDS),
    noise_power=("f4", NET_BANDS),
    earlier_log_power=("f4", (2, NET_BANDS)),
    phase=PHASE_MEMORY,
    by_kind=("f4", (FEATURES, NET_BANDS)),
    features=("f4", (NET_BANDS + 2 * EDGE_BANDS + 4, FEATURES)),
)


@kernel
def update_features(plan: Record, frame: Record, memory: Record) -> None:
    """Log power over the running level; log SNR; the first's change over 1 and 2 frames; window; phase."""
    to_bands(floats_at(frame.power), floats_at(memory.power))
    to_bands(floats_at(frame.noise_power), floats_at(memory.noise_power))
    summed = full(0)
    for b in lanes(NET_BANDS):
        summed += memory.power[b]
    rms = np.sqrt(total(summed) / NET_BANDS)
    memory.frames += 1
    rise_limit = LEVEL_RISE * memory.level if memory.frames > 1 else rms
    memory.wild_frames = memory.wild_frames + 1 if rms > rise_limit else 0
    if not 0 < memory.wild_frames <= FRAMES_PER_SAMPLE:
        memory.level += (min(rms, rise_limit) - memory.level) / min(memory.frames, LEVEL_FRAMES)

    scale = full(1 / memory.level**2)
    for b in lanes(NET_BANDS):
        log_power = LOG_SCALE * log(minimum(memory.power[b] * scale, 1e5) + RELATIVE_FLOOR) + 1
        log_noise = LOG_SCALE * log(minimum(memory.noise_power[b] * scale, 1e5) + RELATIVE_FLOOR) + 1
        memory.by_kind[b] = log_power
        memory.by_kind[b + NET_BANDS] = 2 * (log_power - log_noise)
        memory.by_kind[b + 2 * NET_BANDS] = 2 * (log_power - memory.earlier_log_power[b])
        memory.by_kind[b + 3 * NET_BANDS] = 2 * (log_power - memory.earlier_log_power[b + NET_BANDS])
        memory.by_kind[b + 4 * NET_BANDS] = full(1 - 1 / plan.hops_per_step)
        memory.earlier_log_power[b + NET_BANDS] = memory.earlier_log_power[b]
        memory.earlier_log_power[b] = log_power
    power_floor = np.float32(RELATIVE_FLOOR * memory.level**2 + POWER_FLOOR)
    phase_features(plan, frame, memory.phase, power_floor, skip(memory.by_kind, 5 * NET_BANDS))
    for band in range(NET_BANDS):
        for kind in range(FEATURES):
            memory.features[EDGE_BANDS + band, kind] = memory.by_kind[kind, band]
