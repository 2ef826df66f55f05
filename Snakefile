import atexit
import gc
import os
import sys

# Prefer the package beside this file to an installed one.
sys.path.insert(0, os.path.join(workflow.basedir, "workflow"))

from onelayer.pipeline.plan import WorkflowPlan
from onelayer.pipeline.rule_factory import start_fork_server_if_local
from onelayer.pipeline.snakemake_adapter import WorkflowAdapter
from onelayer.pipeline.progress import ProgressHandler

atexit.register(gc.freeze)  # skips the garbage collection at exit, as the CLI does
adapter = WorkflowAdapter(workflow)

# Snakemake merges a user's file over this one, so it loads only when no study is given.
if not adapter.has_config_file and "recordings" not in config:

    configfile: os.path.join(workflow.basedir, "config", "config.yaml")


plan = WorkflowPlan(config, adapter.core_count)
progress_handler = ProgressHandler(adapter, plan)


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/datasets.smk"
# The paper's stages: preprocess, split, rank channels, sweep λ, evaluate, plot.
include: "workflow/rules/preprocess.smk"
include: "workflow/rules/make_splits.smk"
include: "workflow/rules/rank_channels.smk"
include: "workflow/rules/sweep_lambda.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/plot.smk"
# Further analyses, and a target for each stage and figure.
include: "workflow/rules/analyse.smk"
include: "workflow/rules/targets.smk"


rule all:
    default_target: True
    input:
        rules.write_report.output,
        rules.data.input,


onstart:
    gc.enable()
    start_fork_server_if_local(adapter)
    results_directory.remove_stale_files(plan.list_study_output_stems())
    progress_handler.start()


onsuccess:
    progress_handler.report_success()


onerror:
    progress_handler.close()
