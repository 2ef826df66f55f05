"""Transfer between sessions, conditions or subjects: train on one level, and test on another."""

from onelayer.analyses.transfer.compute import TransferAnalysis as TransferAnalysis
