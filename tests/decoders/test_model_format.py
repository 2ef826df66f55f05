"""The header fields and array names of a model file are fixed, whatever the code calls them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import onelayer
from format2.write_models import MODELS, write_models
from helpers.factories import ROOT
from onelayer.decoders.registry import SERIALIZABLE_DECODERS
from onelayer.features.registry import FEATURE_TRANSFORMS
from onelayer.features.serialization import StoredAs, get_array_names, to_arrays
from onelayer.utils.serialization import load_arrays, save_arrays
from onelayer.utils.typing import Array

FIXTURES = ROOT / "tests/format2"
COMMON_FIELDS = "format onelayer decoder calibration recipe sfreq amplitude classes about"
DECODER_FIELDS = {"network": "transform kernel", "combined": "parts"}
NETWORK_ARRAYS = "axis coef intercept gap support"
TRANSFORM_ARRAYS = {
    "identity": "",
    "centred": "mean",
    "standardised": "mean gain",
    "structured": "limits spatial temporal lagged smoothing level length usual",
}
COMBINED_ARRAYS = "axis weights shares rates"
WHITENING_ARRAYS = "usual limits level level_limits spatial spectral power sfreq"
COMPONENT_ARRAYS = {
    "evoked": "sfreq average power spatial spectral envelope coef",
    "oscillatory": "bins resolution whiteners filters coef",
}


def add_prefix(prefix, names):
    return {f"{prefix}_{name}" for name in names.split()}


def get_load_error(path):
    with pytest.raises(onelayer.InputError) as error:
        onelayer.load_model(path)
    return str(error.value)


def get_expected_array_names(header):
    if header["decoder"] == "network":
        return {*NETWORK_ARRAYS.split()} | add_prefix(
            "transform", TRANSFORM_ARRAYS[header["transform"]]
        )
    names = {*COMBINED_ARRAYS.split()} | add_prefix("whitening", WHITENING_ARRAYS)
    for component, count in header["parts"]:
        names.add(f"{component}_intercept")
        for index in range(count):
            names |= add_prefix(f"{component}_{index}", COMPONENT_ARRAYS[component])
    return names


@pytest.fixture(scope="module")
def fresh_models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    write_models(directory)
    return directory


@pytest.mark.parametrize("name", MODELS)
def test_fitted_model_has_the_header_fields_and_array_names_of_format_2(fresh_models, name):
    header, arrays = load_arrays(fresh_models / f"{name}.npz")
    released_header, _ = load_arrays(FIXTURES / f"{name}.npz")
    assert header["format"] == 2
    assert set(header) == {*COMMON_FIELDS.split(), *DECODER_FIELDS[header["decoder"]].split()}
    assert set(header["calibration"]) == {"scale", "offset"}
    if header["decoder"] == "network":
        assert set(header["kernel"]) == {"name", "gamma", "degree", "coef0"}
    for field in "decoder", "transform", "parts":
        assert header.get(field) == released_header.get(field)
    for field in "recipe", "about":
        assert set(header[field]) >= set(released_header[field])
    assert set(arrays) == get_expected_array_names(header)


@pytest.mark.parametrize("name", MODELS)
def test_loading_and_saving_a_released_model_changes_no_value(name):
    onelayer.load_model(FIXTURES / f"{name}.npz").save("copy.npz")
    header, arrays = load_arrays(Path("copy.npz"))
    released_header, released_arrays = load_arrays(FIXTURES / f"{name}.npz")
    assert header == released_header | {"onelayer": onelayer.__version__}
    assert set(arrays) == set(released_arrays)
    for key, expected in released_arrays.items():
        assert_array_equal(arrays[key], expected, strict=True)


def test_fixtures_cover_every_decoder_and_transform_of_format_2():
    headers = [load_arrays(FIXTURES / f"{name}.npz")[0] for name in MODELS]
    decoders = {header["decoder"] for header in headers}
    assert decoders == set(DECODER_FIELDS) <= set(SERIALIZABLE_DECODERS)
    assert {header.get("transform") for header in headers} == {None, *TRANSFORM_ARRAYS}


@pytest.mark.parametrize("name", FEATURE_TRANSFORMS)
def test_array_names_of_each_transform_are_distinct(name):
    array_names = get_array_names(FEATURE_TRANSFORMS[name], "transform")
    assert len(set(array_names.values())) == len(array_names)


def test_renamed_and_reordered_fields_read_and_write_the_same_file(monkeypatch):
    @dataclass(frozen=True)
    class RenamedTransform:
        factor: Annotated[Array, StoredAs("gain")]
        center: Annotated[Array, StoredAs("mean")]

        def __call__(self, X):
            return ((X - self.center) * self.factor).reshape(len(X), -1)

    path, X = FIXTURES / "standardised.npz", np.random.default_rng(0).normal(0, 5, (4, 3, 16))
    expected = onelayer.load_model(path).scores(X)
    monkeypatch.setitem(FEATURE_TRANSFORMS, "standardised", RenamedTransform)
    model = onelayer.load_model(path)
    assert isinstance(model.decoder.feature_transform, RenamedTransform)
    assert_array_equal(model.scores(X), expected)
    model.save("copy.npz")
    assert set(load_arrays(Path("copy.npz"))[1]) == set(load_arrays(path)[1])


def test_field_without_an_array_name_cannot_be_saved():
    @dataclass
    class UnnamedTransform:
        mean: Array

    with pytest.raises(TypeError, match=r"UnnamedTransform\.mean has no array name"):
        to_arrays(UnnamedTransform(np.zeros(1)), "transform")


@pytest.mark.parametrize(
    ("name", "removed", "added", "message"),
    [
        ("standardised", "coef", {}, "'coef' is missing"),
        ("standardised", "axis", {}, "'axis' is missing"),
        ("standardised", "transform_gain", {}, "'transform_gain' is missing"),
        ("combined", "whitening_usual", {}, "'whitening_usual' is missing"),
        (
            "structured",
            "transform_usual",
            {"transform_median": np.zeros(1)},
            "'transform_median' does not belong to the penalty 'structured'",
        ),
    ],
)
def test_missing_or_unknown_array_is_named(name, removed, added, message):
    header, arrays = load_arrays(FIXTURES / f"{name}.npz")
    del arrays[removed]
    save_arrays(Path("model.npz"), header, **arrays | added)
    assert get_load_error("model.npz") == f"Cannot load model.npz: array {message}."


@pytest.mark.parametrize("field", ["format", "decoder", "kernel", "recipe", "classes"])
def test_missing_header_field_is_named(field):
    header, arrays = load_arrays(FIXTURES / "standardised.npz")
    del header[field]
    save_arrays(Path("model.npz"), header, **arrays)
    expected = f"Cannot load model.npz: header field '{field}' is missing."
    assert get_load_error("model.npz") == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "2"}, "a value has the wrong type"),
        ({"decoder": "deep"}, "it needs the decoder 'deep'. Upgrade onelayer."),
        ({"parts": [["deep", 1]]}, "unknown component 'deep'"),
    ],
)
def test_invalid_header_value_is_reported(changes, message):
    header, arrays = load_arrays(FIXTURES / "combined.npz")
    save_arrays(Path("model.npz"), header | changes, **arrays)
    assert message in get_load_error("model.npz")


def test_unreadable_file_is_reported_with_its_cause():
    Path("truncated.npz").write_bytes((FIXTURES / "combined.npz").read_bytes()[:1000])
    Path("text.npz").write_text("subject,file")
    Path("empty.npz").touch()
    for name in "truncated.npz", "text.npz", "empty.npz":
        assert f"{name}: it is truncated or not a model file" in get_load_error(name)
    assert get_load_error("absent.npz") == "Cannot load absent.npz: the file does not exist."
    assert "Is a directory" in get_load_error(".")
