"""The groups of study keys that lower layers read."""
