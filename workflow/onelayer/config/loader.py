"""Read a study's YAML file as plain values."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onelayer.utils.errors import InputError

MAX_CONFIG_VALUES = 200_000  # in a study; one that names 20,000 markers has 40,000
QUOTED_OR_COMMENT_PATTERN = re.compile(r"""".*?"|'.*?'|(?<![^ ])#.*""")
# YAML reads a non-ASCII space as a letter, which is intended only inside a word.
UNICODE_SPACE_PATTERN = re.compile(r"(?<!\w)[^\S\0-\x7f]|[^\S\0-\x7f](?!\w)|\u200b")


def read_config_file(path: Path) -> dict[str, Any]:
    import yaml  # slow to import, and no job needs it

    for number, line in enumerate(path.read_text("utf-8", "ignore").split("\n"), 1):
        if space := UNICODE_SPACE_PATTERN.search(QUOTED_OR_COMMENT_PATTERN.sub("_", line)):
            raise InputError(
                f"{path}, line {number}: U+{ord(space[0]):04X} is a no-break space or another "
                "Unicode space. Replace it with an ordinary space, or quote the value."
            )
    try:
        config = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid YAML: {' '.join(str(error).split())[:400]}"
        ) from None
    if not isinstance(config, dict):
        raise InputError(f"{path} holds no keys. onelayer init writes a study to start from.")
    check_config_size(config)
    return config


def check_config_size(config: Any) -> None:
    """Reject a config whose YAML aliases expand to billions of values, or are recursive."""
    pending, count = [config], 0
    while pending:
        value = pending.pop()
        children = list(value.values()) if isinstance(value, Mapping) else value
        if isinstance(children, list | tuple):
            pending += children
            if (count := count + len(children)) > MAX_CONFIG_VALUES:
                raise InputError(
                    f"The study holds more than {MAX_CONFIG_VALUES:,} values once its YAML aliases "
                    "(*) are expanded. Write its keys out without them."
                )
