"""Layouts of .mat and .npz files: stated by the file, stated by `variables`, or refused."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from helpers.factories import decode_final_model, extract_subject_trials
from helpers.file_writers import SyntheticSignal, make_matlab_struct_array
from helpers.trial_reading import get_labels, read_trials
from onelayer import InputError, predict

AXES = ("trials", "channels", "samples")
SIGNAL = SyntheticSignal()
EPOCHS, LABELS = SIGNAL.extract_trials(64), SIGNAL.labels
WINDOW = [0, 0.5]


def save_arrays(path, **arrays):
    if path.endswith(".mat"):
        savemat(path, arrays)
    else:
        np.savez(path, **arrays)
    return path


def make_cell_array(items):
    return np.fromiter(items, object)


def assert_expected_trials(trials):
    assert_allclose(trials.X, EPOCHS, atol=1e-4)
    assert get_labels(trials) == LABELS


@pytest.mark.parametrize("path", ["a.mat", "a.npz"])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_label_and_channel_counts_identify_every_axis_order(path, order):
    save_arrays(path, X=EPOCHS.transpose(order), y=SIGNAL.markers, fs=128, clab=SIGNAL.channels)
    trials = read_trials(path)
    assert_expected_trials(trials)
    assert trials.channels == list(SIGNAL.channels)


@pytest.mark.parametrize("path", ["a.mat", "a.npz"])
@pytest.mark.parametrize("order", [(0, 2, 1), (2, 1, 0), (1, 0, 2), (2, 0, 1)])
def test_undocumented_order_without_names_is_refused_until_axes_are_stated(path, order):
    save_arrays(path, X=EPOCHS.transpose(order), y=SIGNAL.markers, sfreq=128)
    with pytest.raises(InputError, match="key variables"):
        extract_subject_trials(path)
    assert_expected_trials(read_trials(path, variables={"axes": [AXES[axis] for axis in order]}))


@pytest.mark.parametrize("axes", [["samples", "channels", "trials"], ["trials", "time"], "trials"])
def test_axes_that_contradict_the_file_are_refused(axes):
    save_arrays("a.npz", X=EPOCHS, y=SIGNAL.markers, sfreq=128)
    with pytest.raises(InputError, match=r"shape \(27, 4, 64\), y has 27 entries, which is not"):
        extract_subject_trials("a.npz", variables={"axes": axes})


def test_two_possible_signals_are_refused_until_one_is_named():
    save_arrays("a.mat", data=2 * EPOCHS, eeg=EPOCHS, labels=SIGNAL.markers, fs=128)
    with pytest.raises(InputError, match="key variables"):
        extract_subject_trials("a.mat")
    assert_expected_trials(read_trials("a.mat", variables={"X": "eeg"}))
    with pytest.raises(InputError, match="no array 'lables'"):
        extract_subject_trials("a.mat", variables={"X": "eeg", "y": "lables"})


def test_matlab_string_beside_the_arrays_is_ignored():
    def pack_element(data_type, data):
        return np.array([data_type, len(data)], "<u4").tobytes() + data + bytes(-len(data) % 8)

    savemat("ids.mat", {"id": np.array([[0xDD000000, 2, 1, 1, 1, 1]], "u4").T})
    opaque_class = pack_element(6, np.array([17, 0], "<u4").tobytes())
    texts = b"".join(pack_element(1, text) for text in (b"comment", b"MCOS", b"string"))
    with Path(save_arrays("a.mat", X=EPOCHS, y=SIGNAL.markers, sfreq=128)).open("ab") as file:
        file.write(pack_element(14, opaque_class + texts + Path("ids.mat").read_bytes()[128:]))
    assert_expected_trials(read_trials("a.mat"))


def test_single_channel_epochs_keep_their_channel_axis():
    X = np.random.default_rng(0).normal(size=(90, 1, 40))
    save_arrays("a.mat", X=X, y=np.arange(90) % 2, sfreq=128)
    assert_allclose(read_trials("a.mat").X, X, atol=1e-6)


@pytest.mark.parametrize("path", ["a.mat", "a.npz"])
@pytest.mark.parametrize("scale", [1, 1000])
def test_time_vector_gives_the_start_time_and_the_sample_axis(path, scale):
    times = np.arange(-16, 48) / 128
    save_arrays(path, X=EPOCHS.transpose(2, 1, 0), y=SIGNAL.markers, fs=128, times=times * scale)
    trials = read_trials(path)
    assert_expected_trials(trials)
    assert_allclose(trials.axis, times)


def test_time_vector_that_contradicts_the_rate_is_refused():
    save_arrays("a.mat", X=EPOCHS, y=SIGNAL.markers, fs=128, times=np.arange(-16, 48) / 256)
    with pytest.raises(InputError, match="times: null"):
        extract_subject_trials("a.mat")
    assert read_trials("a.mat", variables={"times": None}).axis[0] == 0


def test_time_per_epoch_stays_a_column_even_if_it_steps_like_milliseconds():
    save_arrays("a.npz", X=EPOCHS, y=SIGNAL.markers, sfreq=250, time=100 + 4 * np.arange(27))
    trials = read_trials("a.npz")
    assert trials.axis[0] == 0 and trials.table["time"][1] == "104"


@pytest.mark.parametrize("path", ["a.mat", "a.npz"])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("signal_name", "code_name"), [("data", "labels"), ("y", "trig")])
def test_code_per_sample_marks_a_continuous_signal(path, is_transposed, signal_name, code_name):
    matrix = SIGNAL.microvolts.T if is_transposed else SIGNAL.microvolts
    save_arrays(
        path,
        fs=128,
        **{signal_name: matrix, code_name: SIGNAL.make_trigger_channel(pulse_samples=40)},
    )
    assert_expected_trials(read_trials(path, window=WINDOW))


def test_matrix_that_may_be_epochs_or_continuous_is_refused():
    signal = SyntheticSignal(channels=tuple(f"E{number}" for number in range(32)))
    save_arrays(
        "a.mat",
        data=signal.microvolts.T,
        labels=signal.make_trigger_channel(pulse_samples=40),
        fs=128,
    )
    with pytest.raises(InputError, match=r"\[samples, channels\] or \[trials, samples\]"):
        extract_subject_trials("a.mat", window=WINDOW)
    trials = read_trials("a.mat", window=WINDOW, variables={"axes": ["samples", "channels"]})
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-4)


@pytest.mark.parametrize("container", [make_cell_array, make_matlab_struct_array])
def test_bnci_runs_stay_separate_and_lose_their_artifact_trials(container):
    signals, artifacts = [SyntheticSignal(seed=1), SyntheticSignal(seed=2)], np.arange(27) == 3
    calibration = {"X": SIGNAL.microvolts.T, "trial": [], "y": [], "artifacts": [], "fs": 128}
    runs = [
        {
            "X": signal.microvolts.T,
            "trial": signal.event_samples + 1,
            "y": signal.markers,
            "artifacts": artifacts,
        }
        for signal in signals
    ]
    save_arrays("a.mat", data=container([calibration, *(run | {"fs": 128} for run in runs)]))
    trials = read_trials("a.mat", window=WINDOW)
    expected = np.concatenate([signal.extract_trials(64)[~artifacts] for signal in signals])
    assert_allclose(trials.X, expected, atol=1e-4)
    assert list(trials.table.groupby("run").size()) == [26, 26]
    assert len(read_trials("a.mat", window=WINDOW, drop_flagged=False).X) == 54
    _, log = extract_subject_trials("a.mat", window=[0, 3.5])
    assert (log["dropped"] == "spans a gap in the recording").any()


def test_variables_names_the_fields_of_nested_structs():
    markers = {"pos": SIGNAL.event_samples + 1, "y": SIGNAL.markers}
    header = {"fs": 128, "clab": make_cell_array(SIGNAL.channels)}
    save_arrays("a.mat", cnt=SIGNAL.microvolts.T, mrk=markers, nfo=header)
    names = {"X": "cnt", "y": "mrk.y", "positions": "mrk.pos", "sfreq": "nfo.fs"}
    trials = read_trials("a.mat", window=WINDOW, variables=names | {"channels": "nfo.clab"})
    assert_expected_trials(trials)
    assert trials.channels == list(SIGNAL.channels)


def test_positions_in_an_npz_count_from_zero():
    save_arrays("a.npz", X=SIGNAL.microvolts, y=SIGNAL.markers, at=SIGNAL.event_samples, sfreq=128)
    assert_expected_trials(read_trials("a.npz", window=WINDOW, variables={"positions": "at"}))


def test_model_applies_its_variables_to_an_unlabelled_file():
    names = {"X": "signal", "y": "codes", "axes": ["samples", "channels", "trials"]}
    save_arrays("a.npz", signal=EPOCHS.T, codes=SIGNAL.markers, sfreq=128)
    model = decode_final_model(read_trials("a.npz", variables=names))
    table = predict(model, save_arrays("b.npz", signal=EPOCHS[:5].T, sfreq=128))
    picks = [int(name.removeprefix("ch")) - 1 for name in model.channels]
    assert_allclose(table.filter(like="score_"), model.scores(EPOCHS[:5, picks]), atol=1e-4)


def save_fieldtrip(trials=EPOCHS, starts=(0,) * 27, labels=SIGNAL.channels, **fields):
    times = [(start + np.arange(x.shape[1])) / 128 for start, x in zip(starts, trials, strict=True)]
    struct = {"trial": make_cell_array(trials), "time": make_cell_array(times), "fsample": 128.0}
    struct |= {"label": make_cell_array(labels), "trialinfo": SIGNAL.markers[:, None]}
    return save_arrays("a.mat", data=struct | fields)


def make_sensor_struct(labels, **fields):
    return {name: make_cell_array(values) for name, values in ({"label": labels} | fields).items()}


def test_fieldtrip_trials_of_different_spans_align_on_their_events():
    starts, stops = -(np.arange(27) % 5) - 2, 64 + np.arange(27) % 4
    stops[7] = 40
    edges = np.column_stack([starts, stops]) + SIGNAL.event_samples[:, None]
    segments = [SIGNAL.microvolts[:, start:stop] for start, stop in edges]
    save_fieldtrip(segments, starts, sampleinfo=edges + np.array([1.0, 0]))
    trials = read_trials("a.mat", window=WINDOW)
    assert_allclose(trials.X, np.delete(EPOCHS, 7, axis=0), atol=1e-4)
    assert_allclose(trials.table["onset"], np.delete(SIGNAL.event_samples, 7) / 128)
    assert_allclose(read_trials("a.mat").axis, np.arange(-2, 40) / 128)


@pytest.mark.parametrize(
    ("field", "labels", "types", "expected"),
    [
        ("hdr", "BG1 G11 MLC11 MRC11", "refmag refgrad meggrad meggrad", "MLC11 MRC11"),
        ("hdr", "HLC1 X7 MLC11 MRC11", "headloc unknown meggrad meggrad", "MLC11 MRC11"),
        ("hdr", "A11 A12 A13 A14", "unknown unknown unknown unknown", "A11 A12 A13 A14"),
        ("hdr", "E1 E2 Cz X9", "eeg adc unknown unknown", "E1 Cz"),
        ("grad", "BG1 G11 MLC11 MRC11", None, "MLC11 MRC11"),
        ("elec", "E1 E2 HEOG E4", "eeg eeg eeg eeg", "E1 E2 E4"),
    ],
)
def test_fieldtrip_channel_types_select_the_default_channels(field, labels, types, expected):
    sensors = make_sensor_struct(labels.split(), **({"chantype": types.split()} if types else {}))
    trials = read_trials(save_fieldtrip(labels=labels.split(), **{field: sensors}))
    assert trials.channels == expected.split()


def test_fieldtrip_meg_and_eeg_keep_their_own_units():
    labels = ["MEG0111", "MEG0112", "EEG001", "EEG002"]
    grad = make_sensor_struct(labels[:2], chantype=["megmag", "megplanar"], chanunit=["T", "T/m"])
    elec = make_sensor_struct(labels[2:], chanunit=["V", "V"])  # FieldTrip's default, also for µV
    scaled = EPOCHS * np.array([1e-15, 1e-13, 1, 1])[:, None]
    save_fieldtrip(scaled, labels=labels, grad=grad, elec=elec)
    assert_allclose(read_trials("a.mat", channel_types="meg").X, EPOCHS[:, :2], atol=1e-4)
    assert_allclose(read_trials("a.mat", channel_types="eeg").X, EPOCHS[:, 2:], atol=1e-4)
