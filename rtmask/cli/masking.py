"""The masking options, declared once for all the commands that take them."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from rtmask.estimators import NAMES
from rtmask.options import Options

_DECLARED = {
    "estimator": (
        str | None,
        "NAME",
        f"One of {', '.join(NAMES)}. Default: {{default}}, or the one that --model is for.",
    ),
    "model": (Path | None, "FILE", "Weights written by 'rtmask train', in place of the shipped ones."),
    "mask": (str, "KIND", "soft sounds best; binary applies the papers' 0/1 mask."),
    "threshold": (float | None, "0..1", "The mask's decision threshold. Default: the estimator's tuned one."),
    "max_attenuation": (
        float | None,
        "DB",
        "The most that anything is turned down; 0 passes audio unchanged.",
    ),
    "delay_ms": (int, "MS", "Algorithmic delay: 32, 16, 8 or 4."),
    "lookahead": (int, "FRAMES", "Future frames in the neighbourhood, 0 to 2; each adds one hop of delay."),
    "link_channels": (bool, None, "One gain for all channels, as for binaural sound."),
    "voices": (
        str | None,
        "WHOSE",
        "all, the default, or nearest, which turns bystanders down and means --estimator net.",
    ),
}


def with_masking_options(
    command: Callable[..., None], without: Collection[str] = (), default_estimator: str = "spp"
) -> Callable[..., None]:
    """Give `command` the masking options. It receives them, checked, as its parameter `options`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(Options, name),
            annotation=Annotated[
                kind,
                typer.Option(
                    f"--{name.replace('_', '-')}",
                    metavar=metavar,
                    help=text.format(default=default_estimator),
                ),
            ],
        )
        for name, (kind, metavar, text) in _DECLARED.items()
        if name not in without
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        options = Options(**{option.name: arguments.pop(option.name) for option in shared})
        command(**arguments, options=options)

    wrapper.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *shared)}
    return wrapper
