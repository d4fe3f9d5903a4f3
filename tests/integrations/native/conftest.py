import platform
import sys
from pathlib import Path

import pytest

from rtmask.integrations.native import export_ladspa, export_library
from rtmask.options import Options
from tests.integrations.native.hosts import need


@pytest.fixture(scope="session", autouse=True)
def _can_export():
    if sys.platform != "linux":
        pytest.skip("exporting needs Linux")
    need("cc")


def _need_avx2():
    if platform.machine() != "x86_64" or "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("a portable export needs AVX2")


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "rtmask_ladspa.so"
    export_ladspa(path, Options())
    return path


@pytest.fixture(scope="session")
def unusual_options():
    return {"estimator": "spp", "max_attenuation": 13, "delay_ms": 8, "lookahead": 1, "link_channels": True}


@pytest.fixture(scope="session")
def unusual_plugin(tmp_path_factory, unusual_options):
    """It is portable, since valgrind does not know AVX-512."""
    _need_avx2()
    path = tmp_path_factory.mktemp("plugin") / "unusual.so"
    export_ladspa(path, Options(**unusual_options), portable=True)
    return path


@pytest.fixture(scope="session")
def library_folder(tmp_path_factory):
    _need_avx2()
    folder = tmp_path_factory.mktemp("library") / "c"
    export_library(folder, Options(), portable=True)
    return folder
