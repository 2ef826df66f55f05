"""Write the study's report."""

import json

from onelayer.analyses.description import AnalysisDescription
from onelayer.evaluation.subject_result import SubjectSummary
from onelayer.pipeline.jobs.job import JobContext
from onelayer.report.page import render_report
from onelayer.study.schema import Study
from onelayer.utils.serialization import read_result_table


def run(job: JobContext) -> None:
    study, output_path = Study(**job.settings["study"]), job.get_output_path()
    tables = {path.stem: read_result_table(path) for path in job.get_input_paths("tables")}
    subjects = [SubjectSummary.load(path) for path in job.get_input_paths("evaluations")]
    descriptions = {
        path.stem: AnalysisDescription(**json.loads(path.read_bytes()))
        for path in job.get_input_paths("answers")
    }
    page = render_report(study, tables, subjects, descriptions, output_path.parent)
    output_path.write_text(page, encoding="utf-8")
