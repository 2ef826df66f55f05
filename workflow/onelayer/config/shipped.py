"""The workflow and the studies that ship with the package."""

from pathlib import Path

from onelayer.utils.errors import InputError, format_list

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel carries the workflow inside the package. In a checkout it is the other way round.
WORKFLOW_DIRECTORY = (
    PACKAGE_DIRECTORY / "_shipped"
    if (PACKAGE_DIRECTORY / "_shipped").is_dir()
    else PACKAGE_DIRECTORY.parents[1]
)


def resolve_study_path(name: str | Path) -> Path:
    """A YAML file, or the name of a shipped study."""
    shipped = {path.stem: path for path in sorted(WORKFLOW_DIRECTORY.glob("config/*.yaml"))}
    shipped["default"] = shipped.pop("config")
    if (path := Path(name) if Path(name).is_file() else shipped.get(str(name))) is None:
        raise InputError(f"{name} is neither a file nor a shipped study ({format_list(shipped)}).")
    return path
