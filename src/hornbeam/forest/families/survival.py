"""Durations that may be censored, start late, or end in one of several competing causes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hornbeam.checks import real_number, whole_number
from hornbeam.display import counted, format_number
from hornbeam.errors import InputError, warn
from hornbeam.forest.families.base import Family, OutputRequest, Scale
from hornbeam.forest.families.curves import HazardDraws, summarised
from hornbeam.forest.families.hazards import STAGES, SurvivalLikelihood
from hornbeam.forest.families.periods import Periods, choose_periods, choose_stages
from hornbeam.forest.families.predictors import MEAN, PredictorDraws
from hornbeam.forest.families.scoring.durations import score_survival
from hornbeam.forest.families.scoring.held_out import HeldOut, Split
from hornbeam.forest.families.scoring.out_of_fold import OutOfFoldDraws
from hornbeam.forest.families.target import SurvivalTarget
from hornbeam.forest.quantiles import draw_quantiles, interval_ends
from hornbeam.table.cells import Label
from hornbeam.table.columns import MIN_ROWS
from hornbeam.table.rounding import round_up

_MAX_LOG_RATIO = 50.0

Probabilities = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Survival(Family[SurvivalTarget]):
    """A cause's hazard is its baseline in the period, times the row's hazard ratio in the period's stage.

    *The event* is the named cause, or else any cause. f is its log hazard ratio, averaged over the stages by
    their `shares`, and averages 0 over the training rows. With one stage, hazards are proportional.
    """

    name = "survival"
    task = "survival"
    predictors = (MEAN, STAGES)

    edges: np.ndarray = field(default_factory=lambda: np.empty(0))  # as in `Periods`
    follow_up: float = 1.0  # Hardly any row was observed for longer.
    origin: float = 0.0  # No row was observed before it.
    causes: tuple[Label, ...] = ()  # empty unless several compete
    named: int | None = None  # a place among them
    stage_starts: tuple[int, ...] = (0,)  # each stage's first period, counting on from cause to cause
    shares: tuple[float, ...] = (1.0,)  # each stage's share of the events, or 0 for a competing cause's

    def __post_init__(self) -> None:
        real_number("follow_up", self.follow_up, low=0)
        real_number("origin", self.origin, low=0, closed="low")
        edges, starts = self.edges, np.array(self.stage_starts)
        is_array = isinstance(edges, np.ndarray) and edges.ndim == 1 and edges.dtype == np.float64
        if not (is_array and np.all(np.diff(edges, prepend=self.origin) >= 0) and np.isfinite(edges).all()):
            raise InputError("The ends of the periods must be rising positive numbers.")
        if not isinstance(self.causes, tuple) or not all(isinstance(cause, Label) for cause in self.causes):
            raise InputError("A cause's name is malformed.")
        if self.named is not None:
            whole_number("named", self.named, least=0, most=len(self.causes) - 1)
        n_all = len(self.parameters)
        are_runs = (
            starts.dtype.kind == "i" and np.all(np.diff(starts, append=n_all) > 0) and starts.min() == 0
        )
        if not (are_runs and np.isin(np.arange(0, n_all, len(edges) + 1), starts).all()):
            raise InputError("The stages must be runs of one cause's periods.")
        if len(self.shares) != len(starts) or not math.isclose(sum(map(abs, self.shares)), 1):
            raise InputError("The stages' shares must add up to 1.")

    @property
    def parameters(self) -> tuple[str, ...]:
        ends = [f"_of_cause_{number}" for number in range(1, len(self.causes) + 1)] or [""]
        return tuple(f"hazard_{number}{end}" for end in ends for number in range(1, len(self.edges) + 2))

    @property
    def scale(self) -> Scale:
        return "log"

    def n_outputs_of(self, predictor: str) -> int:
        return len(self.stage_starts) if predictor == STAGES else 1

    @property
    def periods(self) -> Periods:
        return Periods(self.origin, self.edges)

    @property
    def stages(self) -> np.ndarray:
        """The stage of each cause and period."""
        stages = np.searchsorted(self.stage_starts, np.arange(len(self.parameters)), "right") - 1
        return stages.reshape(-1, len(self.edges) + 1)

    def chosen(self, cause: int | None = None) -> slice:
        """The cause at this place, or by default the causes of the event."""
        place = self.named if cause is None else cause
        return slice(None) if place is None else slice(place, place + 1)

    def stages_of(self, causes: slice) -> slice:
        stages = self.stages[causes]
        return slice(int(stages.min()), int(stages.max()) + 1)

    # Fitting

    def divided(self, target: SurvivalTarget, n_stages: Sequence[int]) -> Self:
        """The family with periods that suit these rows, and with at most `n_stages` stages for each cause."""
        periods, cause = choose_periods(target), target.cause_codes
        n_periods, (period, _) = len(periods.edges) + 1, periods.locate(target.y)
        starts, shares = list[int](), list[float]()
        for place, most in enumerate(n_stages):
            events = np.bincount(period, target.row_weights * (cause == place + 1), n_periods)
            stages = choose_stages(events, most)
            starts += (place * n_periods + np.flatnonzero(np.diff(stages, prepend=-1))).tolist()
            shares += (np.bincount(stages, events) * (self.named in (None, place))).tolist()
        return replace(
            self,
            edges=periods.edges,
            follow_up=round_up(np.sort(target.y)[-MIN_ROWS:][0] or target.y.max(), 2),
            origin=periods.origin,
            stage_starts=tuple(starts),
            shares=tuple(share / sum(shares) for share in shares),
        )

    def likelihood(self, target: SurvivalTarget) -> SurvivalLikelihood:
        of_event = self.stages_of(self.chosen())
        return SurvivalLikelihood(target, self.periods, self.stages, of_event, self.parameters)

    def losses(self, draws: OutOfFoldDraws, unit: float) -> np.ndarray:
        """Log losses. The unit of time adds the same to every candidate's."""
        return -self.log_likelihood(draws, draws.target.as_columns()).mean(axis=1)

    def held_out_scores(
        self, split: Split, draws: OutOfFoldDraws, fitted: Sequence[SurvivalTarget], *, is_unseen: bool
    ) -> HeldOut | None:
        return score_survival(split, self, draws, fitted)

    # Prediction

    def mean(self, f: PredictorDraws) -> np.ndarray:
        return np.exp(f.predictor_mean()[:, 0])

    def mean_draws(self, f: PredictorDraws) -> np.ndarray:
        """Draws of the average hazard ratio."""
        return np.exp(f.predictor_draws()[:, 0].clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))

    def hazards(self, f: PredictorDraws) -> HazardDraws:
        average = f.predictor_draws()
        logs = (
            f.predictor_draws(STAGES) if f.has(STAGES) else np.zeros_like(average).repeat(len(self.shares), 1)
        )
        logs[:, self.stages_of(self.chosen())] += average - np.einsum("rsd,s->rd", logs, self.shares)[:, None]
        ratios = np.exp(logs.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO, out=logs), out=logs)
        baseline = np.stack([np.atleast_2d(f.parameters[name]) for name in self.parameters], axis=1)
        baseline = np.maximum(baseline, np.finfo(float).tiny ** 0.5).reshape(
            len(baseline), *self.stages.shape, -1
        )
        return HazardDraws(self.periods, self.stages, baseline, ratios)

    def curves(
        self,
        f: PredictorDraws,
        times: np.ndarray,
        probabilities: Probabilities = (),
        cause: int | None = None,
    ) -> np.ndarray:
        """The chance of no event by each time, and then its quantiles: (rows, times, 1 + quantiles)."""
        return self._curves(self.hazards(f), times, probabilities, cause)

    def restricted_means(
        self, f: PredictorDraws, horizons: np.ndarray, probabilities: Probabilities = ()
    ) -> np.ndarray:
        """The mean time without the event up to each horizon, and its quantiles, as `curves` has them."""
        return self._restricted_means(self.hazards(f), horizons, probabilities)

    def median_times(self, f: PredictorDraws, probabilities: Probabilities = ()) -> np.ndarray:
        """The median time and its quantiles: (rows, 1 + quantiles). Past the follow-up, each is infinite."""
        return self._median_times(self.hazards(f), probabilities)

    def log_likelihood(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        """`y` is as `SurvivalTarget.as_columns` gives it."""
        return self.hazards(f).log_likelihood(y[:, 0], y[:, 1].astype(np.intp), y[:, 2])

    def expected_events(self, f: PredictorDraws, y: np.ndarray) -> np.ndarray:
        """The event's cumulative hazard over each row's time at risk. `y` is as for `log_likelihood`."""
        return self.hazards(f).expected_events(y[:, 0], y[:, 1] > 0, y[:, 2], self.chosen()).mean(axis=1)

    def warn_if_late(self, times: np.ndarray) -> None:
        if times.max(initial=0) > self.follow_up:
            warn(
                f"The fitted rows were followed until about {format_number(self.follow_up)}. "
                "Later chances assume that the last hazard goes on."
            )

    def output_columns(self, f: PredictorDraws, request: OutputRequest) -> dict[str, np.ndarray]:
        ends = [] if request.level is None else interval_ends(request.level).tolist()
        sides = [] if request.level is None else ["low", "high"]
        columns, hazards = super().output_columns(f, request), self.hazards(f)

        def add(first: str, name: str, values: np.ndarray) -> None:
            columns.update(zip([first + name, *(f"{side}_{name}" for side in sides)], values.T, strict=True))

        add("", "median", self._median_times(hazards, ends))
        for cause, name in [(None, "event"), *enumerate(f"cause_{label}" for label in self.causes)]:
            chances = 1 - self._curves(hazards, np.array(request.times), ends[::-1], cause)
            for place, time in enumerate(request.times):
                add("p_", f"{name}_by_{time:.12g}", chances[:, place])
        means = self._restricted_means(hazards, np.array(request.restricted_to), ends)
        for place, horizon in enumerate(request.restricted_to):
            add("", f"restricted_mean_{horizon:.12g}", means[:, place])
        return columns

    # Words

    def describe(self, parameters: Mapping[str, np.ndarray], n_trees: Mapping[str, int]) -> dict[str, str]:
        n_stages = int(np.ptp(self.stages, axis=1).max()) + 1
        change = f", by factors that may change over {n_stages} stages of time" if n_stages > 1 else ""
        start = f"from {format_number(self.origin, 6)} " if self.origin else ""
        facts = {
            "family": f"survival: columns multiply the hazard{change}",
            "follow-up": f"{start}to about {format_number(self.follow_up)}, in "
            + counted(len(self.edges) + 1, "period"),
        }
        return facts | ({"competing causes": ", ".join(map(str, self.causes))} if self.causes else {})

    def notes(self) -> list[str]:
        notes = []
        if self.origin:
            start = format_number(self.origin, 6)
            notes.append(
                f"No row was observed before about {start}, so the curves are of rows that get so far."
            )
        if self.named is not None:
            others = ", ".join(str(cause) for place, cause in enumerate(self.causes) if place != self.named)
            notes.append(
                f"A row that ends in another cause ({others}) can no longer have the event. To count such "
                "rows as censored instead, name every censored value with --censored, or `censored` "
                "in Python."
            )
        return notes

    def quantity(self, target_name: str) -> str:
        return "hazard, against a typical row's"

    def _curves(
        self, hazards: HazardDraws, times: np.ndarray, probabilities: Probabilities, cause: int | None
    ) -> np.ndarray:
        draws = hazards.curves(times, self.chosen(cause))
        return summarised(draws, (len(hazards.ratios), len(times)), probabilities, np.ones(len(times)))

    def _restricted_means(
        self, hazards: HazardDraws, horizons: np.ndarray, probabilities: Probabilities
    ) -> np.ndarray:
        draws = hazards.restricted_means(horizons, self.chosen())
        return summarised(draws, (len(hazards.ratios), len(horizons)), probabilities, horizons)

    def _median_times(self, hazards: HazardDraws, probabilities: Probabilities) -> np.ndarray:
        found = draw_quantiles(hazards.medians(self.chosen()), np.array([0.5, *probabilities]), (0, math.inf))
        return np.where(found > self.follow_up, np.inf, found)
