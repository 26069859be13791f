"""An estimator's hold on its posterior: fitted attributes, saving, and how it shows itself."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from hornbeam.display import counted, format_number, html_table
from hornbeam.errors import HornbeamError, InputError, suggest
from hornbeam.files import FilePath
from hornbeam.forest.posterior import diagnostics
from hornbeam.forest.posterior.background import Background, count_background
from hornbeam.forest.posterior.frame import nodes_frame
from hornbeam.forest.posterior.model_file.contents import SavedModel, write_model
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.predictive import Forecast, Predictive
from hornbeam.table.codes import Binned
from hornbeam.table.frames import Backend

_PROBE_ROWS = 32
_ATTRIBUTES_HELD_ELSEWHERE = ("n_features_in_", "feature_names_in_", "classes_", "metadata_")
# These suit a machine and leave the model alone, so one seed gives one file whatever they are.
_UNSAVED_PARAMETERS = ("n_jobs", "verbose")


class UnfittedError(HornbeamError, NotFittedError):
    """A fitted model's method or attribute was used before `fit`."""


class StoredForest:
    n_jobs: int | None
    get_params: Callable[..., dict[str, Any]]

    def _set_posterior(
        self, posterior: Posterior, training: Binned, sample_weight: np.ndarray | None = None
    ) -> None:
        """The last step of `fit`. The rows are summarised for inspection and diagnostics, and not kept."""
        predictive = Predictive(posterior)
        background = count_background(
            predictive.mean_forest.routes, training, sample_weight, n_jobs=self.n_jobs
        )
        probes = np.linspace(0, training.n_rows - 1, min(_PROBE_ROWS, training.n_rows)).astype(np.intp)
        link = predictive.centred(Forecast(predictive, training.take(probes)).link_draws(), axis=1)
        likeliest = link.mean(axis=2).argmax(axis=1)
        traces = {name: np.asarray(trace, np.float64) for name, trace in posterior.traces.items()}
        traces["f"] = link[np.arange(len(link)), likeliest].T
        predictive.posterior = dataclasses.replace(posterior, traces=dict(sorted(traces.items())))
        self._adopt(predictive, background)

    def _adopt(self, predictive: Predictive, background: Background) -> None:
        self._predictive, self._background = predictive, background
        self._remembered: dict[str, Any] = {}  # attributes that are worked out on first use
        self._conventions: dict[str, dict[str, str]] = {}
        self.metadata_: dict[str, Any] = {}
        schema = predictive.posterior.binner.schema
        self.n_features_in_ = len(schema.input_names)
        vars(self).pop("feature_names_in_", None)
        if schema.feature_names_in is not None:
            self.feature_names_in_ = schema.feature_names_in
        if predictive.posterior.classes is not None:
            self.classes_ = predictive.posterior.classes

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictive")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _posterior(self) -> Posterior:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._predictive.posterior

    def _bin(self, X: Any) -> Binned:
        return self._posterior.binner.transform(X, owner=type(self).__name__, n_jobs=self.n_jobs)

    @property
    def columns_(self) -> tuple[str, ...]:
        """The names of the columns in use. An array's are x0, x1, ..."""
        return tuple(column.name for column in self._posterior.binner.schema.columns)

    @property
    def target_name_(self) -> str | None:
        return self._posterior.target_name

    @property
    def offset_(self) -> np.ndarray:
        """What f adds to the leaves' values: one number for each output."""
        return self._posterior.offset.copy()

    @property
    def traces_(self) -> dict[str, np.ndarray]:
        """Sampled quantities as (chains, draws). "f" has a third axis, for a few of the training rows."""
        posterior = self._posterior
        traces = ({} if posterior.sigma is None else {"sigma": posterior.sigma}) | dict(posterior.traces)
        shape = (posterior.n_chains, posterior.n_draws // posterior.n_chains)
        return {name: trace.reshape(*shape, *trace.shape[1:]).copy() for name, trace in traces.items()}

    @property
    def rhat_(self) -> dict[str, float]:
        """Rank-normalised split R-hat of each trace. "f" is the median row's and "f_worst" the largest."""
        return diagnostics.summarise(self.traces_, diagnostics.rhat, worst=max)

    @property
    def ess_(self) -> dict[str, float]:
        """Bulk effective sample size of each trace. "f" is the median row's and "f_worst" the smallest."""
        return diagnostics.summarise(self.traces_, diagnostics.effective_size, worst=min)

    def trees_to_frame(
        self,
        *,
        draws: int | Sequence[int] | None = None,
        of: Literal["mean", "variance"] = "mean",
        backend: Backend = "polars",
    ) -> Any:
        """A row for each node of each tree of the chosen draws (default: all)."""
        posterior = self._posterior
        forest = posterior.mean if checked_of(of, ("mean", "variance")) == "mean" else posterior.variance
        if forest is None:
            raise InputError("This model has no variance forest.")
        try:
            chosen = np.arange(forest.n_draws)[slice(None) if draws is None else np.ravel(draws)]
        except IndexError:
            raise InputError(f"draws must be whole numbers below {forest.n_draws}, not {draws!r}.") from None
        names = [f"value_{label}" for label in self.classes_] if posterior.link == "softmax" else ["value"]
        scale = posterior.scale if of == "mean" else 1.0
        features = posterior.binner.features
        return nodes_frame(forest, features, draws=chosen, scale=scale, value_names=names, backend=backend)

    def save(self, path: FilePath, *, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the model, atomically, for `hornbeam.load`. `metadata` comes back as `metadata_`."""
        posterior = self._posterior
        if not isinstance(metadata, Mapping | None):
            raise InputError(f"metadata must be a dict, not a {type(metadata).__name__}.")
        # A user's subclass is saved as the estimator that it extends.
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("hornbeam."))
        saved = SavedModel(
            estimator=ours.__name__,
            parameters={
                name: value for name, value in self.get_params().items() if name not in _UNSAVED_PARAMETERS
            },
            attributes={name: value for name, value in vars(self).items() if self._is_saved_attribute(name)},
            metadata=dict(self.metadata_ if metadata is None else metadata),
            conventions=self._conventions,
            posterior=posterior,
            background=self._background,
        )
        write_model(path, saved)

    @classmethod
    def _from_saved(cls, saved: SavedModel) -> Self:
        known = cls().get_params().keys() - _UNSAVED_PARAMETERS
        model = cls(**{name: value for name, value in saved.parameters.items() if name in known})
        model._adopt(Predictive(saved.posterior), saved.background)
        model.metadata_, model._conventions = saved.metadata, saved.conventions
        vars(model).update(
            {name: value for name, value in saved.attributes.items() if cls._is_saved_attribute(name)}
        )
        return model

    @classmethod
    def _is_saved_attribute(cls, name: str) -> bool:
        is_fitted_attribute = name.isidentifier() and name.endswith("_") and not name.startswith("_")
        return is_fitted_attribute and name not in _ATTRIBUTES_HELD_ELSEWHERE and not hasattr(cls, name)

    def describe(self) -> dict[str, str]:
        """The fit in a few labelled phrases, for people to read."""
        posterior = self._posterior
        forest, rhat, ess = posterior.mean, self.rhat_["f"], self.ess_["f"]
        facts = {"model": type(self).__name__}
        if posterior.target_name is not None:
            facts["target"] = posterior.target_name
        if posterior.classes is not None:
            facts["classes"] = _listed(posterior.classes)
        facts["columns"] = _listed(self.columns_)
        facts["trees"] = f"{forest.n_trees:,}, with {forest.leaf_counts().mean():,.1f} leaves on average"
        facts["draws"] = f"{forest.n_draws:,} in {counted(posterior.n_chains, 'chain')}"
        if posterior.variance is not None:
            facts["noise"] = f"varies by row, from {counted(posterior.variance.n_trees, 'tree')}"
        elif posterior.sigma is not None:
            facts["noise"] = f"standard deviation {format_number(posterior.sigma.mean())}"
        if posterior.link == "log":
            facts["noise"] += ", on the log scale"
        if np.isfinite(rhat):
            facts["mixing"] = f"R-hat {rhat:.2f} and {ess:,.0f} effective draws, for a typical row"
        return facts

    def _repr_html_(self) -> str:
        facts = self.describe() if self.__sklearn_is_fitted__() else {"model": "not fitted yet"}
        return html_table(["", ""], facts.items(), caption=" ".join(repr(self).split()))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def checked_of(of: str, choices: tuple[str, ...]) -> str:
    if not isinstance(of, str) or of not in choices:
        raise InputError(f"of cannot be {of!r}. {suggest(of, choices)}")
    return of


def _listed(names: Any, most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
