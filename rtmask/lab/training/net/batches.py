"""The network's training batches, with features from the live kernels."""

import collections
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmask.dsp.frame import CORE_BINS
from rtmask.engine import Engine
from rtmask.estimators.interface import Estimator, Model
from rtmask.estimators.net.bands import NET_BANDS
from rtmask.estimators.net.features import EDGE_BANDS, FEATURE_MEMORY, FEATURES, update_features
from rtmask.estimators.net.upper import UPPER_FEATURE_MEMORY, update_upper_features
from rtmask.kernels.memory import Record, layout
from rtmask.lab.corpus import RATE, Signal
from rtmask.lab.training.examples import Example, draw_example, draw_first_word
from rtmask.lab.training.scenes import Scenes
from rtmask.options import Options

# Of a batch's clips. One network serves all the windows. The first few clips may be at 48 kHz.
DELAYS_MS = [32] * 5 + [8] + [32] * 18 + [16] + [8] * 6 + [4]
WHOLE_BAND_CLIPS = 6
CHUNK_FRAMES = 125
CHUNKS_SHARES = {1: 0.15, 2: 0.52, 3: 0.24, 6: 0.085, 30: 0.005}  # Of scenes that are so many chunks long.
FIRST_WORD_SHARE = 0.07
FRESH_SHARE = 0.7
USES_PER_SCENE = 3
POOLED_PER_CLIP = 12
CORE_FEATURES = NET_BANDS * FEATURES


class Batch(NamedTuple):
    core: Example
    upper: list[Any] | None  # The first clips' features, noisy and clean spectra above the core.
    fresh: NDArray[np.bool_]  # Which clips start with fresh LSTMs.


def _features_only(plan: Record, frame: Record, memory: Record, weights: Record) -> None:
    update_features(plan, frame, memory.core)
    if plan.bins > CORE_BINS:
        update_upper_features(plan, frame, memory.core.level, memory.upper)


_MEMORY = layout(core=FEATURE_MEMORY, upper=UPPER_FEATURE_MEMORY)
_FEATURE_MODEL = Model.blank(Estimator("features", _features_only, _MEMORY, gives_gain=True))


def net_features(noisy: Signal, rate: int = RATE, delay_ms: int = 32) -> NDArray[np.float32]:
    """What the network reads every 16 ms: the core's features, then at higher rates the upper band's."""
    engine = Engine(rate, 1, Options(model=_FEATURE_MODEL, delay_ms=delay_ms))
    return traced_features(engine, noisy, engine.estimator_memory["core"], engine.estimator_memory["upper"])


def traced_features(engine: Engine, noisy: Signal, core: Any, upper: Any) -> NDArray[np.float32]:
    """`core` and `upper` are views of the feature memories in `engine`."""
    watched = [core["features"][0, EDGE_BANDS : EDGE_BANDS + NET_BANDS].reshape(-1)]
    if engine.rate > RATE:
        watched += [upper["features"][0].reshape(-1), *upper["details"][0, :, CORE_BINS:]]
    return np.concatenate(engine.trace(noisy, *watched), axis=1)


def draw_scene(source: Scenes, rng: np.random.Generator, delay_ms: int) -> tuple[Example, float]:
    """A whole number of chunks, and the chance that it starts with fresh LSTMs."""
    if rng.random() < FIRST_WORD_SHARE:
        return draw_first_word(source, CHUNK_FRAMES, delay_ms, net_features), 1.0
    frames = CHUNK_FRAMES * rng.choice(list(CHUNKS_SHARES), p=list(CHUNKS_SHARES.values()))
    return draw_example(source, rng, frames, delay_ms, net_features), FRESH_SHARE


def batches(
    scenes: Scenes,
    whole_band_scenes: Scenes | None,
    seed: int,
    clip_count: int = len(DELAYS_MS),
    draw: Callable[[Any, np.random.Generator, int], tuple[Example, float]] = draw_scene,
    pooled_per_clip: int = POOLED_PER_CLIP,
) -> Iterator[Batch]:
    """Chunks of one running scene for each clip.

    The LSTMs' state is carried through a scene, and at times into the next, so that it cannot come to
    depend on a recent start.
    """
    rng = np.random.default_rng(seed)

    def reused(source: Scenes, delay_ms: int, clips: int) -> Iterator[tuple[Example, float]]:
        """Mixing a scene costs half as much as learning from it, so each comes up a few times."""
        pool: collections.deque[tuple[Example, float]] = collections.deque(maxlen=pooled_per_clip * clips)
        while True:
            if rng.random() < max(1 / USES_PER_SCENE, 1 - len(pool) / (pooled_per_clip * clips)):
                pool.append(draw(source, rng, delay_ms))
                yield pool[-1]
            else:
                yield pool[rng.integers(len(pool))]

    def chunks(supply: Iterator[tuple[Example, float]]) -> Iterator[tuple[Example, bool]]:
        for example, fresh_share in supply:
            for start in range(0, len(example.labels), CHUNK_FRAMES):
                chunk = Example(*(part[start : start + CHUNK_FRAMES] for part in example))
                yield chunk, start == 0 and rng.random() < fresh_share

    sources = [whole_band_scenes or scenes] * WHOLE_BAND_CLIPS + [scenes] * (
        len(DELAYS_MS) - WHOLE_BAND_CLIPS
    )
    kinds = list(zip(sources, DELAYS_MS, strict=True))[:clip_count]
    supplies = {kind: reused(*kind, clips) for kind, clips in collections.Counter(kinds).items()}
    for clips in zip(*(chunks(supplies[kind]) for kind in kinds), strict=True):
        examples, fresh = zip(*clips, strict=True)
        features, noisy, clean, labels = zip(*examples, strict=True)
        parts = (features, CORE_FEATURES), (noisy, CORE_BINS), (clean, CORE_BINS)
        core = [np.stack([clip[..., :cut] for clip in part], axis=1) for part, cut in parts]
        upper = [
            np.stack([clip[..., cut:] for clip in part[:WHOLE_BAND_CLIPS]], axis=1) for part, cut in parts
        ]
        yield Batch(
            Example._make([*core, np.stack(labels, axis=1)]),
            upper if whole_band_scenes else None,
            np.array(fresh),
        )
