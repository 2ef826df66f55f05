"""Infer what a file does not state about its channels."""
