"""What the adapters' tests share."""

import asyncio
import dataclasses
import threading

import numpy as np

import rtmask
from rtmask.estimators.model_file import shipped_model
from rtmask.integrations import call
from rtmask.kernels.cache import compiling
from tests.signals import noisy


def pcm(seconds, rate, channels=None):
    return (noisy(seconds, rate, channels) * 16384).astype(np.int16)


def masked(audio, rate, **options):
    """As the adapters' defaults should give it."""
    channels = audio.shape[1] if audio.ndim == 2 else 1
    return rtmask.Stream(rate, channels, **{"estimator": "net", "max_attenuation": 20} | options).process(
        audio
    )


def slow_compiler(monkeypatch):
    """A model that has not been prepared for, and the event that ends its compilation."""
    model, finished = shipped_model("net"), threading.Event()

    def compile_slowly(*arguments, **options):
        if threading.current_thread() is not threading.main_thread():
            compiling.set()
            assert finished.wait(30)
            compiling.clear()
        return rtmask.Stream(*arguments, **options)

    monkeypatch.setattr(call, "Stream", compile_slowly)
    return dataclasses.replace(model, estimator=dataclasses.replace(model.estimator)), finished


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.002)
