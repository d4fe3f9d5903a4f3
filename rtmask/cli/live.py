"""rtmask live"""

import math
import signal
from typing import Annotated

import typer

from rtmask.cli import listening
from rtmask.cli.masking import with_masking_options
from rtmask.live.settings import Settings
from rtmask.options import Options, checked_rate


@with_masking_options
def command(
    *,
    microphone: Annotated[
        str | None,
        typer.Option("--input", metavar="DEVICE", help="The microphone: part of a name, or an index."),
    ] = None,
    output: listening.Output = None,
    virtual_mic: Annotated[
        bool, typer.Option("--virtual-mic", help="Make a cleaned microphone that other programs can choose.")
    ] = False,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Stop after this many seconds.")] = None,
    record: listening.Record = None,
    force: listening.Force = False,
    gain: listening.Gain = Settings.gain_db,
    ceiling: listening.Ceiling = Settings.ceiling_db,
    buffer_ms: listening.Buffer = Settings.buffer_ms,
    rate: Annotated[
        int | None,
        typer.Option(
            metavar="HZ", help="The sample rate to ask for. Default: 48000 on Linux, or the output's own."
        ),
    ] = None,
    options: Options,
) -> None:
    """Mask the microphone, into the headphones."""
    settings = Settings(
        output=output, gain_db=gain, ceiling_db=ceiling, buffer_ms=buffer_ms, record=record, force=force
    )
    if duration is not None and not 0 < duration < math.inf:
        raise ValueError(f"--duration must be more than 0 seconds, not {duration:g}")
    rate = None if rate is None else checked_rate(rate)

    from rtmask.live.microphone import live_session

    with (
        listening.on_stop_signal(
            signal.default_int_handler
        ),  # So that a kill, too, removes the virtual microphone.
        listening.without_driver_messages(),
        live_session(microphone, rate, settings, options, virtual=virtual_mic) as session,
    ):
        session.last_frame = None if duration is None else math.ceil(duration * session.relay.rate)
        listening.attend(session)
