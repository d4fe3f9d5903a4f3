"""rtmask demo"""

import dataclasses
import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING

from rtmask.cli import listening
from rtmask.cli.masking import with_masking_options
from rtmask.live.settings import Settings
from rtmask.options import Options

if TYPE_CHECKING:
    from rtmask.files.source import Block

BUFFER_MS = 100


@with_masking_options
def command(*, output: listening.Output = None, options: Options) -> None:
    """Hear a built-in sample before and after. With no sound device, both are written to files."""
    from rtmask.files.demo import noisy_sample

    noisy, rate = noisy_sample()
    try:
        with listening.without_driver_messages():
            _play(noisy, rate, Settings(output=output, buffer_ms=BUFFER_MS), options)
    except OSError as error:
        if output is not None:
            raise
        print(f"Cannot play the sample: {error}.")
        _write(noisy, rate, options)
    print("Next, with headphones on: rtmask live. Or on a file: rtmask process IN OUT")


def _play(noisy: "Block", rate: int, settings: Settings, options: Options) -> None:
    from rtmask.files.source import Source
    from rtmask.live.playback import FileSession

    source = Source(rate, 1, blocks=lambda: iter([noisy]))
    before = FileSession(source, settings, dataclasses.replace(options, max_attenuation=0))
    for label, session in (
        ("Before: a voice in noise", before),
        ("After: masked", FileSession(source, settings, options)),
    ):
        with listening.running(session):
            if session is before:
                print(*session.device_lines)
            print(label, flush=True)
            while not session.done.wait(0.1):  # Short waits let Ctrl-C through on Windows.
                pass


def _write(noisy: "Block", rate: int, options: Options) -> None:
    from rtmask.files.source import AudioInfo
    from rtmask.files.writing import create_audio
    from rtmask.stream import enhance

    versions = {"before": noisy, "after": enhance(noisy, rate, **vars(options))}
    stems = (f"rtmask-demo{f'-{n}' if n > 1 else ''}" for n in itertools.count(1))
    stem = next(stem for stem in stems if not any(os.path.lexists(f"{stem}-{name}.wav") for name in versions))
    for name, audio in versions.items():
        with create_audio(path := Path(f"{stem}-{name}.wav"), AudioInfo(rate, 1)) as write:
            write(audio)
        print(f"Wrote {path}")
