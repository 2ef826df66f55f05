"""Run the named sections, or all, and write their tables into docs/."""

import re
import sys
from collections.abc import Callable
from importlib import import_module

from benchmarks.common import ROOT

# The page of each section, whose table is between `<!-- name -->` and `<!-- /name -->`.
SECTIONS = {
    "speed": "benchmarks.md",
    "shapes": "benchmarks.md",
    "finishers": "benchmarks.md",
    "preprocessing": "benchmarks.md",
    "readers": "benchmarks.md",
    "interfaces": "benchmarks.md",
    "whole_study": "benchmarks.md",
    "growth": "benchmarks.md",
    "analyses": "analyses.md",
    "analyses_checked": "analyses.md",
    "accuracy": "combined.md",
    "combined.fitting": "combined.md",
    "combined.labelling": "combined.md",
    "combined.structured": "structured.md",
    "calibration.false_findings": "statistics.md",
    "unit_grid.measure_subjects": "statistics.md",
    "unit_grid.measure_groups": "statistics.md",
    "paired_grid.measure_differences": "statistics.md",
    "calibration.power": "statistics.md",
    "calibration.intervals": "statistics.md",
    "calibration.confounded_designs": "statistics.md",
    "calibration.channel_choice": "protocol.md",
    "claims": "method.md",
}
# Section `module` calls `module.build_section`, and `module.name` calls `module.name`, except for:
FUNCTION_NAMES = {
    "analyses_checked": "measure",
    "combined.fitting": "build_fitting_section",
    "combined.labelling": "build_labelling_section",
    "combined.structured": "build_structured_section",
}


def get_section_builder(section: str) -> Callable[[], str]:
    module, _, function = section.partition(".")
    function = FUNCTION_NAMES.get(section, function or "build_section")
    return getattr(import_module(f"benchmarks.{module}"), function)


def main(names: list[str]) -> None:
    """Run the sections in `names`, where a module's name selects all of its sections."""
    modules = {section: section.partition(".")[0] for section in SECTIONS}
    if unknown := set(names) - {*modules, *modules.values()}:
        sys.exit(f"Unknown section {', '.join(unknown)}; expected one of: {', '.join(SECTIONS)}.")
    for section, module in modules.items():
        if names and section not in names and module not in names:
            continue
        text = get_section_builder(section)()
        page = ROOT / "docs" / SECTIONS[section]
        before, _, after = re.split(f"<!-- /?{section} -->", page.read_text(encoding="utf-8"))
        page.write_text(f"{before}<!-- {section} -->\n{text}\n<!-- /{section} -->{after}", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
