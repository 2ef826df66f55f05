"""Turn recordings into trials."""
