"""Reading the microphone's ring at the pace of the headphones.

Two devices have two clocks, so the ring slowly fills or drains. When its mean fill has strayed by a quarter
of the margin, the reader runs 0.2 % (3 cents) fast or slow until it is back. It slips by whole samples, so at
equal rates the audio is an exact copy at all other times.

The fill counts the samples that the microphone has recorded since its last call. Otherwise it would move by a
whole block as one device's calls overtake the other's, and the margin would have to cover that too.
"""

import math

import numpy as np

from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, floats_at, layout, round_up, skip
from rtmask.kernels.simd import LANES, full, lanes, total
from rtmask.live.ring import fetch
from rtmask.options import HIGHEST_RATE_HZ, LOWEST_RATE_HZ

CHUNK_FRAMES = 256  # The most that `interpolate` makes in one call.
MAX_SLIP = 0.002
WINDOW_SECONDS = 0.5  # The fill is averaged over this long, because callbacks come in bursts.
SETTLING_SECONDS = 0.05
SPLICE_SECONDS = 0.002
GLIDED_SECONDS = 0.005  # A backlog of more than this and two margins is cut out: gliding would take too long.
UNRELATED_SECONDS = 1  # Two host APIs may count time from different origins.
TAPS = 32  # At the lower of the two rates.
KAISER_BETA = 8.0
PHASES = 128
SAMPLE = 1 << 20  # Positions are fixed-point numbers, which lose nothing over time.

_MAX_STEP = HIGHEST_RATE_HZ // LOWEST_RATE_HZ

FOLLOWER = layout(
    step="i8",  # From one output sample to the next.
    max_slip="i8",
    taps="i8",
    input_rate="f8",
    margin_samples="i8",  # How late either callback may be.
    window_frames="i8",
    settling_frames="i8",
    splice_decay="f4",
    largest_block="i8",  # Written by the microphone's callback.
    position="i8",
    slip="i8",  # What is left to catch up; negative to fall back.
    excess_sum="i8",
    summed_frames="i8",
    waiting_samples="f8",  # The mean delay between the two callbacks.
    starved="?",
    splicing="?",
    breaks="i8",
    last_sample="f4",
    splice_offset="f4",
    span=("f4", (CHUNK_FRAMES + 2 * TAPS) * _MAX_STEP),
    sincs=("f4", (PHASES + 1) * TAPS * _MAX_STEP),
)


def plan_follower(follower: Record, input_rate: int, output_rate: int, margin_seconds: float) -> None:
    """Fill a zeroed FOLLOWER record."""
    step, cutoff = input_rate / output_rate, min(1, output_rate / input_rate)
    taps = round_up(math.ceil(TAPS / cutoff), LANES)
    offsets = np.arange(taps) - (taps // 2 - 1) - np.arange(PHASES + 1)[:, None] / PHASES
    sincs = np.sinc(offsets * cutoff) * np.i0(KAISER_BETA * np.sqrt(1 - (2 * offsets / taps) ** 2))
    follower["sincs"][: sincs.size] = (sincs / sincs.sum(axis=1, keepdims=True)).round(12).ravel()
    follower["step"], follower["max_slip"] = round(step * SAMPLE), round(step * MAX_SLIP * SAMPLE)
    follower["taps"], follower["window_frames"] = taps, WINDOW_SECONDS * output_rate
    follower["settling_frames"] = SETTLING_SECONDS * output_rate
    follower["input_rate"], follower["margin_samples"] = input_rate, margin_seconds * input_rate
    follower["splice_decay"] = math.exp(-1 / (SPLICE_SECONDS * output_rate))


@kernel
def note_block(follower: Record, frames: int) -> None:
    """For the microphone's callback. One large block, as after a stall, is slowly forgotten."""
    follower.largest_block = max(frames, follower.largest_block - 1)


@kernel
def _survey(follower: Record, written: int, waited_seconds: float, frames: int) -> tuple[int, int]:
    """How many of the `written` samples will be left after the next `frames`, and how many too many that is.

    `waited_seconds` have passed since the last of them was written.
    """
    reach = follower.position + frames * (follower.step + follower.max_slip)
    spare, unwritten = written - reach // SAMPLE - follower.taps, 0
    if 0 < waited_seconds < UNRELATED_SECONDS:
        unwritten = min(round(waited_seconds * follower.input_rate), follower.largest_block)
    waiting = written + unwritten - follower.position // SAMPLE - follower.taps // 2
    follower.waiting_samples += min(frames / follower.settling_frames, 1) * (
        waiting - follower.waiting_samples
    )
    return spare, spare + unwritten - follower.largest_block - follower.margin_samples


@kernel
def idle(follower: Record, written: int, waited_seconds: float, frames: int) -> None:
    """Keep pace with the ring before the sound starts, so that it starts with the right mean fill."""
    excess = _survey(follower, written, waited_seconds, frames)[1]
    is_far = abs(excess) > 2 * (follower.margin_samples + follower.largest_block) or follower.position == 0
    share = 1 if is_far else min(frames / follower.settling_frames, 1)
    follower.position += (frames * follower.step // SAMPLE + round(excess * share)) * SAMPLE


@kernel
def steer(follower: Record, written: int, waited_seconds: float, frames: int) -> None:
    """Decide how to read the next `frames`, when the ring has had `written` samples."""
    spare, excess = _survey(follower, written, waited_seconds, frames)
    if (spare < 0) != follower.starved:
        follower.starved, follower.splicing = spare < 0, True
        follower.breaks += follower.starved
    follower.excess_sum += excess * frames
    follower.summed_frames += frames
    if follower.summed_frames >= follower.window_frames:
        mean_excess = follower.excess_sum // follower.summed_frames
        follower.excess_sum = follower.summed_frames = 0
        backlog = min(mean_excess, excess)
        if backlog > 2 * follower.margin_samples + GLIDED_SECONDS * follower.input_rate:  # A stall left it.
            follower.position += backlog * SAMPLE
            follower.splicing = True
            follower.breaks += 1
        elif abs(mean_excess) > follower.margin_samples // 4:
            follower.slip = mean_excess * SAMPLE - follower.position % SAMPLE


@kernel
def interpolate(follower: Record, ring: Record, sink: Floats, frames: int) -> None:
    """The next `frames` samples, by windowed sincs. While the ring is starved they are silence."""
    first, taps = follower.position // SAMPLE, follower.taps
    if not follower.starved:
        last = (follower.position + frames * (follower.step + follower.max_slip)) // SAMPLE
        fetch(ring, first, floats_at(follower.span), last - first + taps)
    for n in range(frames):
        value = np.float32(0)
        if not follower.starved:
            phase, between = divmod(follower.position % SAMPLE, SAMPLE // PHASES)
            samples = skip(follower.span, follower.position // SAMPLE - first)
            sinc, weight, products = skip(follower.sincs, phase * taps), between * PHASES / SAMPLE, full(0)
            for k in lanes(taps):
                products += samples[k] * (sinc[k] + weight * (sinc[k + taps] - sinc[k]))
            value = total(products)
            slip = max(-follower.max_slip, min(follower.slip, follower.max_slip))
            follower.position += follower.step + slip
            follower.slip -= slip
        sink[n] = _splice(follower, value)


@kernel
def _splice(follower: Record, value: float) -> float:
    """Carry on from the last sample after a break, and let the difference die away: a step would click."""
    if follower.splicing:
        follower.splice_offset, follower.splicing = follower.last_sample - value, False
    offset = follower.splice_offset
    follower.splice_offset = offset * follower.splice_decay if 1e-7 < abs(offset) < 1e7 else 0
    follower.last_sample = value + follower.splice_offset
    return follower.last_sample
