"""The approach that a report shows first, and that the others are compared with."""

import numpy as np
import pandas as pd

DIFFERENCE_COLUMNS = ["difference", "difference_low", "difference_high"]


def select_best_approach(summary: pd.DataFrame) -> str:
    """Return the approach with the best mean validation metric. Test trials play no part."""
    rates = summary.groupby("approach", sort=False)["validation_rate"].mean()
    return str(rates.fillna(-np.inf).idxmax())
