import os

import pytest

from tests.live.server import PipeWire, SoundServer


def _running(kind):
    if not kind.is_installed():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs the packages {kind.NEEDS}")
    with kind(ears=2) as running:
        yield running


@pytest.fixture
def server():
    """A private PulseAudio server at 16 kHz, with stereo headphones."""
    yield from _running(SoundServer)


@pytest.fixture(params=[SoundServer, PipeWire], ids=["PulseAudio", "PipeWire"])
def any_server(request):
    yield from _running(request.param)
