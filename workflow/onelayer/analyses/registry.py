"""The analyses that a study can name, in the order of the report."""

from onelayer.analyses.averaging import AveragingAnalysis
from onelayer.analyses.base import Analysis, ModuleRole
from onelayer.analyses.contributions import ContributionsAnalysis
from onelayer.analyses.duration import DurationAnalysis
from onelayer.analyses.generalization import GeneralizationAnalysis
from onelayer.analyses.learning_curve import LearningCurveAnalysis
from onelayer.analyses.pairs import PairsAnalysis
from onelayer.analyses.time import TimeAnalysis
from onelayer.analyses.transfer import TransferAnalysis
from onelayer.utils.code_hash import compute_source_digest

ANALYSES: dict[str, type[Analysis]] = {
    "contributions": ContributionsAnalysis,
    "time": TimeAnalysis,
    "generalization": GeneralizationAnalysis,
    "transfer": TransferAnalysis,
    "learning_curve": LearningCurveAnalysis,
    "duration": DurationAnalysis,
    "averaging": AveragingAnalysis,
    "pairs": PairsAnalysis,
}


def identify_analysis_code(name: str, *roles: ModuleRole) -> dict[str, str]:
    """Return the import path of an analysis's class, and the source digests of its ``roles``.

    A job takes this as a parameter instead of importing the registry, so it reruns only when the
    modules that it runs change.
    """
    cls = ANALYSES[name]
    digests: dict[str, str] = {
        role: compute_source_digest(cls.get_module_name(role)) for role in roles
    }
    return {"class": f"{cls.__module__}:{cls.__name__}", **digests}
