"""Two judges of sound that need no clean signal, and that no loss imitates. Scores run from 1 to 5."""

import contextlib
import functools
import io
import sys
import types

import numpy as np
import soxr

from rtmask.lab.dnsmos import window_opinion

RATE = 16000
NAMES = ("DNSMOS overall", "DNSMOS speech", "Distill-MOS")


@functools.cache
def _distill_model():
    sys.modules.setdefault("torchaudio", types.ModuleType("torchaudio"))  # Only its command line needs it.
    import distillmos

    with contextlib.redirect_stdout(io.StringIO()):
        return distillmos.ConvTransformerSQAModel().eval()


def judge(audio, rate):
    """The scores in NAMES, of a clip's first 9 s for DNSMOS. A shorter clip is repeated."""
    import torch

    heard = soxr.resample(np.asarray(audio, np.float32), rate, RATE, "VHQ").clip(-1, 1)
    speech, _, overall = window_opinion(heard)
    with torch.no_grad():
        return overall, speech, float(_distill_model()(torch.from_numpy(heard)[None]))
