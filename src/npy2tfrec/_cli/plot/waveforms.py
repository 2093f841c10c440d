"""Signals and sounds as waveforms, with a lane for each channel."""

from typing import Any

import numpy as np

from ..._integers import arange, ceil_div
from .previews import RowPreview

_MOST_LANES = 12
#: A longer signal is drawn as a band, from the least to the greatest value of each of so many runs of steps.
_MOST_POINTS = 600
#: From one lane to the next is this many times the height of the tallest.
_LANE_SPACING = 1.1
#: Values are cut to this size, so that the height of all the lanes cannot overflow.
_LARGEST_VALUE = 1e300


def draw_waveform(axes: Any, row: RowPreview) -> None:
    """Draw a row's channels from the top down, on one scale. Time is in seconds for a sound, and else in steps."""
    samples = row.values[:, :_MOST_LANES]
    if samples.dtype.kind == "c":
        samples = np.stack([samples.real, samples.imag], axis=-1).reshape(len(samples), -1)
    run = ceil_div(len(samples), _MOST_POINTS)
    starts = arange(ceil_div(len(samples), run)) * run
    # A run's extremes are kept, since every nth step alone would miss peaks and show tones that are not there.
    lows = _drawable(np.fmin.reduceat(samples, starts))
    highs = _drawable(np.fmax.reduceat(samples, starts))
    if samples.shape[1] > 1:
        tops = np.fmax.reduce(highs)
        tallest = np.fmax.reduce(tops - np.fmin.reduce(lows))
        shifts = tops + arange(len(tops)) * _LANE_SPACING * (tallest or 1)
        lows -= shifts
        highs -= shifts
        axes.set_yticks([])
    end = row.seconds or len(samples)
    times = starts * end / len(samples)
    for channel, (low, high) in enumerate(zip(lows.T, highs.T, strict=True)):
        axes.fill_between(times, low, high, color=f"C{channel}", linewidth=0.6)
    axes.set_axis_on()
    axes.set_xlim(0, end)
    axes.tick_params(labelsize=6)
    axes.set_xlabel("seconds" if row.seconds else "steps", fontsize=6, labelpad=1)


def _drawable(values: np.ndarray) -> np.ndarray:
    """Return values as float64, with NaN for the infinite ones. Matplotlib leaves a gap there."""
    values = values.astype(np.float64)
    return np.where(np.isinf(values), np.nan, values.clip(-_LARGEST_VALUE, _LARGEST_VALUE))
