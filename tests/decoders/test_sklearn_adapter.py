"""scikit-learn estimators as approaches: class scores, seeds, meta-estimators and NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, StackingClassifier, StackingRegressor
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, NuSVC

import onelayer
from helpers.factories import make_evoked_arrays, make_study_config, make_trials_from_arrays
from onelayer.config.split import SplitConfig
from onelayer.decoders.sklearn_adapter import SklearnDecoder
from onelayer.model_selection.training_set import TrainingSet


class OpaqueSVC(ClassifierMixin, BaseEstimator):
    def __init__(self, shape="ovo"):
        self.shape = shape

    def fit(self, X, y):
        self.svc_ = SVC(decision_function_shape=self.shape).fit(X, y)
        self.classes_ = self.svc_.classes_
        return self

    def predict(self, X):
        return self.svc_.predict(X)

    def decision_function(self, X):
        return self.svc_.decision_function(X)


def compute_scores(estimator, classes=3, seed=0, **columns):
    X, y = make_evoked_arrays(n_trials=80, n_classes=classes)
    trials = make_trials_from_arrays(X, y, **columns)
    training_set = TrainingSet(trials.take(slice(60)), SplitConfig(seed=seed))
    fitted = SklearnDecoder(estimator=estimator, flatten=True).fit(training_set)
    return fitted.compute_scores(trials.X[60:])


def make_svc(shape, **settings):
    return SVC(decision_function_shape=shape, **settings)


SVC_FACTORIES = {
    "plain": make_svc,
    "nu": lambda shape: NuSVC(decision_function_shape=shape),
    "pipeline": lambda shape: make_pipeline(StandardScaler(), make_svc(shape)),
    "search": lambda shape: GridSearchCV(make_svc(shape), {"C": [1]}, cv=2),
    "grid value": lambda shape: GridSearchCV(SVC(), {"decision_function_shape": [shape]}, cv=2),
    "grid step": lambda shape: GridSearchCV(
        Pipeline([("last", "passthrough")]), [{"last": [make_svc(shape)]}], cv=2, scoring="accuracy"
    ),
    "bagging": lambda shape: BaggingClassifier(make_svc(shape), 3),
    "elimination": lambda shape: RFE(make_svc(shape, kernel="linear"), step=0.5),
    "calibrated": lambda shape: CalibratedClassifierCV(make_svc(shape), cv=2),
    "stacking": lambda shape: StackingClassifier([("nb", GaussianNB())], make_svc(shape), cv=2),
    "wrapper": OpaqueSVC,
}


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("name", SVC_FACTORIES)
def test_one_against_one_gives_the_scores_of_one_against_rest(name, classes):
    pairwise, expected = (compute_scores(SVC_FACTORIES[name](s), classes) for s in ("ovo", "ovr"))
    assert_allclose(pairwise, expected, atol=1e-12)


@pytest.mark.parametrize(
    "estimator",
    [SVC(), LogisticRegression(), StackingClassifier([("svc", make_svc("ovo"))], cv=2)],
    ids=["svc", "logistic", "pairwise features"],
)
def test_class_scores_are_the_estimators_decision_function(estimator):
    X, y = make_evoked_arrays(n_trials=80)
    X = X.astype("f4").astype(float).reshape(80, -1)
    expected = clone(estimator).fit(X[:60], y[:60]).decision_function(X[60:])
    assert_allclose(compute_scores(estimator), expected)


@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(SVC(), cv=KFold(2, shuffle=True)),
        [StandardScaler(), CalibratedClassifierCV(SVC(), cv=ShuffleSplit(2, test_size=0.5))],
        StackingClassifier([("svc", SVC())], cv=KFold(2, shuffle=True)),
        GridSearchCV(
            CalibratedClassifierCV(SVC()), {"cv": [RepeatedKFold(n_splits=2, n_repeats=1)]}, cv=2
        ),
    ],
    ids=["direct", "list of steps", "stacking", "grid"],
)
def test_nested_splitter_follows_the_study_seed(estimator):
    before = repr(estimator)
    first, repeated, reseeded = (compute_scores(estimator, seed=seed) for seed in (0, 0, 1))
    assert_array_equal(first, repeated)
    assert not np.allclose(first, reseeded)
    assert repr(estimator) == before


def test_explicit_seed_is_kept():
    estimator = CalibratedClassifierCV(SVC(), cv=KFold(2, shuffle=True, random_state=5))
    assert_array_equal(compute_scores(estimator, seed=0), compute_scores(estimator, seed=1))


def test_stacking_runs_as_an_object_in_a_pipeline_and_by_name():
    stacking = StackingClassifier([("nb", GaussianNB())], cv=2)
    members = [["nb", {"estimator": "sklearn.naive_bayes.GaussianNB"}]]
    approaches = {
        "object": stacking,
        "pipeline": make_pipeline(StandardScaler(), stacking),
        "named": {
            "estimator": "sklearn.ensemble.StackingClassifier",
            "settings": {"estimators": members, "cv": 2},
        },
    }
    X, y = make_evoked_arrays(n_trials=60, effect_size=2)
    result = onelayer.decode(X, y, sfreq=64, approaches=approaches, permutations=1)
    assert len(result.summary) == 3 and result.summary["test_rate"].min() > 0.9


def test_stacking_regressor_predicts_continuous_target():
    rt = make_evoked_arrays(n_trials=80)[0][:, 0, 0]
    scores = compute_scores(StackingRegressor([("ridge", Ridge())]), target="rt", rt=rt)
    assert np.corrcoef(scores[:, 0], rt[60:])[0, 1] > 0.9


@pytest.mark.parametrize("estimator", [StandardScaler(), make_pipeline(StandardScaler())])
def test_transformer_is_refused(estimator):
    with pytest.raises(onelayer.InputError, match="has no predict"):
        make_study_config(approaches={"mine": estimator})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_probabilities_are_refused():
    X, y = make_evoked_arrays(n_trials=30)
    trials = make_trials_from_arrays(0 * X, y)  # without variance, naive Bayes divides 0 by 0
    fitted = SklearnDecoder(estimator=GaussianNB()).fit(TrainingSet(trials, SplitConfig()))
    with pytest.raises(onelayer.InputError, match=r"GaussianNB gave NaN .* 30 of 30 trials"):
        fitted.compute_scores(trials.X)


def test_nan_decision_function_is_refused():
    trials = make_trials_from_arrays(*make_evoked_arrays(n_trials=30))
    fitted = SklearnDecoder(estimator=LogisticRegression()).fit(TrainingSet(trials, SplitConfig()))
    fitted.estimator.coef_[1, 0] = np.nan
    with pytest.raises(onelayer.InputError, match="NaN or infinite scores"):
        fitted.compute_scores(trials.X)


def test_infinite_regression_output_is_refused():
    estimator = TransformedTargetRegressor(
        Ridge(), func=np.positive, inverse_func=lambda y: y + np.inf, check_inverse=False
    )
    with pytest.raises(onelayer.InputError, match="NaN or infinite scores"):
        compute_scores(estimator, target="rt", rt=np.arange(80.0))
