"""Floating-point precision constants."""

FLOAT64_ROUNDING = 1e-14  # the relative error of a float64 sum over thousands of trials
FLOAT32_ROUNDING = 5e-7  # that of a few float32 operations
MIN_DIVISOR = 1e-200  # prevents division by zero, and is below any real divisor
