preprocessing_jobs = define_rule("{subject}/preprocess", estimator.estimate_preprocessing_job)


rule cut_trials:
    """Filter one subject's recordings and cut them into trials."""
    input:
        preprocessing_jobs.rerun_if_stale,
        plan.list_recording_paths,
    output:
        trials=f"{CACHE}/{{subject}}/trials.npz",
        events=f"{RESULTS}/{{subject}}/trials.tsv",
        record=preprocessing_jobs.record,
    log:
        preprocessing_jobs.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=preprocessing_jobs.get_mem_mb,
        runtime=preprocessing_jobs.get_runtime,
    params:
        job=preprocessing_jobs.define_job(
            "onelayer.pipeline.jobs.preprocess",
            recipe=job_params.preprocessing_config,
            runs=job_params.get_runs,
            classes=job_params.get_classes,
            files=job_params.get_file_fingerprints,
        ),
    shell:
        "{params.job:q} {threads}"
