"""The metrics of result tables, with their intervals and formatting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from onelayer.utils.formatting import format_decimal, format_percent

UPPER_QUANTILE = 0.975  # the upper quantile of a two-sided 95% interval
MAX_CORRELATION = 1 - 1e-12  # keeps Fisher's transform finite
MIN_FISHER_DOF = 1e-3  # with three trials or fewer, the interval is the whole range


def compute_wilson_interval(proportion: float, count: float) -> tuple[float, float]:
    z = ndtri(UPPER_QUANTILE)
    scale = 1 + z**2 / count
    center = (proportion + z**2 / (2 * count)) / scale
    half_width = z * np.sqrt(proportion * (1 - proportion) / count + z**2 / (4 * count**2)) / scale
    return max(float(center - half_width), 0.0), min(float(center + half_width), 1.0)


def compute_fisher_interval(correlation: float, count: float) -> tuple[float, float]:
    center = np.arctanh(np.clip(correlation, -MAX_CORRELATION, MAX_CORRELATION))
    half_width = ndtri(UPPER_QUANTILE) / np.sqrt(max(count - 3, MIN_FISHER_DOF))
    return float(np.tanh(center - half_width)), float(np.tanh(center + half_width))


@dataclass(frozen=True)
class Metric:
    """A measure of held-out performance. Its maximum is 1."""

    key: str  # in the column `metric`
    name: str  # in a sentence
    axis_label: str
    display_scale: int  # of plotted values
    minimum: float
    is_proportion: bool  # of correct trials, so that an AUC and bits per trial exist too
    interval_name: str
    compute_interval: Callable[[float, float], tuple[float, float]]  # of a value and a trial count
    format_value: Callable[[float], str]
    difference_format: str  # of a difference times `display_scale`

    def format_difference(self, difference: float) -> str:
        return format(self.display_scale * difference, self.difference_format)


BALANCED_ACCURACY = Metric(
    key="balanced_accuracy",
    name="balanced accuracy",
    axis_label="Balanced accuracy (%)",
    display_scale=100,
    minimum=0.0,
    is_proportion=True,
    interval_name="Wilson",
    compute_interval=compute_wilson_interval,
    format_value=format_percent,
    difference_format="+.1f",
)
CORRELATION = Metric(
    key="correlation",
    name="correlation",
    axis_label="Correlation",
    display_scale=1,
    minimum=-1.0,
    is_proportion=False,
    interval_name="Fisher",
    compute_interval=compute_fisher_interval,
    format_value=format_decimal,
    difference_format="+.3f",
)
METRICS = {metric.key: metric for metric in (BALANCED_ACCURACY, CORRELATION)}


def get_metric(table: pd.DataFrame) -> Metric:
    """Return the metric that the column `metric` of a result table names."""
    return METRICS[table["metric"].iloc[0]]
