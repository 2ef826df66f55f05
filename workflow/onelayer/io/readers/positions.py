"""Convert a file's electrode coordinates to the axes and unit of MNE's head frame."""

from collections.abc import Sequence

import numpy as np

from onelayer.utils.typing import Array

HEAD_RADIUS_METRES = 0.095  # MNE's default, for coordinates without a unit
METRES_PER_UNIT = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001}


def convert_positions(
    names: Sequence[str], coordinates: Array, nose_axis: str, unit: str = ""
) -> dict[str, Array]:
    """Return the position in metres (right, anterior, superior) of each channel that has one.

    ``coordinates`` is (channels, 3) in a right-handed frame with z up and the nose along
    ``nose_axis``, such as "+X". Without a ``unit``, the median radius is scaled to a head's.
    """
    if coordinates.shape != (len(names), 3):
        return {}
    x, y, z = coordinates.T
    rotations = {"+X": (-y, x, z), "-X": (y, -x, z), "+Y": (x, y, z), "-Y": (-x, -y, z)}
    radii = np.linalg.norm(coordinates, axis=1)
    indices = np.flatnonzero(np.isfinite(radii) & (radii > 0))
    if nose_axis not in rotations or not len(indices):
        return {}
    scale = METRES_PER_UNIT.get(unit) or HEAD_RADIUS_METRES / np.median(radii[indices])
    positions = scale * np.column_stack(rotations[nose_axis])
    return {names[index]: positions[index] for index in indices.tolist()}
