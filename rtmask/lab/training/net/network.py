"""The network in torch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtmask.dsp.frame import BANDS, CORE_BINS, PADDED_BANDS
from rtmask.estimators.net.bands import NET_BANDS, PLAIN_BINS, WIDE_TRIANGLES
from rtmask.estimators.net.features import EDGE_BANDS, FEATURES
from rtmask.estimators.net.shape import (
    FACTORS,
    LAYERS,
    LSTMS,
    UPPER_BANDS,
    UPPER_FEATURES,
    UPPER_WIDTH,
    WIDTH,
    Layer,
)
from rtmask.estimators.net.upper import HEARD_BANDS, PLACES
from rtmask.lab.training.loss import MEL_FILTERS

State = dict[str, Tensor]  # For each LSTM, its outputs and its cells: (2, clips, positions, units).


class _Dense(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer
        self.weight = nn.Parameter(torch.randn(layer.outputs, layer.inputs) * layer.inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(layer.positions * layer.outputs))

    def forward(self, x: Tensor) -> Tensor:
        """(frames, inputs at all positions) to (frames, outputs at all positions)."""
        windows = x.reshape(len(x), -1, self.layer.stride)
        if self.layer.inputs > self.layer.stride:  # Overlapping by half. unfold's gradient is slow.
            windows = torch.cat([windows[:, :-1], windows[:, 1:]], dim=2)
        y = functional.linear(windows.reshape(-1, self.layer.inputs), self.weight).reshape(len(x), -1)
        return y + self.bias.to(y.dtype)


def fresh_state(clips: int, device: torch.device | None = None) -> State:
    return {
        name: torch.zeros(2, clips, layer.positions, layer.inputs // 2, device=device)
        for name, layer in LSTMS.items()
    }


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict(
            {
                name: nn.LSTM(layer.inputs // 2, layer.inputs // 2) if name in LSTMS else _Dense(layer)
                for name, layer in LAYERS.items()
            }
        )
        with torch.no_grad():
            for name in ("local_gain", "global_gain", "mask", "upper_gain"):
                self.layers[name].weight *= 0.1
        self.register_buffer(
            "wide_to_bins", torch.tensor(WIDE_TRIANGLES.T, dtype=torch.float32), persistent=False
        )
        self.register_buffer("places", torch.tensor(PLACES), persistent=False)
        self.register_buffer("mel_filters", torch.tensor(MEL_FILTERS).float(), persistent=False)

    def forward(
        self, features: Tensor, power: Tensor, state: State, *, bfloat16: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """From (time, clips, ...) to the core bins' gain, the log odds of the 25 bands, the voice and any
        further labels, and the context that `upper_gain` takes.

        It moves `state` on to the last frame.
        """
        time, clips = features.shape[:2]
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            x = features.reshape(time * clips, NET_BANDS * FEATURES).to(
                torch.bfloat16 if bfloat16 else torch.float32
            )
            log_odds, context = self._gain(x, state)
        band_gain = torch.sigmoid(log_odds.float())
        gain = torch.cat([band_gain[:, :PLAIN_BINS], band_gain[:, PLAIN_BINS:] @ self.wide_to_bins], dim=1)
        with torch.no_grad():
            power = power.reshape(-1, CORE_BINS)
            mean_gain = (gain * power) @ self.mel_filters / (power @ self.mel_filters + 1e-28)
            evidence = functional.pad(
                torch.log((mean_gain + 0.01) / (1.01 - mean_gain)), (0, PADDED_BANDS - BANDS)
            )
        context = torch.cat([context.float(), evidence], dim=1)
        mask = self.layers["mask"](context)
        return (
            gain.reshape(time, clips, -1),
            mask.reshape(time, clips, -1),
            context.detach().reshape(time, clips, -1),
        )

    def upper_gain(self, features: Tensor, context: Tensor, state: State) -> Tensor:
        """From (time, clips, ...) to the gain of each bin above the core. The core learns nothing from it."""
        layers, (time, clips) = self.layers, features.shape[:2]
        bands, details = features.flatten(0, 1).tensor_split([HEARD_BANDS * UPPER_FEATURES], dim=1)
        down = layers["upper_down"](bands).relu_()
        squeezed = layers["upper_squeeze"](torch.cat([down, context.flatten(0, 1)], dim=1)).relu_()
        up = (layers["upper_expand"](squeezed) + down).relu_().reshape(len(down), -1, UPPER_WIDTH)
        factors = layers["upper_gain"](torch.cat([up, self._lstm("upper_lstm", up, state)], dim=2))
        offset, *slopes = factors.reshape(-1, UPPER_BANDS, FACTORS, 1).unbind(2)
        terms = self.places, *details.reshape(len(down), 2, UPPER_BANDS, -1).unbind(1)
        for slope, term in zip(slopes, terms, strict=True):
            offset = torch.addcmul(offset, slope, term)
        return torch.sigmoid(offset).reshape(time, clips, -1)

    def _lstm(self, name: str, x: Tensor, state: State) -> Tensor:
        """The outputs, in the shape of `x`."""
        before = state[name].to(x.dtype).flatten(1, 2)
        output, after = self.layers[name](x.reshape(-1, *before.shape[1:]), before.split(1))
        state[name] = torch.cat(after).detach().float().reshape(state[name].shape)
        return output.reshape(x.shape)

    def _gain(self, x: Tensor, state: State) -> tuple[Tensor, Tensor]:
        layers = self.layers
        down_1 = layers["down_1"](functional.pad(x, (EDGE_BANDS * FEATURES,) * 2)).relu_()
        down_2 = layers["down_2"](functional.pad(down_1, (WIDTH, WIDTH))).relu_()
        down_3 = layers["down_3"](down_2).relu_()
        context = layers["squeeze"](down_3)
        context = context + self._lstm("lstm_1", context, state)
        context = context + self._lstm("lstm_2", context, state)
        up = (layers["expand"](context) + down_3).relu_()
        up = (layers["up_3"](up) + down_2).relu_().reshape(len(x), -1, WIDTH)
        up = (layers["up_2"](torch.cat([up, self._lstm("local_lstm", up, state)], dim=2)) + down_1).relu_()
        up = layers["mix"](up).relu_()
        return layers["local_gain"](up) + layers["global_gain"](context), context
