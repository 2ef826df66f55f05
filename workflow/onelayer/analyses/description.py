"""Collect the report text of an analysis from its ``text`` module."""

from importlib import import_module
from typing import NamedTuple

from onelayer.analyses.base import MAIN_TABLE, Analysis, Tables
from onelayer.analyses.common.text import select_reported_approach
from onelayer.stats.group import is_group_confounded


class AnalysisDescription(NamedTuple):
    question: str  # the heading of its section
    answer: str
    caption: str
    method: str


def describe_analysis(
    analysis: Analysis, tables: Tables, best_approach: str
) -> AnalysisDescription:
    text = import_module(analysis.get_module_name("text"))
    approach = select_reported_approach(tables, best_approach)
    answer = text.summarize_results(analysis, tables, approach)
    if is_group_confounded(tables[MAIN_TABLE].groupby("subject")["confounded"].any()):
        answer = f"Confounded with run or time: {answer}"
    return AnalysisDescription(text.QUESTION, answer, text.CAPTION, text.describe_method(analysis))
