"""A module for each family of file formats. Each returns a complete `Recording`."""
