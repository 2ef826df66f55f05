# Splits and rankings run before any fit, so that the longest fits of all splits can start first.
PREPARATION_PRIORITY = 10**6

splits_jobs = define_rule("{subject}/split-{batch}", estimator.estimate_splitting_job)


rule make_splits:
    """Draw a batch of splits. With the final split, check whether time predicts the labels."""
    input:
        splits_jobs.rerun_if_stale,
        trials=rules.cut_trials.output.trials,
    output:
        splits=f"{CACHE}/{{subject}}/splits/{{batch}}.npz",
        record=splits_jobs.record,
    log:
        splits_jobs.log,
    priority: PREPARATION_PRIORITY
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=splits_jobs.get_mem_mb,
        runtime=splits_jobs.get_runtime,
    params:
        job=splits_jobs.define_job(
            "onelayer.pipeline.jobs.make_splits",
            subject=job_params.get_subject_name,
            split_config=job_params.split_config,
            split_indices=job_params.get_split_indices,
        ),
    shell:
        "{params.job:q} {threads}"
