"""The loop's analysis and synthesis around removals that are given, in place of its own decisions."""

from typing import Any

import numpy as np

from rtmask.dsp.blocks import exchange
from rtmask.dsp.plan import PLAN
from rtmask.dsp.state import STATE
from rtmask.dsp.stft import synthesise, transform
from rtmask.kernels.memory import record_at, row, skip


def remove_hops(state_address: int, samples: Any, removals: Any) -> None:
    """In place, one whole hop for each row of `removals`, which serves all the channels."""
    state = record_at(state_address, STATE)
    plan = record_at(state.plan, PLAN)
    for hop in range(len(removals)):
        block = skip(samples, hop * state.hop_samples * state.channels)
        exchange(state, block, block, state.hop_samples, state.channels)
        for channel in range(state.channels):
            transform(state, plan, channel, np.float32(0))
            removal = row(state.removal, channel)
            for k in range(removals.shape[1]):
                removal[k] = removals[hop, k]
        synthesise(state, plan)
