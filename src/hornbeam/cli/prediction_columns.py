"""The columns that `hornbeam predict` writes for a batch of rows."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam.forest.posterior.effects import propensities
from hornbeam.forest.posterior.posterior import NO_EXPOSURE, NO_GROUPS, Forecast, Of, Posterior
from hornbeam.forest.posterior.quantiles import interval_ends
from hornbeam.forest.posterior.survival import NO_QUANTILES, median_times, survival_curves
from hornbeam.table.strangers import warn_of_late_dates


class Request(NamedTuple):
    """What to add to the predictions. A classifier has only intervals, of its probabilities, and reasons."""

    level: float | None = None
    quantiles: tuple[float, ...] = ()
    above: float | None = None
    of: Of = "outcome"
    n_reasons: int | None = None
    times: tuple[float, ...] = ()


class BatchPredictor:
    """Gives the same bits as an estimator's methods, with the rows binned and the draws evaluated once."""

    def __init__(self, posterior: Posterior, request: Request, n_jobs: int | None = 1) -> None:
        self._posterior, self._request, self._n_jobs = posterior, request, n_jobs
        if request.n_reasons:
            from hornbeam.forest.inspection.attribution import Attributor

            self._attributor = Attributor(posterior)

    def predict(
        self, X: pl.DataFrame, exposure: np.ndarray = NO_EXPOSURE, groups: np.ndarray = NO_GROUPS
    ) -> pl.DataFrame:
        if X.height == 0:  # A row of blanks gives the header of an empty result.
            return self.predict(X.clear(1)).clear()
        posterior, request, classes = self._posterior, self._request, self._posterior.classes
        table = posterior.binner.schema.read(X)
        rows = posterior.binner.transform(table, n_jobs=self._n_jobs)
        warn_of_late_dates(posterior.binner, table, rows)
        summary, names = _SUMMARIES.get(posterior.family.name, (_summarise_numbers, _number_names))
        summary = summary if classes is None else _summarise_classes
        found = posterior.predict(
            summary, rows, request, exposure=exposure, groups=groups, n_jobs=self._n_jobs
        )
        columns: dict[str, Any]
        if classes is None:
            columns = dict(zip(names(request), found.T, strict=True))
        else:
            columns = {"prediction": classes[found[:, :, 0].argmax(axis=1)].tolist()}
            for label, of_class in zip(classes, found.transpose(1, 2, 0), strict=True):
                columns |= zip((f"p_{label}", f"low_{label}", f"high_{label}"), of_class, strict=False)
        frame = pl.DataFrame(columns)
        if request.n_reasons:
            from hornbeam.forest.inspection.attribution import main_reasons

            reasons = main_reasons(self._attributor, table, k=request.n_reasons, n_jobs=self._n_jobs)
            return frame.hstack(reasons.to_frame())
        return frame


def _number_names(request: Request) -> list[str]:
    return [
        "prediction",
        *(() if request.level is None else ("low", "high")),
        *(f"quantile_{probability}" for probability in request.quantiles),
        *(() if request.above is None else ("p_above",)),
    ]


def _summarise_numbers(forecast: Forecast, request: Request) -> np.ndarray:
    """(rows, the columns of `_number_names`)."""
    parts = [forecast.mean()]
    probabilities = [*(() if request.level is None else interval_ends(request.level)), *request.quantiles]
    if probabilities:
        parts.append(forecast.quantiles(np.array(probabilities), request.of))
    if request.above is not None:
        parts.append(forecast.exceedance(np.array([request.above]), request.of))
    return np.column_stack(parts)


def _summarise_classes(forecast: Forecast, request: Request) -> np.ndarray:
    """(rows, classes, the probability and then any interval's ends)."""
    parts = [forecast.mean()]
    if request.level is not None:
        parts.append(forecast.quantiles(interval_ends(request.level), "mean"))
    return np.dstack(parts)


def _effect_names(request: Request) -> list[str]:
    return [*_number_names(request), "propensity"]


def _summarise_effects(forecast: Forecast, request: Request) -> np.ndarray:
    return np.column_stack(
        [_summarise_numbers(forecast, request._replace(of="mean")), propensities(forecast)]
    )


def _survival_names(request: Request) -> list[str]:
    ends = () if request.level is None else ("low", "high")
    names = [*_number_names(request), "median", *(f"{end}_median" for end in ends)]
    return names + [f"{start}_event_by_{time:.12g}" for time in request.times for start in ("p", *ends)]


def _summarise_survival(forecast: Forecast, request: Request) -> np.ndarray:
    """A median past the follow-up is infinite."""
    ends = NO_QUANTILES if request.level is None else interval_ends(request.level)
    by_time = 1 - survival_curves(forecast, np.array(request.times), ends[::-1])
    risks = _summarise_numbers(forecast, request._replace(of="mean"))
    return np.column_stack([risks, median_times(forecast, ends), *by_time.transpose(1, 0, 2)])


_SUMMARIES = {
    "treatment": (_summarise_effects, _effect_names),
    "survival": (_summarise_survival, _survival_names),
}
