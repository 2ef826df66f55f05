"""Intervals, tests against chance, and confound checks."""
