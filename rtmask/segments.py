"""Where a recording holds speech."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from rtmask.engine import Engine
from rtmask.options import Keywords, Options
from rtmask.stream import channels_of, checked_audio, run_in_pieces, with_net, working_type
from rtmask.turns import HANGOVER_STEPS

MARGIN_S = 0.05  # For the faint edges of words. Two margins are less than the hangover, so no segments touch.


def speech_segments(audio: ArrayLike, rate: int, **options: Unpack[Keywords]) -> list[tuple[float, float]]:
    """The start and end, in seconds, of each turn that `Stream.speaking` finds, without its delays.

    `options` are those of `rtmask.options.Options`, but the estimator is "net" unless they name another.
    """
    array = checked_audio(audio)
    engine = Engine(rate, channels_of(array), Options(**with_net(options)))
    # A turn outlasts its last frame by the hangover, so looking this often sees each one whole.
    step = (HANGOVER_STEPS - 1) * engine.frame_samples // 2
    dtype, last_hops = working_type(array.dtype), {}
    blocks = [array[start : start + step] for start in range(0, len(array), step)]
    for block in (*blocks, np.zeros((engine.delay_samples, *array.shape[1:]), dtype)):
        samples = np.array(block, dtype, order="C")
        run_in_pieces(engine, samples, samples)
        if engine.speaking:
            first_hop, last_hops[first_hop] = engine.turn_hops
    late_hops = 0 if engine.model.estimator.gives_gain else engine.lookahead

    def seconds(hop: int, margin_s: float) -> float:
        centre_s = ((hop - late_hops) * engine.hop_samples - engine.frame_samples / 2) / engine.rate
        return min(max(round(centre_s + margin_s, 3), 0.0), len(array) / engine.rate)

    return [(seconds(first, -MARGIN_S), seconds(last, MARGIN_S)) for first, last in last_hops.items()]
