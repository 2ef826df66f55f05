"""The HTML report, the methods text and the console summary."""
