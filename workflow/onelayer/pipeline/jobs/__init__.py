"""A module for each rule, whose `run` function is the job."""
