"""Passing the sound from one pair of streams to another, with no gap and no click.

A stream's buffer is fixed when it opens, so a new size needs new streams. They run beside the old ones, and
take over the engine in these stages. Only one link runs the engine at a time, and neither blocks.

    old  ..PLAYING | FALLING_BACK | OVERLAPPING | REPEATING | FADING_OUT | ENDED
    new  ..SILENT                               | WAITING   | FADING_IN  | PLAYING..

The old link crossfades to what it played a moment ago, so that it has something to play without the engine.
The new one fades in when its output will be heard together with that one's end.
"""

import math

from rtmask.kernels.jit import kernel
from rtmask.kernels.memory import Floats, Record, fence, floats_at, layout, record_at
from rtmask.live.ring import fetch
from rtmask.options import HIGHEST_RATE_HZ

SILENT, WAITING, FADING_IN, PLAYING, FALLING_BACK, OVERLAPPING, REPEATING, FADING_OUT, ENDED = range(9)
FADE_SECONDS = 0.01
# The drivers' times are not exact. A late fade-in dips, but an early one could add up to over the ceiling.
SLACK_SECONDS = 0.002
LONGEST_WAIT_SECONDS = 0.5

_MAX_FADE_FRAMES = round(FADE_SECONDS * HIGHEST_RATE_HZ)
_ENDLESS = 1 << 62

TURN = layout(
    rate="f8",
    stage="i8",
    stage_frames=("i8", ENDED + 1),
    done_frames="i8",
    successor="i8",  # The address of another TURN. Setting it starts the handover.
    repeated_position="i8",
    repeated=("f4", _MAX_FADE_FRAMES),
    # Written by the predecessor.
    released="?",
    audible_from="f8",
    overlap=("f4", _MAX_FADE_FRAMES),  # The microphone's next samples, as they reached the old link.
)


def plan_turn(turn: Record, rate: int) -> None:
    """Fill a zeroed TURN record."""
    turn["rate"], turn["stage_frames"] = rate, round(FADE_SECONDS * rate)
    turn["stage_frames"][[SILENT, PLAYING, ENDED]] = _ENDLESS


@kernel
def next_frames(turn: Record, heard: Record, frames: int, audible: float) -> int:
    """Move to the stage that is due. Returns how many of `frames`, heard from `audible` on, are in it."""
    stage_frames, fade_frames = turn.stage_frames, turn.stage_frames[FADING_IN]
    if turn.stage == SILENT and turn.released:
        fence()
        wait_seconds = max(0, min(turn.audible_from + SLACK_SECONDS - audible, LONGEST_WAIT_SECONDS))
        turn.stage, turn.done_frames, stage_frames[WAITING] = WAITING, 0, round(wait_seconds * turn.rate)
    elif turn.stage == PLAYING and turn.successor:
        fence()
        turn.stage, turn.done_frames = FALLING_BACK, 0
        turn.repeated_position = heard.written - 2 * fade_frames - stage_frames[REPEATING]
    while turn.done_frames == stage_frames[turn.stage]:
        turn.stage, turn.done_frames = turn.stage + 1, 0
        if turn.stage == REPEATING:
            successor = record_at(turn.successor, TURN)
            successor.audible_from = audible + stage_frames[REPEATING] / turn.rate
            fence()  # The successor must see the engine as this link left it.
            successor.released = True
    frames = min(frames, stage_frames[turn.stage] - turn.done_frames)
    return min(frames, fade_frames) if turn.stage == REPEATING else frames


@kernel
def runs_engine(turn: Record) -> bool:
    return bool(FADING_IN <= turn.stage <= FALLING_BACK)


@kernel
def join_input(turn: Record, samples: Floats, frames: int) -> None:
    """The two links hear the microphone with different delays, so the engine gets a crossfade of both."""
    if turn.stage == OVERLAPPING:
        for n in range(frames):
            record_at(turn.successor, TURN).overlap[turn.done_frames + n] = samples[n]
    elif turn.stage == FADING_IN:
        for n in range(frames):
            old = turn.overlap[turn.done_frames + n]
            samples[n] = old + _rise(turn, n) * (samples[n] - old)


@kernel
def join_output(turn: Record, heard: Record, samples: Floats, frames: int) -> None:
    """Turn the engine's mono `samples` into this link's share of the sound, and count them as done."""
    stage = turn.stage
    if FALLING_BACK <= stage <= FADING_OUT:
        fetch(heard, turn.repeated_position, floats_at(turn.repeated), frames)
        turn.repeated_position += frames
    for n in range(0 if stage == PLAYING else frames):
        if stage == FADING_IN:
            samples[n] *= _rise(turn, n)
        elif stage == FALLING_BACK:
            samples[n] += _rise(turn, n) * (turn.repeated[n] - samples[n])
        elif OVERLAPPING <= stage <= FADING_OUT:
            samples[n] = turn.repeated[n] * (1 - _rise(turn, n) if stage == FADING_OUT else 1)
        else:
            samples[n] = 0
    turn.done_frames += frames


@kernel
def _rise(turn: Record, n: int) -> float:
    return math.sin(math.pi / 2 * (turn.done_frames + n + 0.5) / turn.stage_frames[FADING_IN]) ** 2
