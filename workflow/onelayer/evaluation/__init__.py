"""Rank channels, sweep λ², and tabulate held-out results."""
