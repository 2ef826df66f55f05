"""Configure text streams."""

import io


def escape_unencodable_characters(*streams: object) -> None:
    """Make ``streams`` write a backslash escape for each character that their encoding lacks."""
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
