"""Performance and information rate as a function of trial duration."""

from onelayer.analyses.duration.compute import DurationAnalysis as DurationAnalysis
