"""rtmask reproduce may-gerkmann"""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from rtmask.atomic import replacing
from rtmask.cli.display import showing_progress
from rtmask.cli.tables import print_table

_VERSIONS = {"published": "published", "warm": "causal, warm", "cold": "causal, cold", "shipped": "shipped"}


def command(
    speech: Annotated[Path, typer.Option(metavar="DIR", help="Sentences. Half train, and half test.")],
    noise: Annotated[Path, typer.Option(metavar="DIR", help="Holds files named like factory and cockpit.")],
    rooms: Annotated[Path, typer.Option(metavar="DIR", help="Room responses, mono or binaural.")],
    talkers: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Other speech, to make ICRA7 from. Default: --speech.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the figures and results.json.")] = Path(
        "may-gerkmann"
    ),
    sentences: Annotated[int, typer.Option(metavar="N", min=1, help="The most sentences in each half.")] = 60,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Picks noises, excerpts and rooms.")] = 0,
    shipped_only: Annotated[
        bool,
        typer.Option("--shipped-only", help="Update only the shipped models' scores in an earlier --out."),
    ] = False,
) -> None:
    """SPP against GMMs, in four noises and four conditions (May & Gerkmann 2014)."""
    from rtmask.lab.may_gerkmann.experiment import run_experiment
    from rtmask.lab.may_gerkmann.figures import system_figure, threshold_figure
    from rtmask.lab.may_gerkmann.material import load_material
    from rtmask.lab.plotting.figure import save_figure

    record = out / "results.json"
    earlier = json.loads(record.read_bytes()) if shipped_only else None
    with showing_progress() as progress:
        material = load_material(speech, noise, rooms, talkers, sentences, seed, progress)
        out.mkdir(parents=True, exist_ok=True)
        results = run_experiment(material, progress, earlier)
    with replacing(record) as partial:
        partial.write_text(json.dumps(results, indent=1))
    save_figure(threshold_figure(results), out / "may-gerkmann-thresholds.png")
    save_figure(system_figure(results), out / "may-gerkmann-systems.png")
    _show(results)
    print(f"Figures and scores are in {out}")


def _show(results: dict[str, Any]) -> None:
    from rtmask.lab.may_gerkmann.experiment import score_grid
    from rtmask.lab.may_gerkmann.findings import check_findings
    from rtmask.lab.may_gerkmann.material import CONDITIONS, NOISES

    print_table(["Noise", "Source"], [list(results["material"]["noises"].items())], labels=2)
    print("HIT-FA in percent: by condition over all noises, then by noise over all conditions")

    def cells(grid: Any) -> list[str]:
        means = [*grid.mean(axis=0), *grid.mean(axis=1), grid.mean(), grid[:, :-1].mean()]
        return ["-" if math.isnan(mean) else f"{mean:.1f}" for mean in means]

    sections = [
        [
            [label, system, *cells(score_grid(results, version, system))]
            for system in results["hit_minus_fa"][version]
        ]
        for version, label in _VERSIONS.items()
    ]
    print_table(["Version", "System", *CONDITIONS, *NOISES, "Mean", "Without Noise"], sections, labels=2)
    rows = [
        [name, f.claim, "yes" if f.held else "no", f.evidence] for name, f in check_findings(results).items()
    ]
    print_table(["", "Finding", "Held", "Evidence"], [rows], labels=4)
