"""The network's training batches, with features from the live kernels."""

import collections
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rtmask.engine import Engine
from rtmask.estimators.interface import Estimator, Model
from rtmask.estimators.net.bands import NET_BANDS
from rtmask.estimators.net.features import EDGE_BANDS, FEATURE_MEMORY, update_features
from rtmask.kernels.memory import Record
from rtmask.lab.corpus import RATE, Signal
from rtmask.lab.training.examples import Example, draw_example, draw_first_word, stack
from rtmask.lab.training.scenes import Scenes
from rtmask.options import Options

CHUNK_FRAMES = 125
CHUNKS_SHARES = {1: 0.15, 2: 0.52, 3: 0.24, 6: 0.085, 30: 0.005}  # Of scenes that are so many chunks long.
FIRST_WORD_SHARE = 0.07
FRESH_SHARE = 0.7
USES_PER_SCENE = 3
POOLED_PER_CLIP = 12


def _features_only(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    update_features(plan, frame, memory)


_FEATURE_MODEL = Model.blank(Estimator("features", _features_only, FEATURE_MEMORY, gives_gain=True))


def net_features(noisy: Signal, rate: int = RATE, delay_ms: int = 32) -> NDArray[np.float32]:
    """What the network reads every 16 ms."""
    engine = Engine(rate, 1, Options(model=_FEATURE_MODEL, delay_ms=delay_ms))
    watched = engine.estimator_memory["features"][0, EDGE_BANDS : EDGE_BANDS + NET_BANDS]
    return engine.trace(noisy, watched)[0]


def batches(scenes: Scenes, delays_ms: list[int], seed: int) -> Iterator[tuple[Example, NDArray[np.bool_]]]:
    """Chunks of one running scene for each delay in the list, and which clips start with fresh LSTMs.

    The LSTMs' state is carried through a scene, and at times into the next, so that it cannot come to
    depend on a recent start.
    """
    rng = np.random.default_rng(seed)

    def draw(delay_ms: int) -> tuple[Example, float]:
        if rng.random() < FIRST_WORD_SHARE:
            return draw_first_word(scenes, CHUNK_FRAMES, delay_ms, net_features), 1.0
        frames = CHUNK_FRAMES * rng.choice(list(CHUNKS_SHARES), p=list(CHUNKS_SHARES.values()))
        return draw_example(scenes, rng, frames, delay_ms, net_features), FRESH_SHARE

    def reused(delay_ms: int, clips: int) -> Iterator[tuple[Example, float]]:
        """Mixing a scene costs half as much as learning from it, so each comes up a few times."""
        pool: collections.deque[tuple[Example, float]] = collections.deque(maxlen=POOLED_PER_CLIP * clips)
        while True:
            if rng.random() < max(1 / USES_PER_SCENE, 1 - len(pool) / (POOLED_PER_CLIP * clips)):
                pool.append(draw(delay_ms))
                yield pool[-1]
            else:
                yield pool[rng.integers(len(pool))]

    def chunks(supply: Iterator[tuple[Example, float]]) -> Iterator[tuple[Example, bool]]:
        for example, fresh_share in supply:
            for start in range(0, len(example.labels), CHUNK_FRAMES):
                chunk = Example(*(part[start : start + CHUNK_FRAMES] for part in example))
                yield chunk, start == 0 and rng.random() < fresh_share

    supplies = {
        delay_ms: reused(delay_ms, clips) for delay_ms, clips in collections.Counter(delays_ms).items()
    }
    for clips in zip(*(chunks(supplies[delay_ms]) for delay_ms in delays_ms), strict=True):
        examples, fresh = zip(*clips, strict=True)
        yield stack(examples), np.array(fresh)
