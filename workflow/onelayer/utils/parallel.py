"""Run whole fits in threads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from typing import Any


def map_in_threads[T](
    function: Callable[..., T], calls: Iterable[tuple[Any, ...]], threads: int
) -> Iterator[T]:
    """Yield ``function(*call)`` for each call. The number of threads cannot change a result."""
    if threads == 1:
        return starmap(function, calls)
    from joblib import Parallel, delayed

    pool = Parallel(
        threads, prefer="threads", pre_dispatch=threads, batch_size=1, return_as="generator"
    )
    return iter(pool(delayed(function)(*call) for call in calls))
