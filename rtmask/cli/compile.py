"""rtmask compile"""

import functools
import sys

from rtmask.cli.masking import with_masking_options
from rtmask.options import Options

_SAME_CODE = ("mask", "threshold", "max_attenuation", "delay_ms", "lookahead", "link_channels")


@functools.partial(with_masking_options, without=_SAME_CODE, default_estimator="all of them")
def command(options: Options) -> None:
    """Compile now, for an image or a first start that must not wait.

    The result serves this processor and, on x86-64, any other with AVX2. It goes to NUMBA_CACHE_DIR if that
    is set, and else to the user's cache folder.
    """
    from rtmask.compiling import precompile

    print("Compiling. This takes a minute or two.", file=sys.stderr)
    folder = precompile(**vars(options))
    if options == Options():
        _compile_callbacks()
    print(f"Compiled into {folder}. To run as another user or elsewhere, point NUMBA_CACHE_DIR at it.")


def _compile_callbacks() -> None:
    """Those of `live` and `play`, for this processor alone."""
    import numpy as np
    from numba import types

    from rtmask.kernels.jit import c_entry
    from rtmask.live.callback import capture, render
    from rtmask.live.priority import step_down
    from rtmask.live.relay import address_of
    from rtmask.live.ring import Ring

    address_of(capture), address_of(render)
    Ring(1, 1).write(np.zeros((1, 1), np.float32))
    if sys.platform == "linux":
        c_entry(step_down, types.void(types.intc))
