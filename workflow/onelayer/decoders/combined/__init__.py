"""A decoder for every paradigm: the weighted sum of an evoked and an oscillatory network."""
