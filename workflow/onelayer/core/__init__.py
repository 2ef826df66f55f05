"""Trials, targets and metrics."""
