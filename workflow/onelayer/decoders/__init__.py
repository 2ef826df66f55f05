"""Decoders, which are fitted to trials and score new ones, and their saved models."""
