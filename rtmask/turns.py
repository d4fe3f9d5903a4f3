"""Turns of speech: the probability of a voice, with a start delay and a hangover.

A turn starts by a CUSUM test. Each frame adds the amount by which its log odds pass a bar, so a clear
voice starts one at once, a faint one later, and a doubtful sound never.
"""

import math
from typing import Any

from rtmask.dsp.blocks import run_block
from rtmask.dsp.state import STATE
from rtmask.estimators.interface import Estimator
from rtmask.kernels.jit import inline
from rtmask.kernels.memory import Record, layout, record_at, skip

START_EVIDENCE = 4.0  # In nats, summed over 16 ms steps.
HANGOVER_STEPS = 16
_LEAST_PROBABILITY = 1e-4

TURN = layout(
    state="i8",  # The address of the stream's STATE.
    bar_odds="f8",
    evidence="f8",
    speaking="?",
    # Counts of hops, when the first and the last frame with a voice were decided.
    first_hop="i8",
    last_hop="i8",
)
PROGRESS = ["evidence", "speaking", "first_hop", "last_hop"]


def bar_odds(estimator: Estimator) -> float:
    """The odds that count as no evidence. A network is surest, but less so of whose voice it hears."""
    if not estimator.gives_gain:
        return 1.5
    return 4 if estimator.voices == "nearest" else 9


@inline
def _follow(turn: Record, state: Record) -> None:
    probability = min(max(state.voice_probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    if turn.speaking:
        turn.speaking = probability > 0.5 or state.hops - turn.last_hop < HANGOVER_STEPS * state.hops_per_step
    else:
        if turn.evidence == 0 and turn.last_hop < state.hops - 1:
            turn.first_hop = state.hops
        log_odds = math.log(probability / (1 - probability) / turn.bar_odds)
        turn.evidence = max(turn.evidence + log_odds / state.hops_per_step, 0)
        if turn.evidence >= START_EVIDENCE:
            turn.speaking, turn.evidence = True, 0
    if probability > 0.5:
        turn.last_hop = state.hops


def run_following(turn_address: int, source: Any, sink: Any) -> None:
    """The entry point for flat arrays of interleaved samples. It follows the turn after each hop."""
    turn = record_at(turn_address, TURN)
    state, done = record_at(turn.state, STATE), 0
    left = len(source) // state.channels
    while left:
        samples = min(left, state.hop_samples - state.filled_samples)
        run_block(state, skip(source, done), skip(sink, done), samples)
        done, left = done + samples * state.channels, left - samples
        if not state.filled_samples:
            _follow(turn, state)
