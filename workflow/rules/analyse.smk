from onelayer.analyses.registry import identify_analysis_code

analysing = define_rule("{subject}/analyse-{analysis}-{approach}", estimator.estimate_analysis_job)


rule analyse:
    """Compute the tables of one analysis with one approach."""
    input:
        analysing.rerun_if_stale,
        unpack(plan.get_analysis_inputs),
    output:
        f"{CACHE}/{{subject}}/analyses/{{analysis}}/{{approach}}.npz",
        record=analysing.record,
    log:
        analysing.log,
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=analysing.get_mem_mb,
        runtime=analysing.get_runtime,
    params:
        job=analysing.define_job(
            "onelayer.pipeline.jobs.analyze",
            subjects=job_params.get_analysis_subjects,
            split_config=job_params.split_config,
            permutations=plan.study.permutations,
            analysis=job_params.get_analysis_name,
            code=lambda wildcards: identify_analysis_code(wildcards.analysis, "compute"),
            analysis_config=job_params.get_analysis_config,
            approach=job_params.get_analysis_approach_name,
            approach_config=job_params.get_analysis_approach_config,
        ),
    shell:
        "{params.job:q} {threads}"


# Each analysis is a target of its own name. Its tables and its figure are separate jobs, so that
# a change of style repeats no group test.
for name in plan.study.analyses:

    estimate_resources = partial(estimator.estimate_aggregation_job, name)
    aggregating = define_rule(f"_study/aggregate_{name}", estimate_resources)
    presenting = define_rule(f"_study/{name}", estimate_resources)
    table_paths = [f"{RESULTS}/{table}.tsv" for table in plan.list_analysis_table_names(name)]
    aggregated_path = f"{CACHE}/_aggregated/{name}.npz"

    rule:
        name:
            f"aggregate_{name}"
        input:
            aggregating.rerun_if_stale,
            parts=plan.list_analysis_result_paths(name),
        output:
            table_paths,
            aggregated=aggregated_path,
            record=aggregating.record,
        log:
            aggregating.log,
        conda:
            CONDA_ENVIRONMENT
        resources:
            mem_mb=aggregating.get_mem_mb,
            runtime=aggregating.get_runtime,
        params:
            job=aggregating.define_job(
                "onelayer.pipeline.jobs.aggregate_analysis",
                analysis=name,
                code=identify_analysis_code(name, "compute"),
                analysis_config=job_params.study["analyses"][name],
                approaches=list(plan.study.analyses[name].select_decoders(plan.study.approaches)),
                subjects=job_params.subject_names,
            ),
        shell:
            "{params.job:q} {threads}"

    rule:
        name:
            name
        input:
            presenting.rerun_if_stale,
            aggregated=aggregated_path,
            summary=rules.gather_tables.output.summary,
        output:
            declare_figure_outputs(RESULTS, [name], "Analyses", plan.study.figures.image_formats),
            answer=f"{CACHE}/_answers/{name}.json",
            record=presenting.record,
        log:
            presenting.log,
        conda:
            CONDA_ENVIRONMENT
        resources:
            mem_mb=presenting.get_mem_mb,
            runtime=presenting.get_runtime,
        params:
            job=presenting.define_job(
                "onelayer.pipeline.jobs.plot_analysis",
                analysis=name,
                code=identify_analysis_code(name, "plot", "text"),
                analysis_config=job_params.study["analyses"][name],
                style=job_params.figure_config,
                title=job_params.title,
            ),
        shell:
            "{params.job:q} {threads}"
