"""Four noises by four conditions, for the published systems, their causal versions and the shipped models.

Results are plain data. results["hit_minus_fa"][version][system][noise][condition] is the mean over the
test SNRs of the HIT-FA pooled over the sentences. Versions are "published", "warm", "cold" and "shipped".
The shipped models have no "Noise" condition: they know none of the noises, even in "Matched".
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmask.lab.corpus import RATE
from rtmask.lab.ideal import ideal_mask
from rtmask.lab.may_gerkmann.front_ends import View, views
from rtmask.lab.may_gerkmann.material import CONDITIONS, NOISES, WARM_UP_SAMPLES, WARM_UP_STEPS, Material
from rtmask.lab.may_gerkmann.systems import Labels, Systems
from rtmask.lab.mixing import Mixture
from rtmask.lab.parallel import run_jobs
from rtmask.lab.scores import score_mask
from rtmask.mask import estimate_mask
from rtmask.progress import Progress

SHIPPED = ("gmm", "net")
Results = dict[str, Any]
Scores = dict[tuple[str, str, str, str], float]  # By version, system, noise and condition.


class _Truth:
    """The ideal masks of some mixtures' sentences, end to end."""

    def __init__(self, mixtures: Sequence[Mixture]) -> None:
        masks = [
            ideal_mask(m.speech[WARM_UP_SAMPLES:], m.noise[WARM_UP_SAMPLES:], RATE).binary for m in mixtures
        ]
        self.labels: Labels = np.concatenate(masks)
        self._snrs_db = np.repeat([mixture.snr_db for mixture in mixtures], [len(mask) for mask in masks])

    def hit_minus_fa(self, mask: NDArray[np.bool_]) -> float:
        groups = (self._snrs_db == snr_db for snr_db in np.unique(self._snrs_db))
        return float(np.mean([score_mask(mask[rows], self.labels[rows]).hit_minus_fa for rows in groups]))


def _observe(mixtures: Iterable[Mixture], *versions: str) -> tuple[dict[str, list[View]], _Truth]:
    listed = list(mixtures)
    seen = [views(mixture.noisy, WARM_UP_STEPS, versions) for mixture in listed]
    return {version: [each[version] for each in seen] for version in versions}, _Truth(listed)


def _train_and_test(material: Material, noise: str, unseen: bool) -> tuple[Scores, dict[str, list[float]]]:
    """Train on one noise, or on the three others, and test in it. Also returns the published SPPs' curves."""
    known = [other for other in NOISES if other != noise] if unseen else [noise]
    seen, truth = _observe(material.training_mixtures(known), "published", "warm")
    published, causal = (
        Systems(seen.pop(version), truth.labels, material.seed) for version in ("published", "warm")
    )
    scores = {}
    for condition in CONDITIONS[-1:] if unseen else CONDITIONS[:-1]:
        seen, truth = _observe(material.test_mixtures(noise, condition), "published", "warm", "cold")
        for version, systems in (("published", published), ("warm", causal), ("cold", causal)):
            for system, mask in systems.masks(seen.pop(version)).items():
                scores[version, system, noise, condition] = truth.hit_minus_fa(mask)
    return scores, {name: published.curves[name] for name in ("SPP1", "SPP2")}


def _test_shipped(material: Material, noise: str, condition: str) -> Scores:
    mixtures = list(material.test_mixtures(noise, condition))
    truth, scores = _Truth(mixtures), {}
    for name in SHIPPED:
        masks = [estimate_mask(m.noisy[WARM_UP_SAMPLES:], RATE, estimator=name).binary for m in mixtures]
        scores["shipped", name, noise, condition] = truth.hit_minus_fa(np.concatenate(masks))
    return scores


def _nested(parts: Iterable[Scores]) -> Results:
    tree: Results = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for scores in parts:
        for (version, system, noise, condition), score in scores.items():
            tree[version][system][noise][condition] = round(score, 2)
    return {
        version: {name: dict(rows) for name, rows in systems.items()} for version, systems in tree.items()
    }


def describe(material: Material) -> Results:
    """Enough to tell whether two runs had the same material."""
    speech = material.training.sentences + material.test.sentences
    return {
        "sentences": len(material.test.sentences),
        "speech_seconds": round(sum(map(len, speech)) / RATE, 3),
        "noises": material.sources,
        "rooms": len(material.rooms),
        "seed": material.seed,
    }


def run_experiment(material: Material, progress: Progress, earlier: Results | None = None) -> Results:
    """With `earlier` results on the same material, only the shipped models are scored again."""
    if earlier is not None and earlier.get("material") != describe(material):
        raise ValueError("the earlier results are of other material: give the options that made them")
    tests = [(material, noise, condition) for noise in NOISES for condition in CONDITIONS[:-1]]
    shipped = _nested(run_jobs(_test_shipped, tests, len(tests), "Scoring the shipped models", progress))
    if earlier is not None:
        return earlier | {"hit_minus_fa": earlier["hit_minus_fa"] | shipped}
    jobs = [(material, noise, unseen) for unseen in (False, True) for noise in NOISES]
    outcomes = run_jobs(_train_and_test, jobs, len(jobs), "Training and testing", progress)
    return {
        "material": describe(material),
        "hit_minus_fa": _nested(scores for scores, _ in outcomes) | shipped,
        "curves": {noise: curves for noise, (_, curves) in zip(NOISES, outcomes, strict=False)},
    }


def score_grid(results: Results, version: str, system: str) -> NDArray[np.float64]:
    """HIT-FA as (noises, conditions), with NaN for a condition that the system does not have."""
    scores = results["hit_minus_fa"][version][system]
    return np.array([[scores[noise].get(condition, np.nan) for condition in CONDITIONS] for noise in NOISES])
