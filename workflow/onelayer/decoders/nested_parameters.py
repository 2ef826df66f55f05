"""Set parameters at any depth of a scikit-learn estimator: in steps, ensembles and search grids."""

from collections.abc import Iterator
from typing import Any


def seed_estimator(estimator: Any, seed: int) -> None:
    """Set every ``random_state`` that is None to ``seed``, in place, also those of splitters."""
    for component in _iterate_components(estimator, include_feature_sources=True):
        _replace_parameter(component, "random_state", None, seed)
        if _is_splitter(component) and getattr(component, "random_state", seed) is None:
            component.random_state = seed


def request_class_scores(estimator: Any) -> None:
    """Make support vector classifiers return a score per class instead of per pair, in place.

    Three classes have three pairs, so the shape of the scores does not tell the two apart.
    """
    for component in _iterate_components(estimator, include_feature_sources=False):
        _replace_parameter(component, "decision_function_shape", "ovo", "ovr")


def _is_splitter(value: Any) -> bool:
    return hasattr(value, "get_n_splits") and not isinstance(value, type)


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _iterate_components(value: Any, include_feature_sources: bool) -> Iterator[Any]:
    """Yield ``value`` and everything nested in its parameters.

    Feature sources are the estimators whose output is only the input of a later estimator.
    """
    from sklearn.ensemble import StackingClassifier
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline

    if isinstance(value, FrozenEstimator):  # `clone` does not copy it, so it is the user's object
        return
    yield value
    children: Any = ()
    if isinstance(value, Pipeline) and not include_feature_sources:
        children = value.steps[-1:]
    elif isinstance(value, StackingClassifier) and not include_feature_sources:
        children = [value.final_estimator]
    elif _is_estimator(value):
        children = value.get_params(deep=False).values()
    elif _is_splitter(value):
        children = vars(value).values()
    elif isinstance(value, dict):
        children = value.values()
    elif isinstance(value, list | tuple):
        children = value
    for child in children:
        yield from _iterate_components(child, include_feature_sources)


def _replace_parameter(component: Any, suffix: str, old: str | None, new: Any) -> None:
    """Replace ``old`` in the parameters ending in ``suffix``, of an estimator or a search grid."""

    def is_old(value: Any) -> bool:
        return isinstance(value, str | None) and value == old

    if _is_estimator(component):
        for name, value in component.get_params(deep=False).items():
            if name.endswith(suffix) and is_old(value):
                component.set_params(**{name: new})
    elif isinstance(component, dict):
        for name, values in component.items():
            if str(name).endswith(suffix) and isinstance(values, list | tuple):
                component[name] = [new if is_old(value) else value for value in values]
