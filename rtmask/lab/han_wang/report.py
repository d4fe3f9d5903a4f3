"""The experiment's tables, findings and picture."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rtmask.atomic import replacing
from rtmask.lab.corpus import RATE
from rtmask.lab.grids import ideal_mask_on
from rtmask.lab.han_wang.experiment import Condition, Results
from rtmask.lab.han_wang.published import CONDITIONS, PUBLISHED, SEEN_CONDITIONS, UNSEEN_NOISES
from rtmask.lab.han_wang.systems import RECIPES
from rtmask.lab.scores import score_mask

PICTURED_CONDITION = ("factory", 0)
PICTURED_STAGES = {"classifier": "SVM", "re-thresholding": "Re-thresholded", "segmentation": "Segmented"}
_MEASURES = {"hit": "HIT", "false_alarm": "FA", "hit_minus_fa": "HIT-FA", "accuracy": "accuracy"}
_TITLES = {"han-wang": "Han-Wang", "kim": "Kim", "ams-svm": "AMS-SVM", "ams-gmm": "AMS-GMM"}
_STAGES = {
    "classifier": "classifier alone",
    "own thresholds": "thresholds for each channel's own HIT-FA",
    "re-thresholding": "re-thresholded",
    "segmentation": "re-thresholded and segmented",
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
    """One value for each condition that has `key`. A system's name alone means its last published stage."""
    key = f"{key}: {RECIPES[key].last_stage}" if key in RECIPES else key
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


def _comparison(results: Results, title: str, names: Sequence[str], measures: Sequence[str]) -> Table:
    columns = {
        f"{_TITLES[name]} {_MEASURES[measure]}": [
            measured(results, name, measure),
            np.array([getattr(figures, measure) for figures in PUBLISHED[name].values()]),
        ]
        for name in names
        for measure in measures
    }
    return _by_condition(title, list(PUBLISHED[names[0]]), columns)


def _variants(results: Results) -> Table:
    """Means over the conditions, for every stage of every system."""
    titles = _TITLES | {
        "han-wang, clean pitch": "Han-Wang, clean pitch",
        "ams-svm-0db": "AMS-SVM, 0 dB criterion",
    }
    first = results.scores[CONDITIONS[0]]
    labels = {
        f"{name}: {stage}": [titles[name], _STAGES[stage]] for name in sorted(titles) for stage in _STAGES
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
        "HIT-FA, clean pitch": [measured(results, "han-wang, clean pitch: segmentation")],
        "HIT-FA, context stage": [measured(results, "han-wang: context")],
    }
    return [
        _comparison(results, "Han-Wang against Kim, 64 channels", ("han-wang", "kim"), list(_MEASURES)),
        _comparison(results, "AMS features only, 25 channels", ("ams-svm", "ams-gmm"), list(_MEASURES)[:3]),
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

    ahead, seen = lead("han-wang", "kim"), len(SEEN_CONDITIONS)
    wins = [
        int((rows > 0).sum())
        for rows in (ahead, lead("han-wang", "kim", "accuracy"), lead("kim", "han-wang", "false_alarm"))
    ]
    rises = sum(
        int((np.diff(measured(results, name).reshape(-1, 2)) > 0).sum()) for name in ("han-wang", "kim")
    )
    hardest = CONDITIONS[2 * measured(results, "han-wang").reshape(-1, 2).mean(axis=1).argmin()][0]
    svm_ahead = lead("ams-svm", "ams-gmm")
    steps = [lead(f"han-wang: {b}", f"han-wang: {a}").mean() for a, b in pairwise(PICTURED_STAGES)]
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
            f"{ahead[seen:].mean():.1f} unseen, {ahead[:seen].mean():.1f} seen",
        ),
        "H3": Finding(
            "Both score higher at 0 dB than at -5 dB, and babble is Han-Wang's hardest noise",
            rises == len(ahead) and hardest == "babble",
            f"higher in {rises} pairs of {len(ahead)}; the hardest is {hardest}",
        ),
        "H4": Finding(
            "On the same AMS features the SVM beats the GMM in every row",
            bool((svm_ahead > 0).all()),
            f"in {(svm_ahead > 0).sum()} rows of {len(svm_ahead)}, "
            f"by {svm_ahead.min():.1f} to {svm_ahead.max():.1f}",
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


def draw_stages(results: Results) -> Figure:
    """The first test sentence's ideal mask, and Han-Wang's after each stage."""
    mixture = results.material.mixtures(PICTURED_CONDITION)[0]
    ideal = ideal_mask_on("gammatone", mixture.speech, mixture.noise)
    panels = {"Ideal mask": ideal}
    for stage, title in PICTURED_STAGES.items():
        mask = results.han_wang.mask(mixture.noisy, RATE, stage=stage)
        score = score_mask(mask, ideal)
        panels[f"{title}: HIT {score.hit:.0f} %, FA {score.false_alarm:.0f} %"] = mask
    figure = Figure((10, 6), layout="constrained")
    figure.suptitle(
        f"One test sentence in {PICTURED_CONDITION[0]} noise at {PICTURED_CONDITION[1]} dB (white: speech)"
    )
    ticks_hz = (100, 300, 1000, 3000, 8000)
    for axes, (title, mask) in zip(
        figure.subplots(2, 2, sharex=True, sharey=True).flat, panels.items(), strict=True
    ):
        channels = np.arange(len(mask.frequencies))
        axes.pcolormesh(mask.times, channels, mask.binary.T, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xlabel="Time (s)", ylabel="Channel's centre (Hz)")
        axes.set_yticks(np.interp(ticks_hz, mask.frequencies, channels), list(map(str, ticks_hz)))
        axes.label_outer()
    return figure


def write_report(results: Results, folder: Path) -> str:
    """Write results.md and stages.png. Returns the former's text."""
    text = markdown(results)
    with replacing(folder / "results.md") as partial:
        partial.write_text(text, encoding="utf-8")
    with replacing(folder / "stages.png") as partial:
        draw_stages(results).savefig(partial, format="png", dpi=100)
    return text
