"""Simulate recordings with the paper's design: sentences heard over several sessions."""

from dataclasses import dataclass

import mne
import numpy as np
from scipy import fft

from onelayer.config.datasets import SIMULATED_CHANNELS, SimulationConfig, format_sentence_marker
from onelayer.utils.typing import Array

# Flat scalp coordinates of the electrodes: x to the right ear, y to the nose, the ears at ±1.
ELECTRODE_POSITIONS = [
    (-0.5, 0.0), (0.5, 0.0), (0.0, 0.0), (0.81, 0.59), (0.4, -0.52),
    (-1.0, 0.0), (1.0, 0.0), (-0.81, -0.59), (0.81, -0.59),
]  # fmt: skip
SOURCE_POSITIONS = [(0.8, -0.6), (-0.8, -0.5), (0.45, 0.1)]
SOURCE_STRENGTHS = [1.0, 0.7, 0.5]
ALPHA_POSITIONS = [(-0.3, -0.9), (0.3, -0.9)]
SOURCE_WIDTH, BACKGROUND_WIDTH, ALPHA_WIDTH = 0.45, 0.5, 0.7  # of the Gaussian lead fields
RESPONSE_BAND_HZ, ALPHA_BAND_HZ = (5.0, 3.0), (10.0, 1.0)  # center and width of the spectrum
PINK_MIN_HZ, PINK_MAX_HZ = 0.5, 100  # the spectrum is flat below this range, and zero above it
MIN_RELATIVE_AMPLITUDE = 1e-6  # higher frequency bins with less amplitude are not drawn
MIN_INTER_TRIAL_SECONDS = 0.3  # from the end of a response to the next onset
ONSET_JITTER_SECONDS = 0.2  # range of the uniform delay that is added to it
LATENCY_JITTER_SECONDS = 0.012  # standard deviation of a response's latency
BACKGROUND_UV, ALPHA_UV, SENSOR_UV = 10.0, 6.0, 6.0


@dataclass(frozen=True)
class GroundTruth:
    """The simulated responses: class c evokes `topographies @ waveforms[c]`, in microvolts."""

    topographies: Array  # (electrodes, sources)
    waveforms: Array  # (classes, sources, samples)


def generate_ground_truth(config: SimulationConfig) -> GroundTruth:
    """Generate each class's response: smooth random waveforms of three sources, tapered."""
    rng = np.random.default_rng([config.seed, 0])
    n_samples = round(config.duration * config.sfreq)
    amplitude = _evaluate_gaussian(fft.rfftfreq(n_samples, 1 / config.sfreq), *RESPONSE_BAND_HZ)
    noise = _generate_colored_noise(
        rng, config.classes * len(SOURCE_POSITIONS), n_samples, amplitude
    )
    waveforms = noise.reshape(config.classes, len(SOURCE_POSITIONS), n_samples)
    topographies = _compute_lead_field(SOURCE_POSITIONS, SOURCE_WIDTH) * SOURCE_STRENGTHS
    return GroundTruth(topographies, config.signal * waveforms * np.sqrt(np.hanning(n_samples)))


def simulate_session(config: SimulationConfig, subject: int, session_index: int) -> mne.io.RawArray:
    """Simulate one continuous recording, with this session's trials in random order."""
    rng = np.random.default_rng([config.seed, 1, subject, session_index])
    ground_truth = generate_ground_truth(config)
    n_repeats = len(range(session_index, config.trials, config.sessions))
    labels = rng.permutation(np.repeat(np.arange(config.classes), n_repeats))
    delays = rng.uniform(0, ONSET_JITTER_SECONDS, len(labels))
    gaps = config.duration + MIN_INTER_TRIAL_SECONDS + delays
    onsets = np.round(np.cumsum(gaps) * config.sfreq).astype(int)
    length = ground_truth.waveforms.shape[-1]
    n_samples = fft.next_fast_len(int(onsets[-1]) + 2 * length, real=True)

    microvolts = _simulate_background_noise(rng, n_samples, config.sfreq)
    latencies = rng.normal(0, LATENCY_JITTER_SECONDS * config.sfreq, len(labels))
    for start, label in zip(onsets + np.round(latencies).astype(int), labels, strict=True):
        microvolts[:, start : start + length] += (
            ground_truth.topographies @ ground_truth.waveforms[label]
        )

    info = mne.create_info(SIMULATED_CHANNELS, config.sfreq, "eeg")
    raw = mne.io.RawArray(microvolts * 1e-6, info, verbose="error")
    names = [format_sentence_marker(label) for label in labels.tolist()]
    return raw.set_annotations(mne.Annotations(onsets / config.sfreq, 0.0, names))


def _simulate_background_noise(rng: np.random.Generator, n_samples: int, sfreq: float) -> Array:
    """Return spatially mixed 1/f noise and alpha plus white noise, as (electrodes, samples)."""
    frequencies = fft.rfftfreq(n_samples, 1 / sfreq)
    mixing = _compute_lead_field(ELECTRODE_POSITIONS, BACKGROUND_WIDTH)
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    pink_amplitude = (frequencies <= PINK_MAX_HZ) / np.sqrt(np.maximum(frequencies, PINK_MIN_HZ))
    pink = _generate_colored_noise(rng, len(SIMULATED_CHANNELS), n_samples, pink_amplitude)
    alpha_amplitude = _evaluate_gaussian(frequencies, *ALPHA_BAND_HZ)
    alpha = _generate_colored_noise(rng, len(ALPHA_POSITIONS), n_samples, alpha_amplitude)
    return (
        BACKGROUND_UV * mixing @ pink
        + ALPHA_UV * _compute_lead_field(ALPHA_POSITIONS, ALPHA_WIDTH) @ alpha
        + SENSOR_UV * rng.standard_normal((len(SIMULATED_CHANNELS), n_samples), dtype=np.float32)
    )


def _generate_colored_noise(
    rng: np.random.Generator, n_signals: int, n_samples: int, amplitude: Array
) -> Array:
    """Generate unit-variance Gaussian noise (signals, samples) with the spectrum `amplitude`."""
    n_bins = np.flatnonzero(amplitude > MIN_RELATIVE_AMPLITUDE * amplitude.max())[-1] + 1
    phasors = rng.standard_normal((n_signals, n_bins, 2), dtype=np.float32).view(np.complex64)[
        ..., 0
    ]
    noise = fft.irfft(phasors * amplitude[:n_bins].astype(np.float32), n_samples)
    return noise / noise.std(axis=1, keepdims=True)


def _evaluate_gaussian(x: Array, center: float, width: float) -> Array:
    return np.exp(-0.5 * ((x - center) / width) ** 2)


def _compute_lead_field(sources: list[tuple[float, float]], width: float) -> Array:
    """Return the gains (electrodes, sources), a Gaussian of their distance."""
    offsets = np.array(ELECTRODE_POSITIONS)[:, None] - np.array(sources)
    return _evaluate_gaussian(np.linalg.norm(offsets, axis=-1), 0.0, width)
