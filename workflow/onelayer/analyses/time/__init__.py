"""Time-resolved decoding: one decoder per time window."""

from onelayer.analyses.time.compute import TimeAnalysis as TimeAnalysis
