"""Accuracy after averaging the scores of several test trials of one class."""

from onelayer.analyses.averaging.compute import AveragingAnalysis as AveragingAnalysis
