"""Fitting the constants that turn an estimator's mask into a soft gain and a voice probability."""

import collections
import functools
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from rtmask.dsp.frame import BANDS, CORE_BINS
from rtmask.dsp.gain import BIN_CUE_COUNT, FRAME_CUE_COUNT, GAIN_RULE
from rtmask.engine import Engine
from rtmask.estimators.interface import Model
from rtmask.kernels.memory import allocate
from rtmask.lab.corpus import Signal
from rtmask.lab.training.examples import draw_example, draw_first_word, stack
from rtmask.lab.training.loss import LossWeights, frame_loss, sound_loss
from rtmask.lab.training.scenes import Scenes
from rtmask.options import Options
from rtmask.progress import Progress, no_progress

DELAYS_MS = [32, 32, 32, 8]  # Of a batch's clips.
WEIGHTS = LossWeights(first_word=0.0, lost_voice=10.0, left_noise=2.0)
VOICE_WEIGHT = 2.0
POOLED_BATCHES = 150
USES_PER_BATCH = 3
LEARNING_RATE = 0.008
_FIELDS = [name for name in GAIN_RULE.names or () if name != "tempered"]


def gain_cues(model: Model, noisy: Signal, rate: int, delay_ms: int) -> NDArray[np.float32]:
    """For every 16 ms, the live kernels' cues for all bins, followed by those for the frame."""
    engine = Engine(rate, 1, Options(model=model, delay_ms=delay_ms))
    return np.concatenate(engine.trace(noisy, *engine.cues), axis=1)


def apply_rule(rule: dict[str, torch.Tensor], cues: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """`rtmask.dsp.gain`'s rule with gradients: (frames, cues) to the gain and the voice's log odds."""
    bin_cues, frame_cues = (
        cues[:, :-FRAME_CUE_COUNT].reshape(-1, BIN_CUE_COUNT, CORE_BINS),
        cues[:, -FRAME_CUE_COUNT:],
    )
    voice_hinges = (frame_cues @ rule["voice_frame_weights"]).relu()
    offsets = (frame_cues @ rule["frame_weights"] + voice_hinges @ rule["voice_offset_weights"])[:, :, None]
    hinges = torch.baddbmm(offsets, rule["bin_weights"].expand(len(cues), -1, -1), bin_cues).relu_()
    log_odds = torch.bmm(rule["hinge_weights"].expand(len(cues), 1, -1), hinges)[:, 0] + rule["bin_bias"]
    return torch.sigmoid(log_odds), voice_hinges @ rule["voice_weights"]


def _examples(model: Model, scenes: Scenes, rng: np.random.Generator) -> Iterator[list[torch.Tensor]]:
    """Batches, each used several times. Some cues depend on the voice probability, so they are renewed."""
    features = functools.partial(gain_cues, model)
    pool: collections.deque[list[torch.Tensor]] = collections.deque(maxlen=POOLED_BATCHES)
    while True:
        if rng.random() < 0.2:
            examples = [draw_first_word(scenes, 62, delay_ms, features) for delay_ms in DELAYS_MS]
        else:
            frames = rng.choice([160, 256, 480], p=[0.4, 0.5, 0.1])
            examples = [draw_example(scenes, rng, frames, delay_ms, features) for delay_ms in DELAYS_MS]
        pool.append([torch.from_numpy(part) for part in stack(examples)])
        for _ in range(USES_PER_BATCH):
            yield pool[rng.integers(len(pool))]


def fit_gain_rule(
    model: Model, scenes: Scenes, *, steps: int = 2000, seed: int = 0, progress: Progress = no_progress
) -> None:
    """Replace `model.gain_rule`, starting from it unless it is blank."""
    rng = np.random.default_rng(seed)
    start, model.gain_rule = model.gain_rule[0], allocate(GAIN_RULE)
    for name in _FIELDS:
        guess = rng.normal(0, 0.2 * (name != "bin_bias"), start[name].shape)
        model.gain_rule[name] = start[name] if start["hinge_weights"].any() else guess
    model.gain_rule["tempered"] = True
    # The tensors share the model's memory, so the kernels always run the newest rule.
    rule = {name: torch.from_numpy(model.gain_rule[name][0]).requires_grad_() for name in _FIELDS}
    optimiser = torch.optim.Adam(rule.values(), fused=True)
    floor = 10 ** (-model.estimator.max_attenuation_db / 20)
    for step, (cues, noisy, clean, labels) in zip(range(steps), _examples(model, scenes, rng), strict=False):
        gain, voice = apply_rule(rule, cues.flatten(0, 1))
        gain = floor + (1 - floor) * gain.reshape(len(cues), -1, CORE_BINS)
        masked = gain[:, :, None] * noisy
        # The target keeps the noise at the floor, so that it is left even, and does not twinkle.
        loss = sound_loss(masked, noisy, torch.lerp(clean, noisy, floor), WEIGHTS)
        loss += frame_loss(masked, noisy, clean, floor, WEIGHTS)
        loss += VOICE_WEIGHT * functional.binary_cross_entropy_with_logits(
            voice, labels[..., BANDS].flatten()
        )
        loss += 0.05 * rule["bin_bias"][4:].diff().square().sum()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(rule.values(), 6.0)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        optimiser.step()
        progress("Fitting the gain", step + 1, steps)
