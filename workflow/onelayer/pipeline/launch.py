"""Start Snakemake on a study."""

import gc
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onelayer.config.loader import read_config_file
from onelayer.config.shipped import WORKFLOW_DIRECTORY, resolve_study_path
from onelayer.utils.errors import InputError
from onelayer.utils.serialization import STATE_DIRECTORY, write_atomically

if TYPE_CHECKING:
    from onelayer.pipeline.snakemake_adapter import CommandLine


def run_workflow(study: str, options: Sequence[str]) -> bool:
    """Run ``study`` with Snakemake's ``options``, and return whether it succeeded."""
    config = read_config_file(resolve_study_path(study))
    gc.disable()  # planning allocates many objects and no garbage; `onstart` enables it again
    try:
        command_line = parse_options(options)
        extra_configs = [read_config_file(path) for path in command_line.config_files]
        config = command_line.merge_config([config, *extra_configs])
        return command_line.execute(write_validated_study(config, command_line.working_directory))
    finally:
        gc.enable()


def parse_options(options: Sequence[str]) -> CommandLine:
    """Parse Snakemake's options. A shipped profile is used only if no other has its name."""
    from onelayer.pipeline.snakemake_adapter import CommandLine, has_profile

    profile_directory = WORKFLOW_DIRECTORY / "workflow/profiles"
    shipped_profiles = {path.name: path for path in profile_directory.iterdir()}
    options = [part for option in options for part in _split_profile_option(option)]
    for index, name in enumerate(options[1:], start=1):
        if options[index - 1] == "--profile" and name in shipped_profiles and not has_profile(name):
            options[index] = str(shipped_profiles[name])
    return CommandLine(WORKFLOW_DIRECTORY / "Snakefile", options)


def write_validated_study(config: Mapping[str, Any], working_directory: Path) -> Path:
    """Validate ``config``, write it as JSON, and return the path of that file.

    Snakemake evaluates Python in a YAML file that sets ``__use_yte__``, and never in JSON. Cluster
    jobs read the file again, so it is in the working directory, and is named by its content.
    """
    from pydantic_core import to_json

    from onelayer.study.schema import Study

    try:
        working_directory.mkdir(parents=True, exist_ok=True)
        with chdir(working_directory):  # the study's paths are relative to it
            Study.from_mapping(config)
        content = to_json(config)
        digest = hashlib.sha256(content).hexdigest()[:16]
        path = working_directory / STATE_DIRECTORY / "studies" / f"{digest}.json"
        with write_atomically([path]) as (partial_path,):
            partial_path.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"Cannot write to the working directory {working_directory}: {error.strerror}. "
            "Start the run in a writable directory, or name one with --directory."
        ) from None
    return path


def _split_profile_option(option: str) -> list[str]:
    return option.split("=", 1) if option.startswith("--profile=") else [option]
