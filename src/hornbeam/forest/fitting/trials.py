"""Trials: short fits of a candidate, each with its draws at the rows that it left out."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.fitting.folds import Design
from hornbeam.forest.fitting.method import Candidate, Method
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.posterior.posterior import Forecast, Posterior
from hornbeam.forest.posterior.terms import NEW
from hornbeam.parallel.tasks import map_on_threads
from hornbeam.table.codes import Binned


class Trials:
    """Runs each candidate on each fold at most once. A fold has one random stream, whatever the candidate."""

    def __init__(
        self, training: Training, method: Method, seed: int, n_threads: int, advance: Callable[[float], None]
    ) -> None:
        self._training, self._method, self._seed = training, method, seed
        self._n_threads, self._advance = n_threads, advance
        self._done: dict[Hashable, list[OutOfFoldDraws]] = {}

    def run(self, candidate: Candidate, design: Design, n_folds: int | None = None) -> OutOfFoldDraws:
        """The candidate's draws at the held rows of the design's first folds, or of all, in order."""
        done = self._done.setdefault((candidate.sampled_as, design.split), [])
        n_folds = n_folds or len(design.folds)
        # Threads that would be idle run the next folds, in case those are wanted.
        n_waiting = math.ceil((n_folds - len(done)) / self._n_threads) * self._n_threads
        waiting = range(len(done), min(len(done) + n_waiting, len(design.folds)))
        n_threads_each = self._n_threads if len(waiting) == 1 else 1

        def trial(index: int) -> OutOfFoldDraws:
            fold = design.folds[index]
            rows, rng = self._training.take(fold.fitted), np.random.default_rng([self._seed, index])
            schedule = self._method.schedule(rows, candidate, n_threads_each, is_trial=True)
            sampled = schedule.sample(rows, candidate.family, self._method.model(rows, candidate), rng)
            self._advance(1)
            held = self._training.take(fold.held)
            if fold.horizons is not None:
                _hold_within(held.binned, rows.binned)
            draws = draws_at(sampled.posterior, held)
            return replace(draws, fold=np.full(held.n_rows, index), horizons=fold.horizons)

        done.extend(map_on_threads(trial, waiting, n_jobs=max(1, min(self._n_threads, len(waiting)))))
        draws = OutOfFoldDraws.joined(done[:n_folds])
        return draws.with_constant_noise() if candidate.ignores_variance_forest else draws


def group_codes(posterior: Posterior, rows: Training) -> np.ndarray | None:
    """The rows' groups as a fit's intercepts number them, or None if it has none."""
    if posterior.intercepts is None:
        return None
    codes = {name: code for code, name in enumerate(posterior.intercepts.levels)}
    return np.array([codes.get(name, NEW) for name in rows.group_names_of(np.arange(rows.n_rows))])


def draws_at(posterior: Posterior, rows: Training) -> OutOfFoldDraws:
    """A fit's draws at some rows, with their outcomes."""
    groups = group_codes(posterior, rows)
    forecast, shape = Forecast(posterior, rows.binned, groups=groups), (rows.n_rows, posterior.n_draws)
    return OutOfFoldDraws(
        rows.target,
        {name: forecast.predictor_draws(name) for name in posterior.family.predictors if forecast.has(name)},
        {name: np.broadcast_to(draws, shape) for name, draws in posterior.parameters.items()},
        np.zeros(rows.n_rows, int),
        posterior.n_chains,
    )


def _hold_within(later: Binned, fitted: Binned) -> None:
    """Move the later rows' ordered codes into the fitted range, in place.

    A trial has the whole table's bins, along which its slopes would go on rising. The final fit's cannot.
    """
    for codes, seen, is_category in zip(later.codes, fitted.codes, fitted.is_category, strict=False):
        if not is_category and seen.any():
            np.clip(codes, seen[seen > 0].min(), seen.max(), out=codes, where=codes > 0)
