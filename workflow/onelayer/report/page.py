"""Render the report as one self-contained HTML file."""

import struct
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version
from typing import Any
from urllib.parse import quote

import pandas as pd
import yaml
from jinja2 import Environment, StrictUndefined

from onelayer.analyses.description import AnalysisDescription
from onelayer.core.metrics import get_metric
from onelayer.decoders.network import Network
from onelayer.evaluation.subject_result import SubjectSummary
from onelayer.report import summary_text
from onelayer.report.methods import build_methods_paragraphs
from onelayer.stats.best_approach import select_best_approach
from onelayer.study.schema import Study
from onelayer.utils import formatting
from onelayer.utils.serialization import sanitize_file_name
from onelayer.utils.version import __version__
from onelayer.viz.registry import CAPTIONS, FigureNames

REPORTED_PACKAGES = (
    "snakemake",
    "numpy",
    "scipy",
    "pandas",
    "mne",
    "scikit-learn",
    "matplotlib",
    "piqp",
)
MAX_EMBEDDED_SUBJECTS = 6  # the figures of more subjects are linked, and loaded on demand
MIN_WIDE_ASPECT_RATIO = 1.6  # a wider image spans the full width of the page
PNG_SIZE_OFFSET = 16  # of the width and height in the IHDR chunk
PAGE_TABLE_NAMES = ("summary", "differences", "group", "group_differences")


def render_report(
    study: Study,
    tables: Mapping[str, pd.DataFrame],
    subjects: Sequence[SubjectSummary],
    descriptions: Mapping[str, AnalysisDescription],
    directory: Path,
) -> str:
    """Return the HTML. ``descriptions`` has one entry per analysis, and ``directory`` the PNGs."""
    summary, figure_names = tables["summary"], FigureNames.from_study(study)
    metric = get_metric(summary)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "rate": metric.format_value,
        "decimal": formatting.format_decimal,
        "p": formatting.format_p_value,
        "gain": metric.format_difference,
        "file_name": sanitize_file_name,
    }
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))

    def load_figures(parent: Path, names: Sequence[str], embed: bool) -> list[dict[str, Any]]:
        return [
            _build_image_context(directory, parent / f"{name}.png", caption, embed)
            for name, caption in CAPTIONS.items()
            if name in names
        ]

    subject_figures, names = {}, figure_names.paper + figure_names.subject
    embed = len(subjects) <= MAX_EMBEDDED_SUBJECTS
    for subject in subjects:
        subject_directory = Path(sanitize_file_name(subject.subject))
        subject_figures[subject.subject] = load_figures(subject_directory, names, embed)
    return template.render(
        study=study,
        metric=metric,
        answer=summary_text.summarize_study(tables),
        warnings=list(summary_text.generate_result_warnings(summary)),
        best_approach=select_best_approach(summary),
        has_marker_rate=summary["marker_rate"].notna().any(),
        tables={
            name: tables[name].to_dict("records") for name in PAGE_TABLE_NAMES if name in tables
        },
        subjects=subjects,
        subject_figures=subject_figures,
        group_figures=load_figures(Path(), figure_names.group, True) if len(subjects) > 1 else [],
        analyses=descriptions,
        analysis_figures={
            name: _build_image_context(directory, Path(f"{name}.png"), description.caption, True)
            for name, description in descriptions.items()
        },
        methods=build_methods_paragraphs(study, summary, subjects),
        config=_dump_resolved_config(study),
        versions={"onelayer": __version__, "Python": python_version()}
        | {name: _get_package_version(name) for name in REPORTED_PACKAGES},
    )


def _dump_resolved_config(study: Study) -> str:
    config = study.model_dump(mode="json")
    for name, decoder in study.approaches.items():
        if isinstance(decoder, Network):
            config["approaches"][name]["lambda2"] = list(decoder.grid)
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _build_image_context(directory: Path, path: Path, caption: str, embed: bool) -> dict[str, Any]:
    png = (directory / path).read_bytes()
    width, height = struct.unpack_from(">II", png, PNG_SIZE_OFFSET)
    data_url = f"data:image/png;base64,{b64encode(png).decode()}" if embed else ""
    return {
        "caption": caption,
        "source": data_url or quote(path.as_posix()),
        "width": width,
        "height": height,
        "wide": width > MIN_WIDE_ASPECT_RATIO * height or path.stem == "landscape",
    }


def _get_package_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"
