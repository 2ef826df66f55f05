paper_plot_jobs = define_rule("{subject}/{figure}", estimator.estimate_subject_plot_job)
subject_plot_jobs = define_rule("{subject}/draw", estimator.estimate_subject_plot_job)
group_plot_job = define_rule("_study/draw", estimator.estimate_study_job)
loss_plot_job = define_rule("_study/losses", estimator.estimate_study_job)
report_job = define_rule("_study/report", estimator.estimate_study_job)


rule draw_paper:
    """Plot Figure 1 or Figure 2."""
    input:
        paper_plot_jobs.rerun_if_stale,
        splits=plan.get_final_split_path,
        sweeps=plan.list_figure_sweep_paths,
    output:
        declare_figure_outputs(f"{RESULTS}/{{subject}}", ["{figure}"], "Subject {subject}"),
        record=paper_plot_jobs.record,
    log:
        paper_plot_jobs.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=paper_plot_jobs.get_mem_mb,
        runtime=paper_plot_jobs.get_runtime,
    params:
        job=paper_plot_jobs.define_job(
            "onelayer.pipeline.jobs.plot_paper",
            subject=job_params.get_subject_name,
            chance=job_params.get_chance_level,
            permutations=plan.study.permutations,
            figure_config=job_params.figure_config,
            title=job_params.title,
        ),
    shell:
        "{params.job:q} {threads}"


rule draw_subject:
    """Plot one subject's other figures."""
    input:
        subject_plot_jobs.rerun_if_stale,
        evaluation=rules.evaluate_subject.output.evaluation,
    output:
        declare_figure_outputs(
            f"{RESULTS}/{{subject}}", plan.figure_names.subject, "Subject {subject}"
        ),
        record=subject_plot_jobs.record,
    log:
        subject_plot_jobs.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=subject_plot_jobs.get_mem_mb,
        runtime=subject_plot_jobs.get_runtime,
    params:
        job=subject_plot_jobs.define_job(
            "onelayer.pipeline.jobs.plot_subject",
            figure_config=job_params.figure_config,
            title=job_params.title,
        ),
    shell:
        "{params.job:q} {threads}"


rule draw_group:
    """Plot the group figures."""
    input:
        group_plot_job.rerun_if_stale,
        evaluations=expand(rules.evaluate_subject.output.evaluation, subject=SUBJECTS),
    output:
        declare_figure_outputs(RESULTS, plan.figure_names.group, "Group"),
        record=group_plot_job.record,
    log:
        group_plot_job.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=group_plot_job.get_mem_mb,
        runtime=group_plot_job.get_runtime,
    params:
        job=group_plot_job.define_job(
            "onelayer.pipeline.jobs.plot_group",
            subjects=job_params.subject_names,
            figure_config=job_params.figure_config,
            title=job_params.title,
        ),
    shell:
        "{params.job:q} {threads}"


rule draw_losses:
    """Plot the three losses, and their fits to a curve with outliers."""
    input:
        loss_plot_job.rerun_if_stale,
    output:
        declare_figure_outputs(RESULTS, ["losses"], "Method"),
        record=loss_plot_job.record,
    log:
        loss_plot_job.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=loss_plot_job.get_mem_mb,
        runtime=loss_plot_job.get_runtime,
    params:
        job=loss_plot_job.define_job(
            "onelayer.pipeline.jobs.plot_losses",
            figure_config=job_params.figure_config,
        ),
    shell:
        "{params.job:q} {threads}"


rule write_report:
    """Write the result, the figures and the methods to one HTML page."""
    input:
        report_job.rerun_if_stale,
        tables=[f"{RESULTS}/{name}.tsv" for name in ["summary", "differences", *plan.group_tables]],
        evaluations=expand(rules.evaluate_subject.output.evaluation, subject=SUBJECTS),
        answers=[f"{CACHE}/_answers/{name}.json" for name in plan.study.analyses],
        analyses=[
            f"{RESULTS}/{name}.{suffix}"
            for name in plan.study.analyses
            for suffix in plan.study.figures.output_suffixes
        ],
        figures=list_figure_paths(plan.figure_names.paper + plan.figure_names.subject),
    output:
        f"{RESULTS}/report.html",
        record=report_job.record,
    log:
        report_job.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=report_job.get_mem_mb,
        runtime=report_job.get_runtime,
    params:
        job=report_job.define_job(
            "onelayer.pipeline.jobs.write_report",
            subjects=job_params.subject_names,
            study=job_params.study,
        ),
    shell:
        "{params.job:q} {threads}"
