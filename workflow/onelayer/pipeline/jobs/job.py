"""The argument of each job's `run` function."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

logger = logging.getLogger("onelayer")


@dataclass(frozen=True)
class JobContext:
    settings: dict[str, Any]
    inputs: dict[str, Any]  # a path or a list of paths, by the input's name in the rule
    outputs: dict[Path, Path]  # the temporary path to write, by final path
    threads: int

    def get_input_path(self, name: str) -> Path:
        return Path(self.inputs[name])

    def get_input_paths(self, name: str) -> list[Path]:
        paths = self.inputs.get(name, [])
        return [Path(path) for path in ([paths] if isinstance(paths, str) else paths)]

    def group_inputs_by_directory(self, name: str) -> list[list[Path]]:
        """Group the paths of the input ``name`` by directory, such as sweeps by approach."""
        groups: dict[Path, list[Path]] = {}
        for path in self.get_input_paths(name):
            groups.setdefault(path.parent, []).append(path)
        return list(groups.values())

    def get_output_path(self, name: str | None = None) -> Path:
        """Return the temporary path of the output file ``name``, or by default of the first."""
        return next(partial for path, partial in self.outputs.items() if name in (None, path.name))

    @property
    def figure_paths(self) -> dict[str, dict[str, Path]]:
        """The temporary paths of the outputs, by stem and then by suffix."""
        figures: dict[str, dict[str, Path]] = {}
        for path, partial in self.outputs.items():
            figures.setdefault(path.stem, {})[path.suffix.removeprefix(".")] = partial
        return figures
