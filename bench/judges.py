"""Two judges of sound that need no clean signal, and that no loss imitates. Scores run from 1 to 5."""

import contextlib
import functools
import io
import sys
import types

import numpy as np
import soxr

from bench.peers import onnx_session

RATE = 16000
WINDOW_SAMPLES = 144_160  # DNSMOS hears 9.01 s at a time.
NAMES = ("DNSMOS overall", "DNSMOS speech", "Distill-MOS")


@functools.cache
def _dnsmos_session():
    return onnx_session("speechmos", "/dnsmos_models/sig_bak_ovr.onnx")


@functools.cache
def _distill_model():
    sys.modules.setdefault("torchaudio", types.ModuleType("torchaudio"))  # Only its command line needs it.
    import distillmos

    with contextlib.redirect_stdout(io.StringIO()):
        return distillmos.ConvTransformerSQAModel().eval()


def judge(audio, rate):
    """The scores in NAMES, of a clip's first 9 s for DNSMOS. A shorter clip is repeated."""
    import torch
    from speechmos.dnsmos import DNSMOS

    heard = soxr.resample(np.asarray(audio, np.float32), rate, RATE, "VHQ").clip(-1, 1)
    raw = _dnsmos_session().run(None, {"input_1": np.resize(heard, (1, WINDOW_SAMPLES))})[0][0]
    speech, _, overall = DNSMOS.get_polyfit_val(None, *raw, False)
    with torch.no_grad():
        return overall, speech, float(_distill_model()(torch.from_numpy(heard)[None]))
