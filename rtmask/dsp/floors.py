"""Two noise floors, for sound that is muted or gated upstream.

Near silence would drag one tracker down, and the noise would then pass for speech for seconds. So when the
sound drops far under its floor, a second tracker takes over, and the first waits for its noise to return.
If speech is heard without that noise, the noise has really stopped, and the second tracker stays.
"""

from rtmask.dsp.frame import CORE_BINS
from rtmask.dsp.held import HELD, MACHINE, NOTE, guard_held_note
from rtmask.dsp.leap import LEAP, finds_new_floor, share_under
from rtmask.dsp.minimum import raise_to_minimum
from rtmask.dsp.noise import START_UP_FRAMES, TRACKER, VOWEL_FRAMES, track_noise
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Record, floats_at, layout
from rtmask.kernels.simd import full, lanes, minimum, total

# The share of the bins that lie 13 dB under a floor: 0.04 in that very noise, 0.14 if it falls by 6 dB.
UNDER, COVERED_SHARE, DROPPED_SHARE = 0.05, 0.16, 0.4
FALL_FRAMES = 10  # How long the tracker waits to see whether a fall is a gate's release.

# In clean speech the estimate creeps up, and a pause drops under it too. A floor is worth keeping only if the
# sound has lately rested on it. Noise alone has 0.9 of its bins between UNDER and OVER.
OVER, RESTING_SHARE, RESTING_FRAMES, TRUSTED_FRAMES = 4.0, 0.8, 3, 250

# Mean posterior SNRs over the lower floor.
HIGHEST_SNR, SOUNDING_SNR, LOUD_SNR = 1000.0, 2.2, 30.0
STOPPED_FRAMES = 30


FLOORS = layout(
    muted="?",
    knows_lower="?",
    resting_frames="i8",
    trusted_frames="i8",
    falling_frames="i8",
    doubtful_frames="i8",  # Loud ones that lacked the upper floor's noise, less those that had it.
    release_level="f4",  # While the sound has fallen in every frame since the drop, and then 0.
    age_frames="i8",
    upper=TRACKER,
    lower=TRACKER,
    held=HELD,
    leap=LEAP,
)
_TRACKER_FLOATS = TRACKER.itemsize // 4


@kernel
def follow_noise(floors: Record, plan: Record, frame: Record) -> None:
    """Fill the frame's noise power, presence and age. A frame with only a mute's floor is inaudible."""
    upper, lower, bins = floors.upper, floors.lower, min(plan.frame_samples // 2, CORE_BINS)
    under = share_under(frame.power, UNDER, upper.noise_power, bins)
    floors.muted = floors.trusted_frames > 0 and under > (COVERED_SHARE if floors.muted else DROPPED_SHARE)
    frame.held, frame.muted = False, floors.muted
    if floors.muted:
        _follow_lower(floors, plan, frame, bins)
    else:
        _follow_upper(floors, plan, frame, bins, under)
    floors.age_frames += frame.audible
    frame.age_frames = floors.age_frames
    copy(floats_at((lower if floors.muted else upper).noise_power), floats_at(frame.noise_power), plan.bins)


@inline
def _follow_upper(floors: Record, plan: Record, frame: Record, bins: int, under: float) -> None:
    upper, power, noise_power = floors.upper, floats_at(frame.power), floats_at(floors.upper.noise_power)
    floors.doubtful_frames, floors.release_level = max(floors.doubtful_frames - 1, 0), bins
    floors.falling_frames = (
        floors.falling_frames + 1 if floors.trusted_frames and under > COVERED_SHARE else 0
    )
    floors.trusted_frames = max(floors.trusted_frames - 1, 0)
    if upper.age_frames > VOWEL_FRAMES:
        rests = share_under(power, OVER, noise_power, bins) - under
        floors.resting_frames = floors.resting_frames + 1 if rests > RESTING_SHARE else 0
        if floors.resting_frames >= RESTING_FRAMES:
            floors.trusted_frames = TRUSTED_FRAMES
    track_noise(upper, frame, plan.bins, 0 < floors.falling_frames <= FALL_FRAMES)
    verdict = guard_held_note(floors.held, power, noise_power, plan.bins)
    frame.held = verdict == NOTE
    if verdict == MACHINE:
        floors.age_frames = floors.leap.frames = 0
    if (
        finds_new_floor(floors.leap, power, noise_power, bins, plan.bins, upper.age_frames)
        and floors.held.tonal_frames < VOWEL_FRAMES
    ):
        copy(floats_at(upper), floats_at(floors.lower), _TRACKER_FLOATS)
        raise_to_minimum(floors.leap.minimum, noise_power, plan.bins)
        upper.age_frames = max(upper.age_frames, START_UP_FRAMES + 1)
        floors.age_frames, floors.knows_lower, floors.trusted_frames = 0, True, TRUSTED_FRAMES


@kernel
def _follow_lower(floors: Record, plan: Record, frame: Record, bins: int) -> None:
    if not floors.knows_lower:
        floors.lower.age_frames, floors.doubtful_frames, floors.knows_lower = 0, 0, True
    track_noise(floors.lower, frame, plan.bins, False)
    floors.leap.frames, snr_sum, release_sum = 0, full(0), full(0)
    for k in lanes(bins):
        snr_sum += minimum(frame.power[k] / floors.lower.noise_power[k], HIGHEST_SNR)
        release_sum += minimum(frame.power[k] / floors.upper.noise_power[k], HIGHEST_SNR)
    is_release = total(release_sum) < floors.release_level
    if total(release_sum) < bins:
        floors.release_level = total(release_sum) if is_release else 0
    frame.audible = total(snr_sum) > SOUNDING_SNR * bins and not is_release
    floors.doubtful_frames += total(snr_sum) > LOUD_SNR * bins and not is_release
    if floors.doubtful_frames > STOPPED_FRAMES:
        copy(floats_at(floors.lower), floats_at(floors.upper), _TRACKER_FLOATS)
        floors.muted, floors.knows_lower, floors.trusted_frames, floors.age_frames = False, False, 0, 0
