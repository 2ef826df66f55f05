"""The variance fraction, weight spectrum and scalp pattern of each component of `combined`."""

from onelayer.analyses.contributions.compute import ContributionsAnalysis as ContributionsAnalysis
