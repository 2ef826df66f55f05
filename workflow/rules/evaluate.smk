evaluation_jobs = define_rule("{subject}/evaluate", estimator.estimate_evaluation_job)
gather_job = define_rule("_study/gather", estimator.estimate_study_job)


rule evaluate_subject:
    """Compute one subject's tables and statistics."""
    input:
        evaluation_jobs.rerun_if_stale,
        trials=rules.cut_trials.output.trials,
        splits=plan.list_split_paths,
        rankings=plan.list_ranking_paths,
        sweeps=plan.list_subject_sweep_paths,
        models=expand(
            rules.fit_model.output.model, approach=plan.approaches_with_models, allow_missing=True
        ),
    output:
        evaluation=f"{CACHE}/{{subject}}/evaluation.npz",
        predictions=f"{RESULTS}/{{subject}}/predictions.tsv",
        record=evaluation_jobs.record,
    log:
        evaluation_jobs.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=evaluation_jobs.get_mem_mb,
        runtime=evaluation_jobs.get_runtime,
    params:
        job=evaluation_jobs.define_job(
            "onelayer.pipeline.jobs.evaluate",
            subject=job_params.get_subject_name,
            split_config=job_params.split_config,
            permutations=plan.study.permutations,
            approaches=list(job_params.study["approaches"].items()),
        ),
    shell:
        "{params.job:q} {threads}"


rule gather_tables:
    """Join the subjects' tables into those of the study."""
    input:
        gather_job.rerun_if_stale,
        evaluations=expand(rules.evaluate_subject.output.evaluation, subject=SUBJECTS),
    output:
        summary=report(f"{RESULTS}/summary.tsv", caption="../report/summary.rst", category="Tables"),
        rates=f"{RESULTS}/rates.tsv",
        differences=f"{RESULTS}/differences.tsv",
        group=[f"{RESULTS}/{name}.tsv" for name in plan.group_tables],
        record=gather_job.record,
    log:
        gather_job.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=gather_job.get_mem_mb,
        runtime=gather_job.get_runtime,
    params:
        job=gather_job.define_job(
            "onelayer.pipeline.jobs.gather_tables",
            subjects=job_params.subject_names,
        ),
    shell:
        "{params.job:q} {threads}"
