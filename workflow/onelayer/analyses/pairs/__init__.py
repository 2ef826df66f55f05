"""The accuracy and the cross-validated distance of each pair of classes."""

from onelayer.analyses.pairs.compute import PairsAnalysis as PairsAnalysis
