"""The options that all interfaces share, and their limits. Light to import."""

import numbers
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from rtmask.estimators.interface import Model

LOWEST_RATE_HZ = 8_000
HIGHEST_RATE_HZ = 192_000
MAX_CHANNELS = 32
DELAYS_MS = (32, 16, 8, 4)
VOICES = ("all", "nearest")


class Keywords(TypedDict, total=False):
    """The fields of `Options`, as keyword arguments."""

    estimator: str | None
    model: "str | os.PathLike[str] | Model | None"
    mask: Literal["soft", "binary"] | str
    threshold: float | None
    max_attenuation: float | None
    delay_ms: int
    lookahead: int
    link_channels: bool
    voices: Literal["all", "nearest"] | str | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to mask.

    estimator: "spp", "gmm", "svm" or "net". Default: the one that `model` is for, else "spp".
    model: a file written by `rtmask train`, in place of the shipped weights.
    mask: "soft" sounds best; "binary" applies the papers' 0/1 mask.
    threshold: the mask's decision threshold, between 0 and 1. Default: the model's tuned one.
    max_attenuation: the most that anything is turned down, in dB; 0 passes audio unchanged. Default: the
        estimator's own.
    delay_ms: the algorithmic delay: 32, 16, 8 or 4.
    lookahead: future frames in the neighbourhood, 0 to 2. Each adds half of `delay_ms` to the delay.
    link_channels: one gain for all channels, as for binaural sound. Otherwise no channel suffers for another.
    voices: "nearest" keeps the talker at the microphone and turns bystanders down. It means "net". Default:
        those that `model` was trained for, else "all".
    """

    estimator: str | None = None
    model: "str | os.PathLike[str] | Model | None" = None
    mask: str = "soft"
    threshold: float | None = None
    max_attenuation: float | None = None
    delay_ms: int = 32
    lookahead: int = 0
    link_channels: bool = False
    voices: str | None = None

    def __post_init__(self) -> None:
        if self.mask not in ("soft", "binary"):
            raise ValueError(f"mask must be 'soft' or 'binary', not {self.mask!r}")
        if self.threshold is not None and not (_is_number(self.threshold) and 0 <= self.threshold <= 1):
            raise ValueError(f"threshold must be between 0 and 1, not {self.threshold!r}")
        if self.max_attenuation is not None and not (
            _is_number(self.max_attenuation) and self.max_attenuation >= 0
        ):
            raise ValueError(
                f"max_attenuation must be 0 dB or more, such as 20, not {self.max_attenuation!r}"
            )
        if self.delay_ms not in DELAYS_MS:
            raise ValueError(f"delay_ms must be 32, 16, 8 or 4, not {self.delay_ms!r}")
        if self.lookahead not in (0, 1, 2):
            raise ValueError(f"lookahead must be 0, 1 or 2 frames, not {self.lookahead!r}")
        if self.link_channels not in (False, True):
            raise ValueError(f"link_channels must be True or False, not {self.link_channels!r}")
        if self.voices is not None:
            check_voices(self.voices, self.estimator)


def check_voices(voices: str, estimator: str | None) -> None:
    if voices not in VOICES:
        raise ValueError(f"voices must be 'all' or 'nearest', not {voices!r}")
    if voices == "nearest" and estimator not in (None, "net"):
        raise ValueError(f"only the estimator 'net' can keep the nearest voice, not {estimator!r}")


def _is_number(value: object) -> bool:
    return isinstance(value, float | int | numbers.Real)


def checked_rate(rate: float) -> int:
    if not (_is_number(rate) and LOWEST_RATE_HZ <= rate <= HIGHEST_RATE_HZ and rate == int(rate)):
        raise ValueError(
            f"rate must be a whole number of Hz from {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ}, not {rate!r}"
        )
    return int(rate)


def checked_channels(channels: int) -> int:
    if channels not in range(1, MAX_CHANNELS + 1):
        raise ValueError(f"channels must be from 1 to {MAX_CHANNELS}, not {channels!r}")
    return int(channels)
