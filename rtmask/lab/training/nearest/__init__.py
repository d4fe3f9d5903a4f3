"""Teaching the network to keep only the caller, for `voices="nearest"`."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import soxr
import torch
from numpy.typing import NDArray

from rtmask.dsp.frame import FRAMES_PER_SECOND
from rtmask.engine import Engine
from rtmask.estimators.interface import Model
from rtmask.estimators.net.features import EDGE_BANDS, FEATURES
from rtmask.estimators.net.nearest import CORE_ESTIMATOR, ESTIMATOR, GROUP_BANDS, WINDOW_FEATURE
from rtmask.lab.corpus import RATE, Signal
from rtmask.lab.training.examples import Example, make_example
from rtmask.lab.training.nearest.scenes import BystanderScenes
from rtmask.lab.training.net.batches import CHUNK_FRAMES, Batch, batches, traced_features
from rtmask.lab.training.net.course import Course
from rtmask.lab.training.net.network import Network
from rtmask.lab.training.net.session import Session
from rtmask.lab.training.scenes import Scenes
from rtmask.options import Options

CHUNKS_SHARES = {1: 0.12, 2: 0.13, 4: 0.3, 6: 0.25, 10: 0.14, 16: 0.06}
POOLED_PER_CLIP = 3  # Scenes are long, and take 1 to 3 MB a chunk.
NO_VOICE_SHARE = 0.03
TELEPHONE_SHARE = 0.1
STEPS_PER_MODEL = 25


class NearestCourse(Course):
    """The memory of the caller is made of the network's own decisions, and no gradient passes through it.

    So the features come from kernels that run a recent copy of the network. It then learns to live with its
    own mistakes, which a memory made from the clean speech would hide.
    """

    scenes = BystanderScenes
    frame_weights = (4.0, 4.0)  # The caller's voice; the nearness of whichever voice is heard.
    # In doubt, a bystander let through is the lesser harm.
    sound_weights = Course.sound_weights._replace(lost_speech=6.0, lost_voice=18.0, disturbance=1.5)

    def to_network(self, model: Model) -> Network:
        """One that kept all voices starts deaf to the memory, and reads the window from each first band."""
        network = super().to_network(model)
        if model.estimator.voices != "nearest":
            with torch.no_grad():
                weight = network.get_parameter("layers.down_1.weight")
                window = weight.view(len(weight), -1, FEATURES)[:, :, WINDOW_FEATURE]
                firsts, summed = range(EDGE_BANDS, window.shape[1], GROUP_BANDS), window.clone()
                window.zero_()
                for first, part in zip(firsts, summed.tensor_split(list(firsts[1:]), dim=1), strict=True):
                    window[:, first] = part.sum(dim=1)
        return network

    def to_model(self, network: Network, whole_band: bool = True) -> Model:
        estimator = ESTIMATOR if whole_band else CORE_ESTIMATOR
        return dataclasses.replace(super().to_model(network, whole_band), estimator=estimator)

    def batches(
        self, scenes: Scenes, whole_band: Scenes | None, seed: int, session: Session
    ) -> Iterator[Batch]:
        recent_model = functools.lru_cache(1)(lambda _: self.to_model(session.network))

        def draw(source: BystanderScenes, rng: np.random.Generator, delay_ms: int) -> tuple[Example, float]:
            # Always with fresh LSTMs, or one scene's caller would be remembered in the next.
            return draw_call(source, rng, delay_ms, recent_model(session.steps // STEPS_PER_MODEL)), 1.0

        return batches(scenes, whole_band, seed, session.clips, draw, POOLED_PER_CLIP)


def nearest_features(model: Model, noisy: Signal, rate: int, delay_ms: int) -> NDArray[np.float32]:
    engine = Engine(rate, 1, Options(model=model, delay_ms=delay_ms))
    memory = engine.estimator_memory["net"]
    return traced_features(engine, noisy, memory["inputs"], memory["upper"]["inputs"])


def draw_call(scenes: BystanderScenes, rng: np.random.Generator, delay_ms: int, model: Model) -> Example:
    """Its labels end with the nearness."""
    frames, kind = (
        CHUNK_FRAMES * rng.choice(list(CHUNKS_SHARES), p=list(CHUNKS_SHARES.values())),
        rng.random(),
    )
    snr_db = (45, 70) if kind < 0.1 else (20, 45) if kind < 0.65 else (-3, 20)
    call, rate = scenes.draw(frames / FRAMES_PER_SECOND, snr_db), scenes.rate
    speech, noise, nearness = call.speech, call.noise, call.nearness[:frames]
    if rng.random() < NO_VOICE_SHARE:
        speech, noise, nearness = 0 * speech, scenes.background(len(speech)), np.full(frames, 0.5, np.float32)
    if rate == RATE and rng.random() < TELEPHONE_SHARE:
        rate = RATE // 2
        speech, noise = soxr.resample(speech, RATE, rate), soxr.resample(noise, RATE, rate)
    example = make_example(speech, noise, rate, delay_ms, functools.partial(nearest_features, model))
    return example._replace(labels=np.column_stack([example.labels, nearness]))
