"""From samples to a frame's power, and from its gain back to samples."""

from rtmask.dsp.fft import bins, forward, imaginary_offset, inverse
from rtmask.dsp.frame import BINS, CORE_BINS, POWER_FLOOR, UPPER_BAND_BINS, UPPER_BANDS, WAVEFORM_SAMPLES
from rtmask.dsp.plan import MAX_TAPS
from rtmask.kernels.complex_simd import imaginary, real
from rtmask.kernels.functions import copy
from rtmask.kernels.jit import inline, kernel
from rtmask.kernels.memory import Floats, Record, address_of, floats_at, row, skip
from rtmask.kernels.simd import LANES, Vector, at, full, lanes, total

SILENT_ENERGY = 1e-24
CHANNEL_MEMORY = 0.98
CHANNEL_HYSTERESIS = 2.0


@inline
def _power(spectrum: Floats, offset: int, first: int) -> Vector:
    z = bins(spectrum, offset, first)
    return real(z) * real(z) + imaginary(z) * imaginary(z)


@kernel
def add_power(plan: Record, spectrum: Floats, power: Floats) -> float:
    """Add a spectrum's power to the core bins and upper bands of `power`. Returns how much that was."""
    half, offset, energy = plan.frame_samples // 2, imaginary_offset(plan.fft), full(0)
    for first in range(0, min(half, CORE_BINS), LANES):
        added = _power(spectrum, offset, first)
        power[at(first)] += added
        energy += added
    for first in range(CORE_BINS, min(half, CORE_BINS + UPPER_BANDS * UPPER_BAND_BINS), LANES):
        added = _power(spectrum, offset, first)
        power[CORE_BINS + (first - CORE_BINS) // UPPER_BAND_BINS] += total(added * (1 / UPPER_BAND_BINS))
        energy += added
    return total(energy)


@inline
def newest_samples(state: Record, channel: int, count: int) -> Floats:
    return skip(row(state.history, channel), state.history_samples - count)


@kernel
def analyse(state: Record, plan: Record, frame: Record) -> bool:
    """Transform each channel, and sum their power, in which opposite phases cannot cancel.

    Returns False for digital silence.
    """
    for k in lanes(BINS):
        frame.power[k] = full(POWER_FLOOR)
    frame.channels = state.channels
    frame.spectra = address_of(row(state.spectra, state.spectrum_slot * state.channels))
    audible = False
    for channel in range(state.channels):
        spectrum = row(state.spectra, state.spectrum_slot * state.channels + channel)
        samples = newest_samples(state, channel, plan.frame_samples)
        forward(plan.fft, samples, floats_at(plan.analysis_window), spectrum, row(state.scratch, 0))
        energy = add_power(plan, spectrum, floats_at(frame.power))
        state.channel_energy[channel] = CHANNEL_MEMORY * state.channel_energy[channel] + energy + POWER_FLOOR
        audible |= energy > SILENT_ENERGY
    return audible


@kernel
def read_waveform(state: Record, plan: Record, frame: Record) -> None:
    """The side chain: the strongest channel's newest 16 ms, at 16 kHz. Other rates lag up to 1 ms."""
    for channel in range(state.channels):
        if state.channel_energy[channel] > CHANNEL_HYSTERESIS * state.channel_energy[state.strongest_channel]:
            state.strongest_channel = channel
    step_samples = plan.frame_samples // 2
    if step_samples == WAVEFORM_SAMPLES:
        copy(
            newest_samples(state, state.strongest_channel, step_samples),
            floats_at(frame.waveform),
            step_samples,
        )
        return
    samples = newest_samples(state, state.strongest_channel, step_samples + plan.taps - 1)
    for n in range(WAVEFORM_SAMPLES):
        sixteenths, products = n * plan.fft.rows, full(0)
        for k in lanes(plan.taps):
            products += (
                plan.interpolator[k + sixteenths % LANES * MAX_TAPS] * samples[k + sixteenths // LANES]
            )
        frame.waveform[n] = total(products)


@kernel
def synthesise(state: Record, plan: Record) -> None:
    """Overlap-add the part of each channel that `state.removal` selects, and subtract it from the input.

    Subtracting keeps the input bit for bit wherever nothing is removed.
    """
    hop, signal = plan.hop_samples, row(state.signal, 0)
    slot = state.spectrum_slot + 1 if state.spectrum_slot < state.lookahead else 0
    kept = skip(signal, plan.frame_samples - 2 * hop)
    for channel in range(state.channels):
        spectrum = row(state.spectra, slot * state.channels + channel)
        inverse(plan.fft, spectrum, row(state.removal, 0), signal, row(state.scratch, 0))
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
    state.spectrum_slot = slot
