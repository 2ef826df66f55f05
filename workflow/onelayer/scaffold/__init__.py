"""The commands `init` and `inspect`."""
