"""The last stage before the ears: volume, a limiter that adds no delay, and fading in and out."""

import math

import numpy as np

from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, layout, record_at

GLIDE_SECONDS = 0.02
HOLD_SECONDS = 0.03  # Longer than any pitch period, so that the limiter's gain does not ripple.
HOLD_FRACTION = 0.9  # Peaks this close to the envelope renew the hold.
RELEASE_DB_PER_SECOND = 40
FADE_OUT_SECONDS = 0.02

# A gain for the sound, a sample to add to it, and what was really added.
PROBE = np.dtype([("gain", "f4"), ("noise", "f4"), ("played", "f4")])
_PROBE_BYTES = PROBE.itemsize

LIMITER = layout(
    # Controls, which another thread may change while the stream runs.
    volume="f8",
    muted="?",
    probe="i8",  # The address of `probe_frames` PROBE records, which test whether the output comes back.
    probe_start="i8",
    probe_frames="i8",
    # Constants.
    ceiling="f4",
    glide="f8",
    hold_frames="i8",
    release="f8",
    fade_in_step="f8",
    fade_out_step="f8",
    # Progress.
    gliding_volume="f8",
    envelope="f8",  # Of the peaks. It never falls below the ceiling.
    held_frames="i8",
    fade="f8",
)


def plan_limiter(
    limiter: Record, rate: int, gain_db: float, ceiling_db: float, fade_in_seconds: float
) -> None:
    """Fill a zeroed LIMITER record."""
    limiter["volume"] = limiter["gliding_volume"] = 10 ** (gain_db / 20)
    limiter["ceiling"] = 10 ** (ceiling_db / 20)
    limiter["envelope"] = limiter["ceiling"]
    limiter["glide"] = 1 - math.exp(-1 / (GLIDE_SECONDS * rate))
    limiter["hold_frames"], limiter["release"] = (
        HOLD_SECONDS * rate,
        10 ** (-RELEASE_DB_PER_SECOND / 20 / rate),
    )
    limiter["fade_in_step"], limiter["fade_out_step"] = (
        1 / (fade_in_seconds * rate),
        1 / (FADE_OUT_SECONDS * rate),
    )


@kernel
def limit(limiter: Record, samples: Floats, first: int, frames: int, channels: int) -> None:
    """Scale interleaved frames in place, all channels alike. `first` is the number of the first frame."""
    volume, envelope, held, fade = limiter.gliding_volume, limiter.envelope, limiter.held_frames, limiter.fade
    fade_step = -limiter.fade_out_step if limiter.muted else limiter.fade_in_step
    into_probe = first - limiter.probe_start
    for n in range(frames):
        volume += (limiter.volume - volume) * limiter.glide
        peak = 0.0
        for channel in range(channels):
            peak = max(peak, abs(samples[n * channels + channel]) * volume)
        held = 0 if peak > HOLD_FRACTION * envelope else held + 1
        envelope = max(
            peak, limiter.ceiling, envelope * limiter.release if held > limiter.hold_frames else envelope
        )
        fade = max(0.0, min(fade + fade_step, 1.0))
        gain, added = volume * limiter.ceiling / envelope * fade * fade, 0.0
        if 0 <= into_probe + n < limiter.probe_frames:
            probe = record_at(limiter.probe + (into_probe + n) * _PROBE_BYTES, PROBE)
            probe.played = added = probe.noise * fade * fade
            gain *= probe.gain
        for i in range(n * channels, (n + 1) * channels):
            samples[i] = samples[i] * gain + added
    limiter.gliding_volume, limiter.envelope, limiter.held_frames, limiter.fade = volume, envelope, held, fade
