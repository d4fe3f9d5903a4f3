"""From samples to a frame's power, and from its removal back to samples."""

import numpy as np

from rtmask.dsp.fft import bins, forward, imaginary_offset, inverse
from rtmask.dsp.frame import POWER_FLOOR, WAVEFORM_SAMPLES
from rtmask.dsp.offset import draw_offset, measure_offset
from rtmask.dsp.plan import MAX_TAPS
from rtmask.dsp.state import channel_of, group_of, oldest_slot
from rtmask.kernels.complex_simd import imaginary, real
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, address_of, floats_at, row, skip
from rtmask.kernels.simd import LANES, at, full, lanes, total

SILENT_ENERGY = 1e-24
CHANNEL_MEMORY = 0.98
CHANNEL_HYSTERESIS = 2.0


@inline
def newest_samples(state: Record, channel: int, count: int) -> Floats:
    return skip(row(state.history, channel), state.history_samples - count)


@inline
def spectrum_of(state: Record, channel: int, slot: int) -> Floats:
    return row(state.spectra, slot * state.channels + channel)


@inline
def transform(state: Record, plan: Record, channel: int, dc_offset: np.float32) -> Floats:
    """The spectrum of a channel's newest frame, less an offset."""
    channel_of(state, channel).offset.by_slot[state.newest_slot] = dc_offset
    spectrum, samples = (
        spectrum_of(state, channel, state.newest_slot),
        newest_samples(state, channel, plan.frame_samples),
    )
    if dc_offset:
        centred = row(state.signal, 0)
        draw_offset(dc_offset, samples, plan.frame_samples, centred)
        for n in lanes(plan.frame_samples):
            centred[n] = samples[n] - centred[n]
        samples = centred
    forward(plan.fft, samples, floats_at(plan.analysis_window), spectrum, row(state.scratch, 0))
    return spectrum


@kernel
def analyse(state: Record, plan: Record, group: int, frame: Record) -> None:
    """Transform a group's channels, and sum their power, in which opposite phases cannot cancel."""
    first, offset = group * state.group_channels, imaginary_offset(plan.fft)
    frame.channels, frame.audible = state.group_channels, False
    frame.spectra = address_of(spectrum_of(state, first, state.newest_slot))
    for k in lanes(plan.bins):
        frame.power[k] = full(POWER_FLOOR)
    for channel in range(first, first + state.group_channels):
        memory = channel_of(state, channel)
        dc_offset = measure_offset(memory.offset, plan, newest_samples(state, channel, plan.frame_samples))
        spectrum, energy = transform(state, plan, channel, dc_offset), full(0)
        for k in range(0, min(plan.frame_samples // 2, plan.bins), LANES):
            z = bins(spectrum, offset, k)
            power = real(z) * real(z) + imaginary(z) * imaginary(z)
            frame.power[at(k)] += power
            energy += power
        memory.energy = CHANNEL_MEMORY * memory.energy + total(energy) + POWER_FLOOR
        frame.audible |= total(energy) > SILENT_ENERGY


@kernel
def read_waveform(state: Record, plan: Record, group: int, frame: Record) -> None:
    """The side chain: the group's strongest channel's newest 16 ms, at 16 kHz. Other rates lag up to 1 ms."""
    memory, first = group_of(state, group), group * state.group_channels
    strongest = first + memory.strongest_channel
    for channel in range(first, first + state.group_channels):
        if channel_of(state, channel).energy > CHANNEL_HYSTERESIS * channel_of(state, strongest).energy:
            strongest = channel
    memory.strongest_channel, step_samples = strongest - first, plan.frame_samples // 2
    if step_samples == WAVEFORM_SAMPLES:
        copy(newest_samples(state, strongest, step_samples), floats_at(frame.waveform), step_samples)
        return
    samples = newest_samples(state, strongest, step_samples + plan.taps - 1)
    for n in range(WAVEFORM_SAMPLES):
        sixteenths, products = n * plan.fft.rows, full(0)
        for k in lanes(plan.taps):
            products += (
                plan.interpolator[k + sixteenths % LANES * MAX_TAPS] * samples[k + sixteenths // LANES]
            )
        frame.waveform[n] = total(products)


@kernel
def synthesise(state: Record, plan: Record) -> None:
    """Overlap-add the part of each channel that its removal selects, and subtract it from the input.

    Subtracting keeps the input bit for bit wherever nothing is removed.
    """
    hop, signal = plan.hop_samples, row(state.signal, 0)
    kept = skip(signal, plan.frame_samples - 2 * hop)
    for channel in range(state.channels):
        spectrum = spectrum_of(state, channel, oldest_slot(state))
        inverse(plan.fft, spectrum, row(state.removal, channel), signal, row(state.scratch, 0))
        dc_offset = channel_of(state, channel).offset.by_slot[oldest_slot(state)]
        if dc_offset:  # It is noise too.
            removed, scale = row(state.scratch, 0), (1 - state.gliding_floor) * (plan.frame_samples // 2)
            draw_offset(
                np.float32(dc_offset * scale), row(state.history, channel), plan.frame_samples, removed
            )
            for n in lanes(plan.frame_samples):
                signal[n] += removed[n] * plan.analysis_window[n]
        history, overlap, output = (
            row(state.history, channel),
            row(state.overlap, channel),
            row(state.output, channel),
        )
        dry = skip(history, plan.frame_samples - 2 * hop)
        for n in lanes(hop):
            output[n] = dry[n] - (overlap[n] + kept[n] * plan.synthesis_window[n])
            overlap[n] = kept[n + hop] * plan.synthesis_window[n + hop]
        copy(skip(history, hop), history, state.history_samples - hop)
