"""The schema of a whole study."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from onelayer.analyses.base import Analysis
from onelayer.analyses.registry import ANALYSES
from onelayer.config.base import ConfigModel, NonEmptyString, OneOrMore, PositiveFloat, QuotedString
from onelayer.config.datasets import SimulationConfig, ThielenConfig
from onelayer.config.figures import FigureConfig
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.config.split import SplitConfig
from onelayer.decoders.base import Decoder
from onelayer.decoders.registry import apply_preset, build_decoder
from onelayer.utils.errors import format_list, format_suggestion

GENERATED_DATA_DIRECTORY = Path("data/generated")
ApproachField = Annotated[SerializeAsAny[Decoder], BeforeValidator(build_decoder)]


class BidsFilter(ConfigModel):
    subjects: OneOrMore[QuotedString] | None = None
    """The subjects to take, in quotes, such as `["01", "02"]`. By default all."""
    sessions: OneOrMore[QuotedString] | None = None
    """The sessions to take. By default all."""
    tasks: OneOrMore[QuotedString] | None = None
    """The tasks to take. Needed where the directory holds more than one."""
    datatypes: OneOrMore[Literal["eeg", "ieeg", "meg"]] | None = None
    """The data types to take. By default the first of these that the directory has."""


class DataSourceConfig(ConfigModel):
    study: NonEmptyString
    """The study's name. Results go to `results/<study>/`."""
    recordings: NonEmptyString
    """A table with the columns `subject`, `path` and optionally `events`; or a BIDS directory."""
    title: NonEmptyString | None = None
    """The data's name on figures and in the report. By default the study's name."""
    bids: BidsFilter = BidsFilter()
    """Which recordings of a BIDS directory to take."""
    exclude: dict[QuotedString, NonEmptyString] = {}
    """A subject or a file's name, to the reason for leaving it out. The report lists them."""
    simulation: SimulationConfig | None = None
    """Simulate the recordings. `recordings` must then lie under `data/generated/`."""
    thielen2021: ThielenConfig | None = None
    """Fetch the trials of Thielen et al. (2021), with `recordings` placed likewise."""


class Study(SplitConfig, PreprocessingConfig, DataSourceConfig):
    permutations: int = Field(default=10, ge=1, le=1000)
    """How many splits into training and test trials. `chronological` has one."""
    approaches: dict[NonEmptyString, ApproachField] = Field(
        default={"linear": {}, "minmax": {}}, validate_default=True, min_length=1
    )
    """Name to settings, or a list of presets. A name that is not a preset states its `loss` or its
    `estimator`. With `target`, the default is `linear` and `structured`."""
    analyses: dict[NonEmptyString, SerializeAsAny[Analysis]] = {}
    """Name to settings, or a list of names."""
    figures: FigureConfig = FigureConfig()
    """How figures look. A change here refits nothing."""
    max_memory_gb: PositiveFloat = 64
    """A study is refused at once if one job would need more memory than this."""

    @model_validator(mode="before")
    @classmethod
    def _set_regression_defaults(cls, value: Any) -> Any:
        if isinstance(value, Mapping) and value.get("target") not in (None, "null", "None"):
            return {"approaches": ["linear", "structured"], **value}
        return value

    @field_validator("approaches", mode="before")
    @classmethod
    def _expand_presets(cls, value: Any) -> Any:
        value = _convert_names_to_mapping(value)
        if not isinstance(value, Mapping):
            return value
        return {name: apply_preset(str(name), settings) for name, settings in value.items()}

    @field_validator("analyses", mode="before")
    @classmethod
    def _parse_analyses(cls, value: Any) -> Any:
        value = _convert_names_to_mapping(value or {})
        if not isinstance(value, Mapping):
            return value
        for name in value.keys() - ANALYSES.keys():
            hint = (
                format_suggestion(str(name), ANALYSES).rstrip("?")
                or f" There are {format_list(ANALYSES)}"
            )
            raise ValueError(f"'{name}' is not an analysis.{hint}")
        return {name: ANALYSES[name].from_named_entry(name, value[name] or {}) for name in value}

    @model_validator(mode="after")
    def _resolve_and_check_analyses(self) -> Self:
        """Check approaches and analyses, add each approach's default analysis, and sort them."""
        for name, decoder in self.approaches.items():
            for reason in decoder.find_errors(self):
                raise ValueError(f"the approach {name} {reason}")
        for name, analysis in self.analyses.items():
            for unknown in set(analysis.approaches or ()) - self.approaches.keys():
                raise ValueError(
                    f"the analysis {name} names '{unknown}', which is not in approaches"
                )
        analyses = dict(self.analyses)
        for name, analysis_class in ANALYSES.items():
            if explained := [n for n, d in self.approaches.items() if d.default_analysis == name]:
                analysis = analyses.get(name, analysis_class())
                analyses[name] = analysis.model_copy(
                    update={"approaches": analysis.approaches or explained}
                )
        self.analyses = {name: analyses[name] for name in ANALYSES if name in analyses}
        return self

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.simulation and self.thielen2021:
            raise ValueError("choose one of simulation and thielen2021")
        if self.simulation and self.simulation.sessions > self.simulation.trials:
            raise ValueError("the simulation needs at least as many trials per class as sessions")
        is_in_generated_directory = (
            GENERATED_DATA_DIRECTORY.resolve() in Path(self.recordings).resolve().parents[1:]
        )
        if (self.simulation or self.thielen2021) and not is_in_generated_directory:
            raise ValueError(
                f"a generated dataset is written to 'recordings', which must lie in a directory "
                f"under {GENERATED_DATA_DIRECTORY}/. To use your own recordings, remove simulation "
                "and thielen2021"
            )
        if self.ranking == "given" and not self.channels:
            raise ValueError("ranking: given takes its order from channels, which is not set")
        if self.split == "chronological":
            self.permutations = 1
        return self

    @property
    def display_title(self) -> str:
        name = self.title or self.study
        needs_suffix = self.simulation and "simulated" not in name.casefold()
        return f"{name} (simulated)" if needs_suffix else name


def _convert_names_to_mapping(value: Any) -> Any:
    """Convert a name or a list of names to a mapping without settings."""
    if isinstance(value, str | list | tuple):
        return dict.fromkeys([value] if isinstance(value, str) else map(str, value))
    return value
