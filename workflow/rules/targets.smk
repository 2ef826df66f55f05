# Long input lists are functions, so that they are built only for the requested target.


rule data:
    """Write the generated recordings."""
    input:
        [*plan.generated_paths, plan.study.recordings] if plan.generated_paths else [],


rule preprocess:
    """Cut the trials."""
    input:
        lambda _: expand(rules.cut_trials.output, subject=SUBJECTS),


rule rank:
    """Draw the splits and rank the channels."""
    input:
        lambda _: [
            path
            for subject in SUBJECTS
            for batch in plan.list_batches(subject)
            for path in expand(rules.rank_channels.output, subject=subject, batch=batch)
        ],


rule sweep:
    """Sweep channels and λ²."""
    input:
        lambda _: [
            path
            for subject in SUBJECTS
            for name in plan.approaches
            for path in plan.list_sweep_paths(subject, name)
        ],


rule models:
    """Fit the final models."""
    input:
        lambda _: expand(
            rules.fit_model.output, subject=SUBJECTS, approach=plan.approaches_with_models
        ),


rule evaluate:
    """Write the tables."""
    input:
        rules.gather_tables.output,


rule draw:
    """Draw every figure of the study."""
    input:
        lambda _: list_figure_paths(plan.figure_names.paper + plan.figure_names.subject),


rule losses:
    """Draw the three losses."""
    input:
        rules.draw_losses.output,


for name in plan.figure_names.paper + plan.figure_names.subject:

    rule:
        name:
            name
        input:
            lambda _, name=name: list_figure_paths([name]),
