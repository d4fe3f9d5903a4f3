"""The experiment's tables and findings."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmask.atomic import replacing
from rtmask.lab.han_wang.experiment import SECOND_TABLE, Results
from rtmask.lab.han_wang.figures import PUBLISHED_STAGES, draw_noise_lengths, draw_stages
from rtmask.lab.han_wang.material import Condition
from rtmask.lab.han_wang.noise_length import APART, PLACES, SAME_STRETCH, label_of
from rtmask.lab.han_wang.published import CONDITIONS, PUBLISHED, SEEN_CONDITIONS, SEEN_NOISES, UNSEEN_NOISES
from rtmask.lab.han_wang.systems import RECIPES

_MEASURES = {"hit": "HIT", "false_alarm": "FA", "hit_minus_fa": "HIT-FA", "accuracy": "accuracy"}
_TITLES = {
    "han-wang-published": "Han-Wang",
    "han-wang": "Improved Han-Wang",
    "han-wang, clean pitch": "Improved Han-Wang, clean pitch",
    "kim": "Kim",
    "kim-median": "Kim, over the median",
    "ams-svm": "AMS-SVM",
    "ams-gmm": "AMS-GMM",
    "ams-svm-0db": "AMS-SVM, 0 dB criterion",
    "ams-svm, same stretch": "AMS-SVM, same stretch",
    "ams-gmm, same stretch": "AMS-GMM, same stretch",
}
_STAGES = {
    "classifier": "classifier alone",
    "own thresholds": "own thresholds",
    "own segmentation": "own thresholds, segmented",
    "re-thresholding": "pooled thresholds",
    "segmentation": "pooled thresholds, segmented",
    "context": "context stage (not in the paper)",
}

Values = NDArray[np.float64]


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines[1] = ["-" * width for width in widths]
        padded = (
            " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) for line in lines
        )
        return f"### {self.title}\n\n" + "\n".join(f"| {line} |" for line in padded)


def _name(condition: Condition) -> str:
    return f"{condition[0]}{'*' * (condition[0] in UNSEEN_NOISES)}, {condition[1]} dB"


def measured(results: Results, key: str, measure: str = "hit_minus_fa") -> Values:
    """One value for each condition that has `key`. A system's name alone means its last stage."""
    key = f"{key}: {RECIPES[key.partition(',')[0]].last_stage}" if key in _TITLES else key
    return np.array([getattr(scores[key], measure) for scores in results.scores.values() if key in scores])


def _by_condition(title: str, conditions: Sequence[Condition], columns: dict[str, list[Values]]) -> Table:
    """A column is our values, and the paper's if it has any."""

    def cells(pick: Callable[[Values], float]) -> list[str]:
        return [
            f"{pick(ours):.1f}" + "".join(f" ({pick(p):.1f})" for p in paper)
            for ours, *paper in columns.values()
        ]

    rows = [[_name(condition), *cells(itemgetter(i))] for i, condition in enumerate(conditions)]
    return Table(title, ["Noise, SNR", *columns], [*rows, ["mean", *cells(np.mean)]])


def _comparison(results: Results, title: str, names: dict[str, str], measures: Sequence[str]) -> Table:
    """`names` leads from the paper's systems to ours."""
    columns = {
        f"{_TITLES[ours].partition(',')[0]} {_MEASURES[measure]}": [
            measured(results, ours, measure),
            np.array([getattr(figures, measure) for figures in PUBLISHED[theirs].values()]),
        ]
        for theirs, ours in names.items()
        for measure in measures
    }
    return _by_condition(title, list(PUBLISHED[next(iter(names))]), columns)


def _by_noise_length(results: Results) -> Table:
    found = ([results.by_noise_length.get((role, place)) for place in PLACES] for role in SEEN_NOISES)
    rows = [
        [role, *("" if score is None else f"{score.hit_minus_fa:.1f}" for score in scores)]
        for role, scores in zip(SEEN_NOISES, found, strict=True)
    ]
    header = ["Noise", *map(label_of, PLACES)]
    return Table("AMS-SVM's HIT-FA, by the length of noise that training and test share", header, rows)


def _variants(results: Results) -> Table:
    """Means over the conditions, for every stage of every system."""
    first = results.scores[CONDITIONS[0]]
    labels = {
        f"{name}: {stage}": [title, _STAGES[stage]] for name, title in _TITLES.items() for stage in _STAGES
    }
    labels |= {
        key: [f"`{key.split()[1]}`", "streaming, as shipped"] for key in first if key.startswith("streaming")
    }
    rows = []
    for key in filter(first.__contains__, labels):
        scores, seen = measured(results, key), len(SEEN_CONDITIONS)
        parts = (f"{part.mean():.1f}" if len(part) else "" for part in (scores[:seen], scores[seen:]))
        rows.append([*labels[key], *(f"{measured(results, key, m).mean():.1f}" for m in _MEASURES), *parts])
    header = ["System", "Stage", *_MEASURES.values(), "HIT-FA, seen", "unseen"]
    return Table("Every stage, and the streaming estimators: means over the conditions", header, rows)


def tables(results: Results) -> list[Table]:
    counts = np.array([scores["kim: classifier"].counts for scores in results.scores.values()])
    densities = [100 * counts[:, :2].sum(axis=1) / counts.sum(axis=1)]
    details = {
        "Ones in the ideal mask": [
            *densities,
            np.array([row.density for row in PUBLISHED["han-wang"].values()]),
        ],
        "Frames with the right pitch": [measured(results, "pitch", "accuracy")],
        "HIT-FA, as published": [measured(results, "han-wang-published")],
        "improved": [measured(results, "han-wang")],
        "improved, clean pitch": [measured(results, "han-wang, clean pitch")],
        "improved, context stage": [measured(results, "han-wang: context")],
    }
    first, apart = {"han-wang": "han-wang-published", "kim": "kim"}, {name: name for name in SECOND_TABLE}
    same, rates = {name: f"{name}, {SAME_STRETCH}" for name in SECOND_TABLE}, list(_MEASURES)[:3]
    return [
        _comparison(results, "Han-Wang against Kim, as published, 64 channels", first, list(_MEASURES)),
        _comparison(results, "AMS features only, on the same stretch of noise", same, rates),
        _comparison(results, "AMS features only, with the noise kept apart", apart, rates),
        _by_noise_length(results),
        _by_condition("The ideal mask, the pitch, and Han-Wang's variants", CONDITIONS, details),
        _variants(results),
    ]


class Finding(NamedTuple):
    claim: str
    held: bool
    evidence: str


def findings(results: Results) -> dict[str, Finding]:
    """Whether each of the paper's findings held."""

    def lead(first: str, second: str, measure: str = "hit_minus_fa") -> Values:
        return measured(results, first, measure) - measured(results, second, measure)

    han_wang, seen = "han-wang-published", len(SEEN_CONDITIONS)
    ahead, improved_ahead = lead(han_wang, "kim"), lead("han-wang", "kim-median")
    wins = [
        int((rows > 0).sum())
        for rows in (ahead, lead(han_wang, "kim", "accuracy"), lead("kim", han_wang, "false_alarm"))
    ]
    rises = sum(
        int((np.diff(measured(results, name).reshape(-1, 2)) > 0).sum()) for name in (han_wang, "kim")
    )
    hardest = CONDITIONS[2 * measured(results, han_wang).reshape(-1, 2).mean(axis=1).argmin()][0]
    svm_ahead = {
        SAME_STRETCH: lead(f"ams-svm, {SAME_STRETCH}", f"ams-gmm, {SAME_STRETCH}"),
        APART: lead(*SECOND_TABLE),
    }
    steps = [lead(f"{han_wang}: {b}", f"{han_wang}: {a}").mean() for a, b in pairwise(PUBLISHED_STAGES)]
    return {
        "H1": Finding(
            "Han-Wang beats Kim in every row: in HIT-FA, in accuracy and in FA",
            min(wins) == len(ahead),
            f"in {wins[0]}, {wins[1]} and {wins[2]} rows of {len(ahead)}; "
            f"HIT-FA by {ahead.min():.1f} to {ahead.max():.1f}",
        ),
        "H2": Finding(
            "Its lead is larger in unseen noises",
            ahead[seen:].mean() > ahead[:seen].mean(),
            f"{ahead[seen:].mean():.1f} unseen, {ahead[:seen].mean():.1f} seen; with the median in both, "
            f"{improved_ahead[seen:].mean():.1f} and {improved_ahead[:seen].mean():.1f}",
        ),
        "H3": Finding(
            "Both score higher at 0 dB than at -5 dB, and babble is Han-Wang's hardest noise",
            rises == len(ahead) and hardest == "babble",
            f"higher in {rises} pairs of {len(ahead)}; the hardest is {hardest}",
        ),
        "H4": Finding(
            "On the same AMS features the SVM beats the GMM in every row",
            all((rows > 0).all() for rows in svm_ahead.values()),
            "; ".join(
                f"{protocol}: in {(rows > 0).sum()} rows of {len(rows)}, "
                f"by {rows.min():.1f} to {rows.max():.1f}"
                for protocol, rows in svm_ahead.items()
            ),
        ),
        "H5": Finding(
            "Re-thresholding, then segmentation, each improve the mask",
            min(steps) > 0,
            f"mean HIT-FA changes by {steps[0]:+.1f}, then {steps[1]:+.1f}",
        ),
    }


def markdown(results: Results) -> str:
    material = results.material
    noises = ", ".join(f"{role} = {noise.name}" for role, noise in material.test_noises.items())
    rows = [
        [f"{key}. {f.claim}", "yes" if f.held else "no", f.evidence] for key, f in findings(results).items()
    ]
    introduction = (
        f"{len(material.training_speech)} sentences for training and validation, "
        f"{len(material.test_speech)} for the test.\n"
        f"Noises: {noises}.\n"
        "Values are in percent, with the paper's in brackets. * marks a noise that training did not have."
    )
    parts = [*tables(results), Table("The paper's findings", ["Finding", "Held", "Evidence"], rows)]
    return "\n\n".join([introduction, *(table.markdown() for table in parts)]) + "\n"


def write_report(results: Results, folder: Path) -> str:
    """Write results.md and the two pictures. Returns the former's text."""
    text = markdown(results)
    with replacing(folder / "results.md") as partial:
        partial.write_text(text, encoding="utf-8")
    for name, draw in {"stages": draw_stages, "noise-length": draw_noise_lengths}.items():
        with replacing(folder / f"{name}.png") as partial:
            draw(results).savefig(partial, format="png", dpi=100)
    return text
