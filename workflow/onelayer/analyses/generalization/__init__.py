"""Temporal generalization: the decoder of each time is tested at every time."""

from onelayer.analyses.generalization.compute import (
    GeneralizationAnalysis as GeneralizationAnalysis,
)
