"""The figures of a subject and of a group."""
