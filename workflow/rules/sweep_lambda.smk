sweep_jobs = define_rule("{subject}/sweep-{approach}-{batch}", estimator.estimate_sweep_job)
model_jobs = define_rule("{subject}/model-{approach}", estimator.estimate_sweep_job)


rule sweep_lambda:
    """Compute the metrics for every channel count and every λ²."""
    input:
        sweep_jobs.rerun_if_stale,
        trials=rules.cut_trials.output.trials,
        splits=rules.make_splits.output.splits,
        rankings=rules.rank_channels.output.rankings,
    output:
        f"{CACHE}/{{subject}}/sweeps/{{approach}}/{{batch}}.npz",
        record=sweep_jobs.record,
    log:
        sweep_jobs.log,
    priority: sweep_jobs.get_priority
    conda:
        CONDA_ENVIRONMENT
    threads: sweep_jobs.get_threads
    resources:
        mem_mb=sweep_jobs.get_mem_mb,
        runtime=sweep_jobs.get_runtime,
    params:
        job=sweep_jobs.define_job(
            "onelayer.pipeline.jobs.sweep",
            subject=job_params.get_subject_name,
            split_config=job_params.split_config,
            ranking=plan.study.ranking,
            approach=job_params.get_approach_name,
            approach_config=job_params.get_approach_config,
        ),
    shell:
        "{params.job:q} {threads}"


rule fit_model:
    """Fit the final model to all trials."""
    input:
        model_jobs.rerun_if_stale,
        trials=rules.cut_trials.output.trials,
        splits=plan.get_final_split_path,
        rankings=plan.get_final_ranking_path,
    output:
        model=f"{RESULTS}/{{subject}}/models/{{approach}}.npz",
        record=model_jobs.record,
    log:
        model_jobs.log,
    priority: model_jobs.get_priority
    conda:
        CONDA_ENVIRONMENT
    threads: model_jobs.get_threads
    resources:
        mem_mb=model_jobs.get_mem_mb,
        runtime=model_jobs.get_runtime,
    params:
        job=model_jobs.define_job(
            "onelayer.pipeline.jobs.fit_model",
            subject=job_params.get_subject_name,
            split_config=job_params.split_config,
            ranking=plan.study.ranking,
            approach=job_params.get_approach_name,
            approach_config=job_params.get_approach_config,
        ),
    shell:
        "{params.job:q} {threads}"
