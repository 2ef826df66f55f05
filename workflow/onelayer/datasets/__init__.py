"""Simulated and public datasets, which the workflow writes as recording files."""
