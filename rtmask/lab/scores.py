"""How close a mask is to the ideal one, and how close a sound is to the clean speech."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtmask.lab.corpus import RATE
from rtmask.mask import Mask

# PESQ is specified for short utterances, and its reference code overruns a table at 50 bursts of speech.
_PESQ_SECONDS = 16
LOWEST_PESQ = 1.0
_MUTED_DB = -30


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else math.nan


@dataclass(frozen=True, repr=False)
class MaskScore:
    """Counts of units, and the rates that follow, in percent. Add scores to pool them.

    The rate of an empty class is NaN.
    """

    true_positives: int = 0
    false_negatives: int = 0
    false_positives: int = 0
    true_negatives: int = 0

    @property
    def counts(self) -> tuple[int, int, int, int]:
        return self.true_positives, self.false_negatives, self.false_positives, self.true_negatives

    @property
    def hit(self) -> float:
        return _percent(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def false_alarm(self) -> float:
        return _percent(self.false_positives, self.false_positives + self.true_negatives)

    @property
    def hit_minus_fa(self) -> float:
        return self.hit - self.false_alarm

    @property
    def accuracy(self) -> float:
        return _percent(self.true_positives + self.true_negatives, sum(self.counts))

    def __add__(self, other: "MaskScore") -> "MaskScore":
        return MaskScore(*(mine + theirs for mine, theirs in zip(self.counts, other.counts, strict=True)))

    def __radd__(self, start: int) -> "MaskScore":
        """Lets `sum` begin with its 0."""
        return self if start == 0 else NotImplemented

    def __repr__(self) -> str:
        rates = (
            f"{name}={getattr(self, name):.1f}" for name in ("hit", "false_alarm", "hit_minus_fa", "accuracy")
        )
        return f"MaskScore({', '.join(rates)})"


def _units(mask: Mask | ArrayLike, name: str) -> NDArray[np.bool_]:
    units = np.asarray(mask.binary if isinstance(mask, Mask) else mask)
    if units.dtype != bool and not np.isin(units, (0, 1)).all():
        raise ValueError(f"{name} must hold only 0 and 1: compare probabilities with a threshold first")
    return units.astype(bool, copy=False)


def score_mask(mask: Mask | ArrayLike, ideal: Mask | ArrayLike) -> MaskScore:
    """Compare a mask with the ideal one, unit by unit. Each is a `Mask`, or an array of 0 and 1."""
    estimate, truth = _units(mask, "mask"), _units(ideal, "ideal")
    if estimate.shape != truth.shape:
        raise ValueError(
            f"the masks have the shapes {estimate.shape} and {truth.shape}: use one recording and grid"
        )
    if (
        isinstance(mask, Mask)
        and isinstance(ideal, Mask)
        and not np.allclose(mask.frequencies, ideal.frequencies)
    ):
        raise ValueError("the masks have different bands: scores need both on one grid")
    hits, passed, speech = (int(np.count_nonzero(units)) for units in (estimate & truth, estimate, truth))
    return MaskScore(hits, speech - hits, passed - hits, truth.size - speech - passed + hits)


class SoundScores(NamedTuple):
    """A score is NaN only where the clean speech leaves it undefined, as with under 0.4 s of it."""

    pesq: float  # Wide-band, ITU-T P.862.2.
    stoi: float
    si_sdr: float  # In dB.


def si_sdr(clean: NDArray[Any], processed: NDArray[Any]) -> float:
    """The scale-invariant signal-to-distortion ratio in dB, within +-120."""
    reference, estimate = (signal - signal.mean(dtype=float) for signal in (clean, processed))
    target = reference * (estimate @ reference) / max(reference @ reference, 1e-30)
    ratio = (target @ target) / max(np.square(estimate - target).sum(), 1e-30)
    return float(10 * np.log10(np.clip(ratio, 1e-12, 1e12)))


def _pesq(clean: NDArray[Any], processed: NDArray[Any]) -> float:
    """The mean over equal pieces that hold speech. One that was muted has the lowest score."""
    import pesq

    def measure(reference: NDArray[Any], degraded: NDArray[Any]) -> float:
        return float(pesq.pesq(RATE, reference, degraded, "wb", pesq.PesqError.RETURN_VALUES))

    def power_gain(reference: NDArray[Any], degraded: NDArray[Any]) -> float:
        return float(np.square(degraded, dtype=float).sum() / np.square(reference, dtype=float).sum())

    pieces, scores = math.ceil(len(clean) / (_PESQ_SECONDS * RATE)), []
    for reference, degraded in zip(
        np.array_split(clean, pieces), np.array_split(processed, pieces), strict=True
    ):
        if not reference.any():
            continue
        # PESQ levels each piece by itself, and would bring one that is all but silent back.
        is_heard = power_gain(reference, degraded) > 10 ** (_MUTED_DB / 10) * power_gain(clean, processed)
        if is_heard and (score := measure(reference, degraded)) > 0:  # Error codes are negative.
            scores.append(score)
        elif measure(reference, reference) > 0:
            scores.append(LOWEST_PESQ)
    return float(np.mean(scores)) if scores else math.nan


def _stoi(clean: NDArray[Any], processed: NDArray[Any]) -> float:
    import pystoi

    if len(clean) < 0.4 * RATE:
        return math.nan
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Not enough STFT frames")  # It would go on to return 1e-5.
        try:
            return float(pystoi.stoi(clean, processed, RATE))
        except RuntimeWarning:
            return math.nan


def sound_scores(clean: NDArray[Any], processed: NDArray[Any]) -> SoundScores:
    """Score 16 kHz mono floats against the clean speech, of the same length and timing."""
    if clean.ndim != 1 or clean.shape != processed.shape or not clean.size:
        raise ValueError(
            f"both signals must be mono and equally long, not {clean.shape} and {processed.shape}"
        )
    if not (np.isfinite(clean).all() and np.isfinite(processed).all()):
        raise ValueError("the signals must not hold NaN or infinity")
    return SoundScores(_pesq(clean, processed), _stoi(clean, processed), si_sdr(clean, processed))
