import os

import pytest

from tests.live.server import PACKAGES, SoundServer, is_installed


@pytest.fixture
def server():
    """A private sound server at 16 kHz, with stereo headphones."""
    if not is_installed():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs the packages {PACKAGES}")
    with SoundServer(ears=2) as running:
        yield running
