"""The error that a user's mistake raises, and helpers for its messages."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os import PathLike


@dataclass(frozen=True)
class ErrorDetail:
    """One error message, with the subject, file and study key that it concerns, where known."""

    message: str
    subject: str | None = None
    path: str | None = None
    key: str | None = None

    def __str__(self) -> str:
        return self.message


class InputError(ValueError):
    """One or more mistakes in the input. Each message names the file or key, the cause and the fix.

    Attributes
    ----------
    problems : list of str
        The distinct messages.
    subject, path, key : str or None
        The subject, file and study key that all the problems concern, or None if that is unknown
        or differs among them.
    details : list of ErrorDetail
        Each message with its own ``subject``, ``path`` and ``key``.

    Examples
    --------
    >>> error = InputError("a.edf has no channel Cz.", path="a.edf", key="channels")
    >>> error.path, error.key, error.subject
    ('a.edf', 'channels', None)
    """

    def __init__(
        self,
        *problems: str | ErrorDetail,
        subject: str | None = None,
        path: str | PathLike[str] | None = None,
        key: str | None = None,
    ) -> None:
        """Use ``subject``, ``path`` and ``key`` for each problem that has none of its own."""
        super().__init__(*map(str, problems))
        details = [
            item if isinstance(item, ErrorDetail) else ErrorDetail(item) for item in problems
        ]
        file = None if path is None else str(path)
        self.details = [
            ErrorDetail(item.message, item.subject or subject, item.path or file, item.key or key)
            for item in details
        ]
        self.problems = list(dict.fromkeys(item.message for item in self.details))
        self.subject = _get_common_value(item.subject for item in self.details)
        self.path = _get_common_value(item.path for item in self.details)
        self.key = _get_common_value(item.key for item in self.details)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n- ".join([f"There are {len(self.problems)} problems:", *self.problems])


def _get_common_value(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def raise_if_errors(problems: Iterable[str | ErrorDetail]) -> None:
    """Raise all the problems together, if there are any."""
    if collected := list(problems):
        raise InputError(*collected)


@contextmanager
def add_subject_to_errors(name: str) -> Iterator[None]:
    """Add the subject to the messages and fields of an `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        problems = [replace(item, message=f"Subject {name}: {item}") for item in error.details]
        raise InputError(*problems, subject=name) from None


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of ``candidates``, or ""."""
    by_case = {name.casefold(): name for name in candidates}
    matches = get_close_matches(word.casefold(), by_case, n=1)
    return f" Did you mean '{by_case[matches[0]]}'?" if matches else ""


def format_list(names: Iterable[object], max_count: int = 40) -> str:
    """Join ``names`` with commas, and count those beyond ``max_count``."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return (", ".join(texts[:max_count]) or "none") + suffix


def format_counts(counts: Mapping[str, int], max_count: int = 40) -> str:
    """Format as ``a (3), b (1)``, with at most ``max_count`` entries."""
    return format_list((f"{name} ({count})" for name, count in counts.items()), max_count)
