from functools import partial
from pathlib import Path

from onelayer.pipeline.output_directory import LOG_DIRECTORY_NAME, OutputDirectory
from onelayer.pipeline.job_resources import ResourceEstimator
from onelayer.pipeline.job_params import JobParameters
from onelayer.pipeline.rule_factory import RuleDefinition

RESULTS, CACHE = plan.results_directory, plan.cache_directory
CONDA_ENVIRONMENT = os.path.join(workflow.basedir, "environment.yml")
SUBJECTS = list(plan.subjects)

job_params, estimator = JobParameters(plan), ResourceEstimator(plan)
results_directory = OutputDirectory(adapter, RESULTS)
# define_rule(name of the job's log and record, resource estimator) returns a rule's definition. Its
# `define_job` names the module whose `run` function is the job, and all the job's parameters.
define_rule = partial(RuleDefinition, adapter, results_directory, f"{RESULTS}/{LOG_DIRECTORY_NAME}")


wildcard_constraints:
    subject=r"[^/_][^/]*|_all",
    approach=r"[^/]+",
    analysis=r"\w+",
    batch=r"\d+|final|all",
    figure="figure1|figure2",


def declare_figure_outputs(directory, names, category, suffixes=plan.study.figures.output_suffixes):
    """Return the outputs of each figure in every format, with the PNG in Snakemake's report."""
    caption = "../report/figure.rst"
    paths = [f"{directory}/{name}.{suffix}" for name in names for suffix in suffixes[1:]]
    for name in names:
        paths.append(report(f"{directory}/{name}.png", caption, category, labels={"figure": name}))
    return paths


def list_figure_paths(names, suffixes=plan.study.figures.output_suffixes):
    """Return the paths of the figures `names` for every subject, and for the group if any."""
    stems = [name for name in names if name in plan.figure_names.group and plan.is_group]
    stems += [f"{subject}/{name}" for subject in SUBJECTS for name in names]
    return [f"{RESULTS}/{stem}.{suffix}" for stem in stems for suffix in suffixes]
