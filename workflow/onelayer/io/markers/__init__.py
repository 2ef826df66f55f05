"""Find the markers of a recording."""
