"""Read recordings, event files and tables."""
