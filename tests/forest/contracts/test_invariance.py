"""Nothing changes with how a table is written down, in any estimator, family or pair of options."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.forest.families.base import Family
from hornbeam.forest.families.registry import families_of
from hornbeam.forest.fitting import counts
from tests.forest.contracts.answers import Fits, answers_of, differences, fits_of
from tests.forest.contracts.problems import FAMILY_CASES, N_ROWS, PAIR_CASES, Case, problem_of


def in_another_order(problem):
    """Sorted by a column, as tables often are."""
    return problem.take(np.argsort(problem.X["x"].to_numpy()))


def with_columns_in_other_units(problem):
    def converted(X):
        X = X.assign(x=1.8 * X["x"] + 1e6, other=X["other"] * 1e-9)
        return X.assign(day=X["day"] + pd.DateOffset(years=28)) if "day" in X else X  # The weekdays recur.

    factors = {"exposure": 365.25, "sample_weight": 1e-3, "order": 12.0}
    roles, new_roles = (
        {name: values * factors[name] if name in factors else values for name, values in each.items()}
        for each in (problem.roles, problem.new_roles)
    )
    return replace(
        problem, X=converted(problem.X), new_X=converted(problem.new_X), roles=roles, new_roles=new_roles
    )


def with_the_target_in_other_units(problem):
    if problem.y.dtype.kind != "f":  # Classes and counts have none.
        return problem
    roles = {name: each * 3.7e-7 if name == "entry" else each for name, each in problem.roles.items()}
    return replace(problem, y=problem.y * 3.7e-7, roles=roles, unit=problem.unit * 3.7e-7)


def with_other_names(problem):
    """Levels, groups, causes and classes get names that sort another way."""
    names = {"a": "z", "b": "m", "c": "d", "low": "0 low", "medium": "9 medium", "high": "5 high"}

    def renamed(roles):
        roles = roles | ({"event": roles["event"].replace(names)} if "event" in roles else {})
        return roles | ({"groups": roles["groups"].str[::-1]} if "groups" in roles else {})

    X, new_X = (each.assign(kind=each["kind"].map(names)) for each in (problem.X, problem.new_X))
    settings, y = dict(problem.settings), problem.y
    if "positive" in settings:
        settings["positive"] = names[settings["positive"]]
    if "class_weight" in settings:
        settings["class_weight"] = {names[label]: each for label, each in settings["class_weight"].items()}
    if problem.classes:
        y = y.cat.rename_categories(names) if y.dtype == "category" else y.map(names)
    roles, classes = renamed(problem.roles), [names[label] for label in problem.classes]
    new_roles = renamed(problem.new_roles)
    return replace(
        problem, settings=settings, X=X, y=y, roles=roles, new_X=new_X, new_roles=new_roles, classes=classes
    )


REWRITINGS = [in_another_order, with_columns_in_other_units, with_the_target_in_other_units, with_other_names]


def counts_of(problem):
    """High targets count for more, so that the counts matter."""
    ranks = pd.factorize(problem.y, sort=True)[0]
    return np.resize([1, 0, 2, 1], N_ROWS) * np.where(ranks > ranks.mean(), 4, 1)


def as_copies(problem):
    return problem.take(
        np.random.default_rng(0).permutation(np.repeat(np.arange(N_ROWS), counts_of(problem)))
    )


def as_counts(problem):
    roles = problem.roles | {"sample_weight": pd.Series(counts_of(problem))}
    return replace(problem, settings=problem.settings | {"weights": "counts"}, roles=roles)


def changes_by_rewriting(case, *rewritings):
    problem = fits_of(case).problem
    for rewritten in rewritings:
        problem = rewritten(problem)
    return differences(fits_of(case), Fits(problem))


def changes_by_counting(case):
    problem = problem_of(case._replace(options=tuple(set(case.options) - {"sample_weight"})))
    return differences(Fits(as_copies(problem)), Fits(as_counts(problem)))


def changes_by_saving(case, path):
    fits = fits_of(case)
    fits.model().save(path)
    copies = [hb.load(path), pickle.loads(pickle.dumps(fits.model()))]
    found = [answers_of(copy, fits.problem) for copy in copies]
    return [
        name for name, answer in fits(0).items() for each in found if not np.array_equal(each[name], answer)
    ]


@pytest.mark.parametrize("rewritten", REWRITINGS)
@pytest.mark.parametrize("case", FAMILY_CASES, ids=str)
def test_a_table_that_is_written_another_way_gets_the_same_answers(case, rewritten):
    assert changes_by_rewriting(case, rewritten) == []


@pytest.mark.parametrize("case", PAIR_CASES, ids=str)
def test_no_pair_of_options_changes_that(case):
    assert changes_by_rewriting(case, *REWRITINGS) == []


@pytest.mark.parametrize(
    "case", [*FAMILY_CASES, *(case for case in PAIR_CASES if "sample_weight" in case.options)], ids=str
)
def test_counts_are_copies(case, monkeypatch):
    """The limit is lowered so that the rows become pieces, as a census's do. Below it they are the copies."""
    monkeypatch.setattr(counts, "MAX_COPIES", 0)
    monkeypatch.setattr(counts, "N_PIECES", N_ROWS)
    assert changes_by_counting(case) == []


@pytest.mark.parametrize("case", FAMILY_CASES + PAIR_CASES, ids=str)
def test_a_saved_model_gives_the_same_answers_to_the_last_bit(case, tmp_path):
    assert changes_by_saving(case, tmp_path / "model.hbm") == []


def test_every_family_has_a_case():
    ours = {name for name, kind in families_of(Family).items() if kind.__module__.startswith("hornbeam")}
    assert ours <= {fits_of(case).model().family_ for case in FAMILY_CASES}


def faulty(fault, estimator=hb.XBARTRegressor, family="normal"):
    """A case whose estimator passes the arguments of `fit` through `fault`."""

    class Faulty(estimator):
        def fit(self, X, y, sample_weight=None):
            return super().fit(*fault(X, y, sample_weight))

    return Case(Faulty, family)


@pytest.mark.parametrize(
    ("rewritten", "fault"),
    [
        (in_another_order, lambda X, y, _: (X[: N_ROWS * 3 // 4], y[: N_ROWS * 3 // 4])),
        (with_columns_in_other_units, lambda X, y, _: (X.assign(x=X["x"].clip(-5, 5)), y)),
        (with_the_target_in_other_units, lambda X, y, _: (X, y + 3e-7)),
        (
            with_other_names,
            lambda X, y, _: (X[X["kind"] != X["kind"].min()], y[X["kind"] != X["kind"].min()]),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
def test_each_rewriting_finds_a_fault_of_its_kind(rewritten, fault):
    assert changes_by_rewriting(faulty(fault), rewritten)


def test_counting_finds_counts_that_are_ignored():
    def ignoring(X, y, weight):
        return X, y, None if weight is None else weight > 0

    assert changes_by_counting(faulty(ignoring, hb.XBARTClassifier, "bernoulli"))


def test_saving_finds_a_part_that_the_file_lacks(tmp_path, monkeypatch):
    case, saved = Case(hb.XBARTRegressor, "normal", ("groups",)), hb.XBARTRegressor._saved

    def incomplete(model):
        whole = saved(model)
        return whole._replace(posterior=replace(whole.posterior, family_for_new_groups=None))

    monkeypatch.setattr(hb.XBARTRegressor, "_saved", incomplete)
    assert changes_by_saving(case, tmp_path / "model.hbm") == ["intervals of new groups"]
