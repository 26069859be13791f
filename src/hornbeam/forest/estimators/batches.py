"""Predicting the batches of a table file: what the command line needs beyond a model's public methods."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam.forest.estimators.fitted import FittedForest
from hornbeam.forest.posterior.predictive import Forecast, Of, interval_ends
from hornbeam.table.columns import Schema

Conventions = dict[str, dict[str, str]]


class Request(NamedTuple):
    """What to add to the predictions. A classifier has only intervals, of its probabilities, and reasons."""

    level: float | None = None
    quantiles: tuple[float, ...] = ()
    above: float | None = None
    of: Of = "outcome"
    n_reasons: int | None = None


def schema_of(model: FittedForest) -> Schema:
    return model._posterior.binner.schema


def conventions_of(model: FittedForest) -> Conventions:
    """How the training file spelt its numbers and dates, so that later files are read alike."""
    return model._conventions


def remember_conventions(model: FittedForest, conventions: Conventions) -> None:
    model._conventions = conventions


def predict_batch(model: FittedForest, X: pl.DataFrame, request: Request) -> pl.DataFrame:
    """The same bits as the model's methods give, with the rows binned and the draws evaluated once."""
    if X.height == 0:  # A row of blanks gives the header of an empty result.
        return predict_batch(model, X.clear(1), request).clear()
    classes = model._posterior.classes
    columns: dict[str, Any]
    if classes is None:
        found = model._predict(_summarise_numbers, X, request)
        columns = dict(zip(_number_names(request), found.T, strict=True))
    else:
        found = model._predict(_summarise_classes, X, request)
        columns = {"prediction": classes[found[:, :, 0].argmax(axis=1)].tolist()}
        for label, of_class in zip(classes, found.transpose(1, 2, 0), strict=True):
            columns |= zip((f"p_{label}", f"low_{label}", f"high_{label}"), of_class, strict=False)
    frame = pl.DataFrame(columns)
    return frame.hstack(model.reasons(X, k=request.n_reasons).to_frame()) if request.n_reasons else frame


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
