"""Fit one approach along its default λ² grid, in a separate process whose memory is measured.

Arguments: the preset's name, an .npz with X and targets, and the .npz to write.
"""

import sys
import time

import numpy as np

from onelayer.decoders.registry import PRESETS, build_decoder
from onelayer.solvers.design import Design


def main(approach: str, input_path: str, output_path: str) -> None:
    network = build_decoder(PRESETS[approach])
    with np.load(input_path) as arrays:
        design, targets = Design(arrays["X"]), arrays["targets"]
    loss, grid = network.build_loss(), list(network.grid)
    start = time.perf_counter()
    solutions = list(loss.solve_path(design, targets, np.ones(len(targets)), grid))
    seconds = time.perf_counter() - start
    np.savez(output_path, seconds=seconds, grid=grid, gap=[solution.gap for solution in solutions])


if __name__ == "__main__":
    main(*sys.argv[1:])
