"""Estimate the threads, memory and run time that each job requests from a cluster."""

from onelayer.evaluation.channel_ranking import estimate_ranking_cost
from onelayer.evaluation.marker_rate import estimate_marker_rate_cost
from onelayer.evaluation.sweep import estimate_sweep_cost
from onelayer.pipeline.plan import FINAL_BATCH, Wildcards, WorkflowPlan
from onelayer.study.validation import estimate_analysis_resources, estimate_tables_memory_mb
from onelayer.utils.resources import BASE_MEMORY_MB, BASE_RUNTIME_MINUTES, ComputeCost, JobResources

# Sizes in bytes include all the copies that exist at the peak.
BYTES_PER_PREDICTION, BYTES_PER_SCORE, FLOPS_PER_SCORE = 400, 24, 1e4
PREPROCESSING_BYTES_PER_VALUE, PRELOADED_FILE_COPIES, PREPROCESSING_MB_PER_MINUTE = 20, 6, 200
STUDY_MEMORY_MB, STUDY_MB_PER_SUBJECT = 1500, 20
STUDY_RUNTIME_MINUTES, SUBJECTS_PER_MINUTE, TABLE_MB_PER_MINUTE = 5, 10, 1000
STORED_TABLE_FRACTION = 0.25  # of the peak memory of building a subject's tables


class ResourceEstimator:
    def __init__(self, plan: WorkflowPlan) -> None:
        self.plan, self.study = plan, plan.study
        self.data_shapes = {name: subject.data_shape for name, subject in plan.subjects.items()}

    def estimate_preprocessing_job(self, wildcards: Wildcards) -> JobResources:
        data_shape = self.data_shapes[wildcards.subject]
        trial_bytes = PREPROCESSING_BYTES_PER_VALUE * data_shape.n_values
        memory_mb = (trial_bytes + PRELOADED_FILE_COPIES * data_shape.loaded_bytes) / 1e6
        minutes = memory_mb / PREPROCESSING_MB_PER_MINUTE
        return JobResources(BASE_MEMORY_MB + memory_mb, BASE_RUNTIME_MINUTES + minutes)

    def estimate_splitting_job(self, wildcards: Wildcards) -> JobResources:
        """Estimate the confound check as the scoring of one approach. Drawing splits costs less."""
        cost = self._estimate_scoring_cost(wildcards.subject, 1)
        return JobResources.from_compute_cost(self.data_shapes[wildcards.subject], cost)

    def estimate_ranking_job(self, wildcards: Wildcards) -> JobResources:
        data_shape = self.data_shapes[wildcards.subject]
        split_count = len(self.plan.list_split_indices(wildcards.batch))
        cost = estimate_ranking_cost(data_shape).scale_flops(split_count)
        return JobResources.from_compute_cost(data_shape, cost)

    def estimate_sweep_job(self, wildcards: Wildcards) -> JobResources:
        data_shape = self.data_shapes[wildcards.subject]
        decoder = self.study.approaches[self.plan.approaches[wildcards.approach]]
        split_count = len(self.plan.list_split_indices(wildcards.get("batch", FINAL_BATCH)))
        cost = estimate_sweep_cost(data_shape, decoder).scale_flops(split_count)
        return JobResources.from_compute_cost(data_shape, cost, threaded=True)

    def estimate_evaluation_job(self, wildcards: Wildcards) -> JobResources:
        """Add the refits of `marker_rate` to the tables, which stay in memory during them."""
        data_shape = self.data_shapes[wildcards.subject]
        markers = self.plan.subjects[wildcards.subject].metadata.column_levels["marker"]
        cost = self._estimate_scoring_cost(wildcards.subject, len(self.study.approaches))
        cost += estimate_marker_rate_cost(data_shape, len(markers), self.study.approaches.values())
        return JobResources.from_compute_cost(data_shape, cost)

    def estimate_subject_plot_job(self, wildcards: Wildcards) -> JobResources:
        cost = self._estimate_scoring_cost(wildcards.subject, len(self.study.approaches))
        return JobResources.from_compute_cost(self.data_shapes[wildcards.subject], cost)

    def estimate_analysis_job(self, wildcards: Wildcards) -> JobResources:
        analysis = self.study.analyses[wildcards.analysis]
        approach = self.plan.approaches.get(wildcards.approach, "")
        decoder = analysis.select_decoders(self.study.approaches).get(approach)
        data_shapes = [self.data_shapes[name] for name in self.plan.list_job_subjects(wildcards)]
        return estimate_analysis_resources(analysis, decoder, data_shapes, self.study.permutations)

    def estimate_study_job(self, wildcards: Wildcards) -> JobResources:
        """Estimate a job that holds the tables of all subjects, or of none."""
        subjects, approach_count = self.plan.subjects, len(self.study.approaches)
        costs = [self._estimate_scoring_cost(subject, approach_count) for subject in subjects]
        tables_mb = STORED_TABLE_FRACTION * sum(cost.peak_bytes for cost in costs) / 1e6
        memory_mb = STUDY_MEMORY_MB + STUDY_MB_PER_SUBJECT * len(subjects) + tables_mb
        return JobResources(memory_mb, STUDY_RUNTIME_MINUTES + len(subjects) / SUBJECTS_PER_MINUTE)

    def estimate_aggregation_job(self, name: str, wildcards: Wildcards) -> JobResources:
        base = self.estimate_study_job(wildcards)
        tables_mb = estimate_tables_memory_mb(self.study, name, list(self.data_shapes.values()))
        minutes = tables_mb / TABLE_MB_PER_MINUTE
        return JobResources(base.memory_mb + tables_mb, base.runtime_minutes + minutes)

    def _estimate_scoring_cost(self, subject: str, approach_count: int) -> ComputeCost:
        """Estimate the cost of the predictions table and of the statistics on its scores."""
        data_shape, study = self.data_shapes[subject], self.study
        row_count = data_shape.n_trials * study.test_fraction * study.permutations * approach_count
        row_bytes = BYTES_PER_PREDICTION + BYTES_PER_SCORE * data_shape.n_classes
        flops = FLOPS_PER_SCORE * row_count * data_shape.n_classes
        return ComputeCost(flops, row_count * row_bytes)
