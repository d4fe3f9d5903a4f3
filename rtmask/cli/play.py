"""rtmask play"""

from pathlib import Path
from typing import Annotated

import typer

from rtmask.cli import listening
from rtmask.cli.masking import with_masking_options
from rtmask.live.settings import Settings
from rtmask.options import Options


@with_masking_options
def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Audio or video.")],
    *,
    output: listening.Output = None,
    record: listening.Record = None,
    force: listening.Force = False,
    gain: listening.Gain = Settings.gain_db,
    ceiling: listening.Ceiling = Settings.ceiling_db,
    buffer_ms: listening.Buffer = 100,
    options: Options,
) -> None:
    """Play a file, masked as it plays."""
    settings = Settings(
        output=output, gain_db=gain, ceiling_db=ceiling, buffer_ms=buffer_ms, record=record, force=force
    )

    from rtmask.files.reading import open_audio
    from rtmask.live.playback import FileSession

    with open_audio(file) as source, listening.without_driver_messages():
        if record and record.exists() and record.samefile(file):
            raise ValueError(f"{record} is the file to be played: record to another")
        listening.attend(FileSession(source, settings, options))
