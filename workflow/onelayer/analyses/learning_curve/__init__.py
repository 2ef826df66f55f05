"""Performance as a function of the number of training trials."""

from onelayer.analyses.learning_curve.compute import LearningCurveAnalysis as LearningCurveAnalysis
