ranking_jobs = define_rule("{subject}/rank-{batch}", estimator.estimate_ranking_job)


rule rank_channels:
    """Rank the channels on the training trials of each split of a batch."""
    input:
        ranking_jobs.rerun_if_stale,
        trials=rules.cut_trials.output.trials,
        splits=rules.make_splits.output.splits,
    output:
        rankings=f"{CACHE}/{{subject}}/rankings/{{batch}}.npz",
        record=ranking_jobs.record,
    log:
        ranking_jobs.log,
    priority: PREPARATION_PRIORITY
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=ranking_jobs.get_mem_mb,
        runtime=ranking_jobs.get_runtime,
    params:
        job=ranking_jobs.define_job(
            "onelayer.pipeline.jobs.rank_channels",
            subject=job_params.get_subject_name,
            ranking=plan.study.ranking,
        ),
    shell:
        "{params.job:q} {threads}"
