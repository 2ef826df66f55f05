"""Factories and file writers that the tests share."""
