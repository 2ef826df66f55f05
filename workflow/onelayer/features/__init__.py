"""Feature transforms, which convert trials to the inputs of a network."""
