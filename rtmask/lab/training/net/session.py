"""One training run's network and optimisers: steps, and checkpoints to resume from."""

import ctypes
import pickle
import platform
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from rtmask.atomic import replacing
from rtmask.dsp.frame import BANDS
from rtmask.estimators.net.shape import CORE_LAYERS
from rtmask.lab.training.loss import LossWeights, dot, frame_loss, sound_loss, upper_loss
from rtmask.lab.training.net.batches import DELAYS_MS, WHOLE_BAND_CLIPS, Batch
from rtmask.lab.training.net.heard import heard
from rtmask.lab.training.net.network import Network, fresh_state

WEIGHTS = LossWeights(
    waveform=3.0, envelope=12.0, lost_speech=3.0, disturbance=3.0, lost_voice=8.0, left_noise=0.5
)
UPPER_WEIGHTS = LossWeights(spectrum=2.0, waveform=1.5, lost_speech=0.4, left_noise=0.4)
GAIN_FLOOR = 5e-3  # Noise that is this far down is not chased further.
PAUSE_GAIN = 0.02
MASK_WEIGHT = 2.0
VOICE_WEIGHT = 0.8
WARM_UP_STEPS = 100
DECAY_SHARE = 0.7
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


def _keep_freed_memory() -> None:
    """glibc hands large blocks back at once. Faulting them in again would take two fifths of each step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


def _floored(gain: Tensor) -> Tensor:
    return GAIN_FLOOR + (1 - GAIN_FLOOR) * gain


class Session:
    """`frame_weights` are those of the labels that follow the bands': the voice's, and any more.

    With `upper_band_only` the core stays as it is, and batches hold only their clips at 48 kHz.
    """

    def __init__(
        self,
        network: Network,
        learning_rate: float,
        device: str | None = None,
        frame_weights: tuple[float, ...] = (VOICE_WEIGHT,),
        sound_weights: LossWeights = WEIGHTS,
        upper_band_only: bool = False,
    ) -> None:
        _keep_freed_memory()
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        # A GPU waits for the mixing at any precision.
        self.bfloat16 = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        self.network, self.learning_rate = network.to(self.device), learning_rate
        for name in CORE_LAYERS:
            network.layers[name].requires_grad_(not upper_band_only)
        self.clips = WHOLE_BAND_CLIPS if upper_band_only else len(DELAYS_MS)
        matrices = [p for p in network.parameters() if p.ndim == 2]
        self.optimisers = [
            torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam([p for p in network.parameters() if p.ndim != 2], fused=True),
        ]
        self.state = fresh_state(self.clips, self.device)
        self.upper_state = fresh_state(WHOLE_BAND_CLIPS, self.device)
        self.frame_weights = torch.tensor(frame_weights, device=self.device)
        self.sound_weights = sound_weights
        self.steps, self.seconds = 0, 0.0

    def loss(self, batch: Batch) -> Tensor:
        """It moves the LSTMs' state on."""
        features, noisy, clean, labels = (torch.as_tensor(part, device=self.device) for part in batch.core)
        for held in (*self.state.values(), *self.upper_state.values()):
            held *= torch.as_tensor(~batch.fresh[: held.shape[1], None, None], device=self.device)
        gain, log_odds, context = self.network(
            features, dot(noisy, noisy), self.state, bfloat16=self.bfloat16
        )
        surprise = functional.binary_cross_entropy_with_logits(
            log_odds[..., : labels.shape[2]], labels, reduction="none"
        ).mean((0, 1))
        masked = heard(_floored(gain)[:, :, None] * noisy)
        loss = sound_loss(masked, noisy, clean, self.sound_weights)
        loss = loss + frame_loss(masked, noisy, clean, PAUSE_GAIN, self.sound_weights)
        if batch.upper is not None:
            features, noisy, clean = (torch.as_tensor(part, device=self.device) for part in batch.upper)
            gain = self.network.upper_gain(features, context[:, :WHOLE_BAND_CLIPS], self.upper_state)
            loss = loss + upper_loss(_floored(gain), noisy, clean, UPPER_WEIGHTS)
        return loss + MASK_WEIGHT * surprise[:BANDS].mean() + surprise[BANDS:] @ self.frame_weights

    def step(self, batch: Batch, share_done: float) -> float:
        """Learn from one batch. The learning rate falls to zero as `share_done` reaches 1."""
        loss = self.loss(batch)
        loss.backward()
        self.steps += 1
        finite = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 12.0).isfinite()
        for optimiser in self.optimisers:
            schedule = min(self.steps / WARM_UP_STEPS, 1, (1 - share_done) / DECAY_SHARE)
            optimiser.param_groups[0]["lr"] = self.learning_rate * schedule
            if finite:
                optimiser.step()
            optimiser.zero_grad()
        return loss.item()

    def save(self, path: Path) -> None:
        saved = {
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "progress": (self.steps, self.seconds, self.learning_rate),
        }
        with replacing(path) as partial:
            torch.save(saved, partial)

    def resume(self, path: Path) -> None:
        try:
            saved = torch.load(path, self.device, weights_only=True)
            self.network.load_state_dict(saved["network"])
            for optimiser, state in zip(self.optimisers, saved["optimisers"], strict=True):
                optimiser.load_state_dict(state)
            self.steps, self.seconds, self.learning_rate = saved["progress"]
        except (pickle.UnpicklingError, EOFError, RuntimeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is not a checkpoint of this network: remove it to start afresh"
            ) from error
