"""Load a study's trials in Python, preprocessed as in the workflow."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from onelayer.config.loader import read_config_file
from onelayer.config.shipped import resolve_study_path
from onelayer.core.trials import Trials
from onelayer.preprocessing.subject import read_subject
from onelayer.study.schema import Study
from onelayer.study.subjects import plan_subjects
from onelayer.utils.errors import InputError, format_list, format_suggestion


def load_trials(
    study: str | Path | Mapping[str, Any], subject: str | None = None, **overrides: Any
) -> Trials:
    """Read, filter and cut one subject's recordings.

    Parameters
    ----------
    study : path, str or dict
        A study's YAML file, the name of a shipped study, or its keys. Its paths are relative to
        the working directory, where simulated or downloaded recordings are written too.
    subject : str, optional
        Needed where the study has several.
    **overrides
        Keys that override the study's, such as ``window=[-0.2, 0.8]``.

    Returns
    -------
    Trials

    Examples
    --------
    >>> import numpy as np, onelayer
    >>> from pathlib import Path
    >>> X = np.random.default_rng(0).normal(size=(20, 2, 50))
    >>> np.savez("01.npz", X=X, y=["face", "house"] * 10, sfreq=100)
    >>> _ = Path("recordings.csv").write_text("subject,path\\n01,01.npz")
    >>> onelayer.load_trials({"study": "faces", "recordings": "recordings.csv"}, window=[0, 0.3])
    <Trials: 20 of 2 channels and 30 samples at 100 Hz; face, house>
    """
    settings = study if isinstance(study, Mapping) else read_config_file(resolve_study_path(study))
    config = Study.from_mapping({**settings, **overrides})
    subjects = {plan.name: plan for plan in plan_subjects(config).values()}
    if subject is None and len(subjects) == 1:
        (subject,) = subjects
    if subject not in subjects:
        hint = format_suggestion(str(subject), subjects) if subject else ""
        raise InputError(
            f"Name one of the study's subjects, as text: {format_list(subjects)}.{hint}"
        )
    if config.simulation or config.thielen2021:
        _generate_recordings(config)
    return read_subject(subjects[subject].runs, config, subjects[subject].classes)[0]


def _generate_recordings(study: Study) -> None:
    """Run the workflow's `data` target, which skips recordings that are up to date."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "study.json")
        settings = study.model_dump(mode="json", exclude={"approaches", "analyses"})
        path.write_text(json.dumps(settings))
        command = [sys.executable, "-m", "onelayer", "run", str(path), "data"]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        key = "simulation" if study.simulation else "thielen2021"
        raise InputError(
            f"Cannot create the recordings of {key}.\n{process.stderr.strip()}", key=key
        )
