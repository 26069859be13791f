"""The fits of a causal forest: of who was treated, of the outcome, and of the outcome without each fold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from hornbeam.checks import whole_number
from hornbeam.forest.families.base import Family, Likelihood, NoiseOptions
from hornbeam.forest.families.bernoulli import Bernoulli
from hornbeam.forest.families.normal import Normal
from hornbeam.forest.families.predictors import MEAN, VARIANCE
from hornbeam.forest.families.priors import ForestDefaults
from hornbeam.forest.families.target import Target
from hornbeam.forest.families.treatment import CURVE_PARAMETERS, DOSE_VARIANCE, PROPENSITY, Treatment
from hornbeam.forest.families.treatment_likelihood import BASELINE, UNTREATED
from hornbeam.forest.fitting.defaults import Effects, Trees, by_size, columns_tried
from hornbeam.forest.fitting.groups import intercept_groups
from hornbeam.forest.fitting.method import Schedule
from hornbeam.forest.fitting.specification import CausalSpec
from hornbeam.forest.fitting.training import Training
from hornbeam.forest.gibbs.chain import Model, Phase
from hornbeam.forest.gibbs.constant_effect import ConstantEffectPrior
from hornbeam.forest.gibbs.effect_forests import LateForestPrior
from hornbeam.forest.gibbs.intercepts import InterceptsPrior
from hornbeam.forest.gibbs.linear import LinearPrior, linear_basis
from hornbeam.forest.gibbs.terms import ForestPrior, TermPrior
from hornbeam.forest.posterior.posterior import Posterior
from hornbeam.forest.posterior.terms import LINEAR
from hornbeam.forest.samplers.base import LEAF_TABLE_BYTES
from hornbeam.forest.samplers.grow_from_root.sampler import GrowFromRoot
from hornbeam.forest.samplers.metropolis.sampler import Metropolis
from hornbeam.parallel.tasks import map_tasks
from hornbeam.progress import progress

_CONSTANT = "constant"  # the name of the constant effect's term
_SHARED_ROWS = 500
_NOISE_BURST = 5  # iterations of Metropolis moves, which do about as much as a sweep


def sample_propensity(training: Training, family: Treatment, rng: np.random.Generator) -> Posterior:
    """Fit the treatment of these rows, which have two arms or a dose.

    The result has the family with that fit's fields, and the terms under the names that an effect gives them.
    """
    treatment = training.target.treatment
    if training.groups is not None:
        _, first, group_of = np.unique(training.groups, return_index=True, return_inverse=True)
        # Where whole groups were treated, each counts once, with the columns of all its rows.
        if np.array_equal(treatment[first][group_of], treatment):
            own = training.target.row_weights
            shares = own / np.bincount(group_of, own)[group_of]
            training = replace(training, target=replace(training.target, weight=shares))
    weight = training.target.weight
    if family.is_dose:
        noise = NoiseOptions(Effects.noise.n_trees, weights_by_precision=False)
        found = sample_nuisance(
            training, Normal(), *Normal().model_parts(Target(treatment, weight), noise), rng=rng
        )
        sigma = math.exp(np.log(found.parameters["sigma"]).mean())
        family = replace(family, dose_noise=sigma)
    else:
        classes = Bernoulli(np.array([False, True]))
        likelihood = classes.likelihood(Target((treatment > 0).astype(np.int32), weight))
        found = sample_nuisance(training, classes, likelihood, {}, rng=rng)
    names = {MEAN: PROPENSITY, LINEAR: _linear_of(PROPENSITY), VARIANCE: DOSE_VARIANCE}
    terms = {
        names[name]: replace(term, predictor=names[term.predictor]) for name, term in found.terms.items()
    }
    family = replace(family, propensity_offset=float(found.offset[0]))
    # A posterior takes its number of draws from the term MEAN, which is otherwise a placeholder here.
    return replace(found, family=family, terms={MEAN: found.forest, **terms})


def sample_nuisance(
    training: Training,
    family: Family,
    likelihood: Likelihood,
    other_forests: dict[str, ForestDefaults],
    *,
    rng: np.random.Generator,
) -> Posterior:
    """A quick fit of something that an effect needs, and that is not itself of interest."""
    terms: dict[str, TermPrior] = {
        LINEAR: LinearPrior(linear_basis(training.binner, training.features)),
        MEAN: sparse_forest(Effects.propensity, training, MEAN),
    }
    terms |= {name: sparse_forest(defaults, training, name) for name, defaults in other_forests.items()}
    model = Model(training.features, likelihood, terms)
    schedule = Schedule([Phase(GrowFromRoot(), Effects.propensity_burn, Effects.propensity_draws)])
    return schedule.sample(training, family, model, rng, 1, "Preparing").posterior


@dataclass(frozen=True)
class OutcomeSampler:
    """Samples one contrast, from rows of its two arms with the treated first, or from rows with doses."""

    propensity: Posterior  # as `sample_propensity` gives it
    n_trees: int
    schedule: Schedule
    # Where the arms' outcomes have little in common, a baseline that grew first would have to be undone.
    arms_go_first: bool = False

    @classmethod
    def of(cls, propensity: Posterior, training: Training, spec: CausalSpec) -> "OutcomeSampler":
        n_trees = whole_number("n_trees", spec.n_trees, least=1, auto=Effects.arm.n_trees)
        return cls(propensity, n_trees, _outcome_schedule(training, spec))

    @property
    def family(self) -> Treatment:
        return cast(Treatment, self.propensity.family)

    def for_folds(self, training: Training) -> "OutcomeSampler":
        """The sampler of a fold, which needs only the posterior's mean."""
        n_sweeps = by_size(Effects.fold_sweeps, training.n_rows)
        sweeps = self.schedule.phases[0]._replace(n_burn=n_sweeps, n_draws=n_sweeps)
        return replace(self, schedule=Schedule([sweeps]))

    def sample(
        self, training: Training, rng: np.random.Generator, n_jobs: int | None = 1, doing: str | None = None
    ) -> Posterior:
        outcome = self.schedule.sample(training, self.family, self._model(training), rng, n_jobs, doing)
        return self._effect_posterior(outcome.posterior)

    def _model(self, training: Training) -> Model:
        family, features, target = self.family, training.features, training.target
        logits = self.propensity.predict(family.logits, training.binned)
        groups, basis = intercept_groups(training), linear_basis(training.binner, features)
        intercepts = None if groups is None else InterceptsPrior(groups, predictor=BASELINE)
        if family.is_dose:
            expected, unit = self.propensity.predict(family.propensities, training.binned), family.dose_noise
            likelihood = family.likelihood(replace(target, treatment=target.treatment - expected))
            treatment, expected_doses, subsets = target.treatment / unit, expected / unit, {MEAN: features}
        else:
            likelihood, treatment, expected_doses = family.likelihood(target), target.treatment > 0, None
            n_treated = int(treatment.sum())
            subsets = {
                MEAN: features.part(0, n_treated),
                UNTREATED: features.part(n_treated, training.n_rows),
            }
        terms: dict[str, TermPrior] = {
            _CONSTANT: ConstantEffectPrior(
                treatment, logits, intercepts, likelihood.baseline_offset, expected_doses
            ),
            _linear_of(BASELINE): LinearPrior(basis, BASELINE, degrees=Effects.linear_degrees),
            BASELINE: LateForestPrior(
                sparse_forest(Effects.baseline, training, BASELINE),
                Effects.arms_head_start if self.arms_go_first else 0,
            ),
        }
        for part in subsets:
            terms[_linear_of(part)] = LinearPrior(
                basis, part, interweaves=True, degrees=Effects.linear_degrees
            )
            forest = sparse_forest(Effects.arm._replace(n_trees=self.n_trees), training, part)
            terms[part] = replace(forest, interweaves=True)
        if VARIANCE in likelihood.predictors:
            timing = (
                (Effects.noise_start, _NOISE_BURST)
                if len(self.schedule.phases) > 1
                else (Effects.fold_noise_start, 1)
            )
            terms[VARIANCE] = LateForestPrior(sparse_forest(Effects.noise, training, VARIANCE), *timing)
        return Model(features, likelihood, terms, subsets)

    def _effect_posterior(self, outcome: Posterior) -> Posterior:
        """Put both arms' parts into f, and the untreated rows' part into the baseline too."""
        terms = dict[str, Any](outcome.terms)
        forests = UNTREATED, MEAN, BASELINE
        for own, effect, baseline in map(_linear_of, forests), forests:
            if (untreated := terms.pop(own, None)) is not None:
                terms[effect], terms[baseline] = (
                    terms[effect].plus(untreated),
                    terms[baseline].plus(untreated, -1),
                )
        terms |= {name: term for name, term in self.propensity.terms.items() if name != MEAN}
        curves = {name: outcome.traces[f"{_CONSTANT}_{name}"] for name in CURVE_PARAMETERS}
        return replace(outcome, terms=terms, parameters={**outcome.parameters, **curves}, traces={})


def cross_fit(
    sampler: OutcomeSampler,
    training: Training,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> np.ndarray:
    """Each row's `outcomes_and_effects` under the fold that holds it out. A fold is its fitted and held rows.

    The fits are shifted to agree on average. Their constants cancel in an estimate, but not in its error.
    """
    found, levels = np.zeros((training.n_rows, 2)), []
    tasks = zip(folds, rng.spawn(len(folds)), strict=True)
    with progress("Cross-fitting", len(folds)) as advance:
        parts = map_tasks(_predict_fold, tasks, shared=(sampler.for_folds(training), training), n_jobs=n_jobs)
        for (_, held), (part, level) in zip(folds, parts, strict=True):
            found[held] = part - level
            levels.append(level)
            advance(1)
    return found + np.mean(levels, axis=0)


def _predict_fold(
    sampler: OutcomeSampler, training: Training, task: tuple[Any, np.random.Generator]
) -> tuple[np.ndarray, np.ndarray]:
    """The fold's predictions of its held rows, and their mean at some rows that all the folds share."""
    (fitted, held), rng = task
    posterior = sampler.sample(training.take(fitted), rng)
    shared = np.arange(0, training.n_rows, training.n_rows // _SHARED_ROWS + 1)
    found = posterior.predict(
        sampler.family.outcomes_and_effects, training.binned.take(np.append(held, shared))
    )
    return found[: len(held)], found[len(held) :].mean(axis=0)


def _outcome_schedule(training: Training, spec: CausalSpec) -> Schedule:
    # The baseline and each arm have a leaf table. Where the codes are held only once, memory may be short.
    table_bytes = LEAF_TABLE_BYTES if training.features.by_row.size else LEAF_TABLE_BYTES // 12
    moves = Phase(
        Metropolis(Effects.moves, table_bytes),
        whole_number("n_burn", spec.n_burn, least=0, auto=by_size(Effects.n_burn, training.n_rows)),
        whole_number("n_draws", spec.n_draws, least=1, auto=Effects.n_draws),
        whole_number("thin", spec.thin, least=1, auto=Effects.thin),
    )
    n_chains = whole_number("n_chains", spec.n_chains, least=1, auto=Effects.n_chains)
    return Schedule(
        [Phase(GrowFromRoot(1, table_bytes), by_size(Effects.n_sweeps, training.n_rows)), moves],
        n_chains,
        is_parallel=True,
    )


def _linear_of(predictor: str) -> str:
    """The name of a predictor's linear term."""
    return LINEAR if predictor == MEAN else f"{predictor}_{LINEAR}"


def sparse_forest(defaults: ForestDefaults, training: Training, predictor: str) -> ForestPrior:
    n_columns = training.n_columns
    n_tried = max(Effects.min_columns_tried, round(columns_tried(n_columns)))
    return ForestPrior.of(
        defaults,
        n_columns,
        predictor,
        n_columns_tried=min(n_columns, n_tried),
        is_sparse=True,
        sparse_power=Trees.mild_sparsity,
    )
