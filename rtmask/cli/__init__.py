"""The command line. Each command is a module whose function `command` imports its work when it runs."""

import atexit
import gc
import importlib
import logging
import sys
from typing import Annotated

import typer

import rtmask

COMMANDS = (
    "demo",
    "live",
    "play",
    "process",
    "devices",
    "plot",
    "bench",
    "compile",
    "corpus",
    "train",
    "evaluate",
)
PAPERS = ("may-gerkmann", "han-wang")
_EXTRAS = dict.fromkeys(("onnxruntime", "pesq", "pystoi", "sklearn", "speechmos"), "lab") | {"torch": "torch"}


class _StandardError(logging.Handler):
    """Looks up sys.stderr for each message, because a progress bar takes it over while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


def _app(summary: str, modules: dict[str, str]) -> typer.Typer:
    # Plain help, because importing rich would double the time that --help takes.
    app = typer.Typer(
        help=summary, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(lambda: None)
    for name, place in modules.items():
        module, _, function = place.partition(":")
        app.command(name)(getattr(importlib.import_module(f"{__name__}.{module}"), function or "command"))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rtmask {rtmask.__version__}")
        raise typer.Exit


def _own_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. Bad input ends it with one line and a non-zero status."""
    # The collector would walk numba's many objects while they are imported, and again at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app = _app("Turn down everything that is not the voice.", {name: name for name in COMMANDS})
    app.callback()(_own_options)
    papers = {paper: f"reproduce_{paper.replace('-', '_')}" for paper in PAPERS}
    app.add_typer(_app("Run a paper's whole experiment.", papers), name="reproduce")
    formats = {"ladspa": "export:ladspa", "library": "export:library"}
    app.add_typer(
        _app("Write a native plugin or a C library, which needs no Python.", formats), name="export"
    )
    log = logging.getLogger("rtmask")
    log.addHandler(_StandardError())
    log.setLevel(logging.INFO)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="rtmask", standalone_mode=False))
    except typer.Abort:
        sys.exit(130)
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(str(error.name))) is None:
            raise
        sys.exit(f"rtmask: this needs {error.name}. Install rtmask with its extra: pip install '.[{extra}]'")
    except (ValueError, OSError) as error:
        sys.exit(f"rtmask: {error}")
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its usage errors' base class.
            raise
        print(f"rtmask: {error.format_message()} (see --help)", file=sys.stderr)
        sys.exit(2)
