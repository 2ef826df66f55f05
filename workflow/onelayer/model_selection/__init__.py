"""Split trials into training, validation and test sets."""
