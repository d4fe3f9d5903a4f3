"""What `live`, `play` and `demo` share: their options, and showing a session until it ends."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rtmask.live.session import Session
    from rtmask.live.take import Take

Output = Annotated[
    str | None,
    typer.Option("--output", metavar="DEVICE", help="Part of a name, or an index, from 'rtmask devices'."),
]
Gain = Annotated[float, typer.Option("--gain", metavar="DB", help="Louder or quieter, from -60 to 40.")]
Ceiling = Annotated[
    float, typer.Option("--ceiling", metavar="DB", help="No sample goes above this, relative to full scale.")
]
Buffer = Annotated[
    float | None,
    typer.Option(
        "--buffer-ms",
        metavar="MS",
        help="A fixed buffer for the devices. Less is quicker, and drops out sooner.",
    ),
]
Record = Annotated[Path | None, typer.Option("--record", metavar="FILE", help="Save what is heard.")]
Force = Annotated[bool, typer.Option("--force", help="Let --record replace an existing file.")]

STATUS_LINE_SECONDS = 10
CLOSING_SECONDS, FAILED_CLOSING_SECONDS = 30, 3
LONG_TAKE_SECONDS = 60
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def without_driver_messages() -> Iterator[None]:
    """ALSA and PortAudio print their inner troubles on C's standard error. Python's stays open."""
    sys.stderr.flush()
    with (
        os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as kept,
        Path(os.devnull).open("w") as nowhere,
        contextlib.redirect_stderr(kept),
    ):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)


@contextlib.contextmanager
def on_stop_signal(handler: Any) -> Iterator[None]:
    """Handle Ctrl-C, a kill or a closed terminal within the block. Under nohup a hang-up stays ignored."""
    ignored = [n for n in _STOP_SIGNALS if n != signal.SIGINT and signal.getsignal(n) == signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in _STOP_SIGNALS if number not in ignored}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def attend(session: "Session") -> None:
    """Run the session to its end, on the screen in a terminal and in plain lines elsewhere."""
    from rtmask.files.source import AudioInfo
    from rtmask.live.take import Take

    stopping: list[int] = []  # A signal handler must not take a lock, as setting an event does.
    settings, take = session.settings, None
    with contextlib.ExitStack() as stack:
        stack.enter_context(on_stop_signal(lambda number, _: stopping.append(number)))
        if settings.record:
            info = AudioInfo(session.relay.rate, session.relay.engine.channels)
            take = stack.enter_context(Take(settings.record, info, force=settings.force))
            stack.callback(_announce_saving, session)
        stack.enter_context(running(session, take))  # Ends before the take is saved, which is slow.
        print(*session.device_lines, sep="\n", flush=True)
        if take:
            print(f"Record: {take.path}, which becomes {take.target} at the end", flush=True)
        if sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
            from rtmask.cli.screen import frames

            updates = frames(session)
        else:
            updates = _plain_lines(session)
        with contextlib.closing(updates):
            for _ in updates:
                if stopping or session.done.is_set():
                    break
    _print_notices(session)
    print(f"Stopped after {_status(session)}.")
    if take:
        print(f"Saved {take.path}")


def _announce_saving(session: "Session") -> None:
    if session.heard_frames > LONG_TAKE_SECONDS * session.relay.rate:
        with contextlib.suppress(OSError):  # The terminal may be closed.
            print(f"Saving {session.settings.record}...", flush=True)


@contextlib.contextmanager
def running(session: "Session", take: "Take | None" = None) -> Iterator[None]:
    """`session.running`, which ends the program if the devices will not close.

    PortAudio never returns from closing a stream whose server is frozen, or that PipeWire has ended, and no
    signal interrupts it.
    """
    closed = threading.Event()

    def watch() -> None:
        session.done.wait()
        if closed.wait(FAILED_CLOSING_SECONDS if session.error else CLOSING_SECONDS):
            return
        error = session.error
        if not isinstance(error, Exception):
            error = OSError("the sound device does not answer. Restart it, or its server")
        try:
            if take:
                take.finish(error)
        except OSError as with_take:
            error = with_take
        finally:
            with contextlib.suppress(OSError):
                print(f"rtmask: {error}", file=sys.stderr, flush=True)
            os._exit(1)

    watchdog = threading.Thread(target=watch)
    watchdog.start()
    try:
        with session.running(take.write if take else None):
            yield
    finally:
        closed.set()
        session.done.set()
        watchdog.join()


def _status(session: "Session") -> str:
    count = session.keeper.dropouts
    return f"{session.heard_frames / session.relay.rate:.1f} s, {count} dropout{'' if count == 1 else 's'}"


def _print_notices(session: "Session") -> None:
    while not session.notices.empty():
        print(session.notices.get(), flush=True)


def _plain_lines(session: "Session") -> Generator[None, None, None]:
    engine = session.relay.engine
    print(f"Masking with {engine.model.estimator.name}, {session.delays}. Ctrl-C stops.", flush=True)
    lines = 0
    while True:
        _print_notices(session)
        if (due := session.heard_frames // (STATUS_LINE_SECONDS * engine.rate)) > lines:
            lines = due
            print(f"{_status(session)}, {session.delays}", flush=True)
        session.done.wait(0.05)
        yield
