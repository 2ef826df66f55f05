"""Numerical solvers from arrays to weights, independent of EEG, files and Snakemake."""
