"""The network's training batches, with features from the live kernels."""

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
FIRST_WORD_SHARE = 0.07


def _features_only(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    update_features(plan, frame, memory)


_FEATURE_MODEL = Model.blank(Estimator("features", _features_only, FEATURE_MEMORY, gives_gain=True))


def net_features(noisy: Signal, rate: int = RATE, delay_ms: int = 32) -> NDArray[np.float32]:
    """What the network reads every 16 ms."""
    engine = Engine(rate, 1, Options(model=_FEATURE_MODEL, delay_ms=delay_ms))
    watched = engine.estimator_memory["features"][0, EDGE_BANDS : EDGE_BANDS + NET_BANDS]
    hops_per_step = len(engine.estimator_memory)
    return engine.trace(noisy, watched)[0][hops_per_step - 1 :: hops_per_step]


def batches(scenes: Scenes, delays_ms: list[int], seed: int) -> Iterator[tuple[Example, NDArray[np.bool_]]]:
    """Chunks of one running scene for each delay in the list, and which clips start with fresh LSTMs.

    The LSTMs' state is carried through a scene, and at times into the next, so that it cannot come to
    depend on a recent start.
    """
    rng = np.random.default_rng(seed)

    def chunks(delay_ms: int) -> Iterator[tuple[Example, bool]]:
        while True:
            if rng.random() < FIRST_WORD_SHARE:
                yield draw_first_word(scenes, CHUNK_FRAMES, delay_ms, net_features), True
            frames = CHUNK_FRAMES * rng.choice([1, 2, 3, 6], p=[0.2, 0.55, 0.2, 0.05])
            example = draw_example(scenes, rng, frames, delay_ms, net_features)
            for start in range(0, frames, CHUNK_FRAMES):
                yield (
                    Example(*(part[start : start + CHUNK_FRAMES] for part in example)),
                    start == 0 and rng.random() < 0.7,
                )

    for clips in zip(*map(chunks, delays_ms), strict=True):
        examples, fresh = zip(*clips, strict=True)
        yield stack(examples), np.array(fresh)
