DATA = Path(plan.study.recordings).parent.as_posix()
# Studies may share generated recordings, so their job records are stored with them.
data_directory = OutputDirectory(adapter, DATA, is_shared=True)
define_data_rule = partial(
    RuleDefinition, adapter, data_directory, f"{RESULTS}/{LOG_DIRECTORY_NAME}/_study"
)


if plan.study.simulation:

    simulation_jobs = define_data_rule("simulate-{number}-{session}", estimator.estimate_study_job)

    rule simulate:
        """Write one simulated session."""
        input:
            simulation_jobs.rerun_if_stale,
        output:
            f"{DATA}/sub-{{number}}_ses-{{session}}_raw.fif",
            record=simulation_jobs.record,
        log:
            simulation_jobs.log,
        wildcard_constraints:
            number="[0-9]+",
            session="[0-9]+",
        conda:
            CONDA_ENVIRONMENT
        resources:
            mem_mb=simulation_jobs.get_mem_mb,
            runtime=simulation_jobs.get_runtime,
        params:
            job=simulation_jobs.define_job(
                "onelayer.pipeline.jobs.simulate",
                simulation=job_params.simulation,
                subject=job_params.get_simulated_subject,
                session_index=job_params.get_session_index,
            ),
        shell:
            "{params.job:q} {threads}"


if plan.study.thielen2021:

    fetch_job = define_data_rule("fetch", estimator.estimate_study_job)

    rule fetch:
        """Download and unpack the Thielen trials. The rule is local, since nodes may be offline."""
        input:
            fetch_job.rerun_if_stale,
        output:
            plan.generated_paths,
            record=fetch_job.record,
        log:
            fetch_job.log,
        localrule: True
        conda:
            CONDA_ENVIRONMENT
        params:
            job=fetch_job.define_job(
                "onelayer.pipeline.jobs.fetch",
                subjects=job_params.study["thielen2021"]["subjects"],
                wheel=job_params.study["thielen2021"]["wheel"],
            ),
        shell:
            "{params.job:q} {threads}"


if plan.generated_paths:

    manifest_job = define_data_rule("list", estimator.estimate_study_job)

    rule list_recordings:
        """Write the table of the generated recordings."""
        input:
            manifest_job.rerun_if_stale,
        output:
            plan.study.recordings,
            record=manifest_job.record,
        log:
            manifest_job.log,
        localrule: True
        conda:
            CONDA_ENVIRONMENT
        params:
            job=manifest_job.define_job(
                "onelayer.pipeline.jobs.list_recordings",
                rows=job_params.list_generated_recordings,
            ),
        shell:
            "{params.job:q} {threads}"
