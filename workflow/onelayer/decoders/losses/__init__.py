"""A network class per loss, with its keys, description, default grid and solver."""
