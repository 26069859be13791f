"""Threads and clusters, through joblib."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any, TypeVar

from hornbeam.errors import InputError

Result = TypeVar("Result")


def worker_count(n_jobs: int | None) -> int:
    """The number of workers that `n_jobs` means under joblib's rules."""
    import joblib

    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(joblib.effective_n_jobs(n_jobs))


def map_tasks(
    function: Callable[..., Result], tasks: Iterable[Any], *, shared: tuple[Any, ...] = (), n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(*shared, task)` for each task, in order: on threads, or on joblib's active back end."""
    import joblib

    if worker_count(n_jobs) == 1:
        return (function(*shared, task) for task in tasks)
    run = joblib.Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
    return run(joblib.delayed(function)(*shared, task) for task in tasks)
