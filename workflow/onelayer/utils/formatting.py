"""Format numbers for the report and the console."""

import math
from collections.abc import Iterable

# The tests are approximations that are not accurate below this.
MIN_REPORTED_P_VALUE = 1e-4


def format_percent(fraction: float) -> str:
    return "" if math.isnan(fraction) else f"{100 * fraction:.1f}%"


def format_decimal(value: float) -> str:
    """Format a correlation or an AUC with three decimals, and NaN as ""."""
    return "" if math.isnan(value) else f"{value:.3f}".replace("-", "−")


def format_p_value(p: float) -> str:
    return f"< {MIN_REPORTED_P_VALUE:.4f}" if p < MIN_REPORTED_P_VALUE else f"{p:.2g}"


def format_p_statement(p: float) -> str:
    return f"p {format_p_value(p)}" if p < MIN_REPORTED_P_VALUE else f"p = {format_p_value(p)}"


def describe_unreachable_p(min_p_value: float) -> str:
    return (
        "This design has too few independent trials, blocks or groups to reach p < 0.05: perfect "
        f"decoding would give p = {min_p_value:.2g}."
    )


def format_range(values: Iterable[float]) -> str:
    low, high = min(values := list(values)), max(values)
    return f"{low:,.7g}" if low == high else f"{low:,.7g} to {high:,.7g}"
