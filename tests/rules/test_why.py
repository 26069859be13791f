import datetime as dt
import json
import math
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb
from tests.shared_data import SHARED, needs_shared


def customers(seed=0, n_rows=3000):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "spend": rng.lognormal(3, 1, n_rows),
            "plan": rng.choice(["basic", "plus", "pro", "team"], n_rows),
            "region": rng.choice(list("NESW"), n_rows),
        }
    )
    inside = ((table["age"] < 40) & (table["plan"] == "basic")).to_numpy()
    left = rng.random(n_rows) < np.where(inside, 0.75, 0.15)
    return table.with_columns(churn=np.where(left, "Yes", "No")), inside


@pytest.fixture(scope="module")
def table():
    return customers()[0]


@pytest.fixture(scope="module")
def rules(table):
    return hb.why(table, "churn", equals="Yes", random_state=0)


def only_rule(data, outcome, **options):
    (rule,) = hb.why(data, outcome, **{"holdout": 0} | options)
    return rule


def test_a_planted_rule_is_found_and_reads_as_a_sentence(table, rules):
    assert [rule.text for rule in rules] == ["plan is basic and age is below 40"]
    assert rules[0].columns == ("plan", "age")
    assert np.array_equal(rules[0].mask(table), customers()[1])
    assert 1 < rules[0].interval[0] < rules[0].risk_ratio < rules[0].interval[1]
    assert str(rules[0]).startswith("Where plan is basic and age is below 40, churn is Yes in ")
    assert "associations" in str(rules) and "otherwise" in str(rules)


def test_every_figure_is_what_counting_gives():
    rng = np.random.default_rng(1)
    data = {name: rng.random(1500) for name in "abc"}
    outcome = rng.random(1500) < 0.05 + 0.6 * (data["a"] > 0.8) + 0.3 * (data["b"] < 0.3)
    rules = hb.why(data, outcome)
    assert len(rules) >= 2 and rules.optimistic and "lean high" in str(rules)
    left, assigned = np.ones(1500, bool), rules.assign(data)
    for index, rule in enumerate(rules):
        own = left & rule.mask(data)
        left &= ~own
        assert np.array_equal(own, assigned == index)
        assert (rule.n_rows, rule.n_outcomes) == (own.sum(), outcome[own].sum())
        assert rule.share == pytest.approx(outcome[own].sum() / outcome.sum())
        assert (rule.rate, rule.rate_outside) == pytest.approx((outcome[own].mean(), outcome[left].mean()))
        assert rule.risk_ratio == pytest.approx(rule.rate / rule.rate_outside)
    assert np.array_equal(left, assigned == -1)
    assert (rules.otherwise.n_rows, rules.otherwise.rate) == (left.sum(), outcome[left].mean())


def test_held_out_rows_measure_the_rules_and_do_not_choose_them(table, rules):
    assert (rules.n_held_out, rules.optimistic) == (1000, False)
    held_out = np.zeros(3000, bool)
    held_out[np.random.default_rng(0).choice(3000, 1000, replace=False, shuffle=False)] = True
    outcome = (table["churn"] == "Yes").to_numpy()
    assert rules[0].rate == pytest.approx(outcome[held_out & rules[0].mask(table)].mean())

    flipped = hb.why(table.drop("churn"), outcome ^ held_out, random_state=0)
    assert flipped[0].text == rules[0].text
    assert not flipped[0].confirmed and "Rule 1 is not confirmed" in str(flipped)


def test_noise_gives_no_finding(table):
    """At the 0.5% of runs seen in larger trials, more than 3 in 60 has a chance of 0.0003."""
    features = table.drop("churn").head(600)
    runs = [hb.why(features, np.random.default_rng(seed).random(600) < 0.3) for seed in range(60)]
    assert sum(map(bool, runs)) <= 3
    empty = next(run for run in runs if not run)
    assert "Nothing stands out" in str(empty) and "Nothing stands out" in empty._repr_html_()
    assert empty.assign(features).tolist() == [-1] * 600
    assert empty.to_frame()["text"].to_list() == ["otherwise"]


def test_intervals_allow_for_the_search_where_no_rows_are_held_out():
    """Without that, over a third of these lie above the truth. At 2.5%, five of 60 would be a 2% chance."""
    rng = np.random.default_rng(0)

    def draw(n_rows):
        X = rng.random((n_rows, 8))
        return X, 1 / (1 + np.exp(2.8 - 1.6 * X[:, 0] - 1.2 * X[:, 1]))

    (population, chance), too_high = draw(50_000), []
    while len(too_high) < 60:
        X, own = draw(700)
        for rule in hb.why(X, rng.random(700) < own)[:1]:
            mask = rule.mask(population)
            too_high.append(rule.interval[0] > chance[mask].mean() / chance[~mask].mean())
    assert sum(too_high) < 5


def test_held_out_intervals_cover():
    """With true coverage of 95%, fewer than 50 of 60 has a chance of 0.0002."""
    covered = 0
    for seed in range(60):
        table, inside = customers(seed, 1500)
        rule = hb.why(table, "churn", equals="Yes", holdout=0.5, random_state=seed)[0]
        chance, mask = np.where(inside, 0.75, 0.15), rule.mask(table)
        covered += rule.interval[0] <= chance[mask].mean() / chance[~mask].mean() <= rule.interval[1]
    assert covered >= 50


def test_a_broad_rule_gets_a_narrower_one_before_it():
    rng = np.random.default_rng(0)
    data = {"x": rng.integers(100, size=6000), "on": rng.random(6000) < 0.5}
    chance = np.where(data["on"], np.where(data["x"] >= 80, 0.8, 0.5), 0.02)
    outcome = rng.random(6000) < chance
    texts = [rule.text for rule in hb.why(data, outcome, holdout=0)]
    assert texts == ["on is True and x is at least 80", "on is True"]
    assert only_rule(data, outcome, max_conditions=1).text == "on is True"
    assert only_rule(data, outcome, max_rules=1).text == "on is True"


X = np.random.default_rng(0).permutation(1000) + 0.5
DAYS = np.datetime64("2020-01-01") + X.astype(int)
LEVELS = np.array(list("abcdefgh"), object)[X.astype(int) % 8]


@pytest.mark.parametrize(
    ("values", "outcome", "text"),
    [
        (X, X > 637, "at least 637"),
        (X, (X > 300) & (X < 450), "from 300 to 450"),
        (X, (X < 100) | (X > 950), "either at most 100 or at least 950"),
        (X.astype(np.float32) / 1000, X < 100, "at most 0.1"),
        (np.where(X < 200, np.nan, X), X < 200, "blank"),
        (np.where(X < 200, np.nan, X % 2), X > 200, "not blank"),
        (np.where(X > 900, np.inf, X), X > 900, "above 899.5"),
        ((X > 500).astype(int), X > 500, "1"),
        (DAYS, np.datetime64("2021-06-01") <= DAYS, "no earlier than 2021-06-01"),
        (LEVELS, np.isin(LEVELS, ["b", "e", "h"]), "b, e or h"),
        (LEVELS, ~np.isin(LEVELS, ["b", "e"]), "neither b nor e"),
        (np.where(LEVELS == "a", None, LEVELS), np.isin(LEVELS, ["a", "c"]), "c or blank"),
        ([f"shop {n}" for n in X.astype(int) % 150], X.astype(int) % 150 == 99, "shop 99"),
    ],
)
def test_each_kind_of_condition_is_recovered_exactly(values, outcome, text):
    data = {"x": values, "noise": np.random.default_rng(1).random(1000), "same": np.ones(1000)}
    rule = only_rule(data, outcome)
    assert rule.text == f"x is {text}"
    assert np.array_equal(rule.mask(data), outcome)
    assert rule.risk_ratio == math.inf and "at least" in str(rule)
    assert json.loads(json.dumps(rule.to_dict(), allow_nan=False))["infinite"]


def test_a_choice_is_set_off_from_the_next_condition():
    assert only_rule({"a": LEVELS, "x": X}, np.isin(LEVELS, ["b", "e"]) & (X > 200)).text == (
        "a is b or e, and x is at least 200"
    )


def test_a_rule_below_the_overall_rate_is_pointed_out():
    rng = np.random.default_rng(0)
    group = rng.choice(list("abc"), 3000)
    happened = rng.random(3000) < np.select([group == "a", group == "b"], [0.9, 0.2], 0.01)
    rules = hb.why({"group": group}, happened, holdout=0)
    assert [note[:23] for note in rules.notes if "lower rate" in note] == ["Rule 2 has a lower rate"]


def test_an_interaction_without_main_effects_is_found():
    rng = np.random.default_rng(0)
    data = {name: rng.random(2000) < 0.5 for name in "abcdef"}
    rules = hb.why(data, rng.random(2000) < np.where(data["b"] ^ data["e"], 0.7, 0.1), holdout=0)
    assert set(rules[0].columns) == {"b", "e"}
    assert np.array_equal(rules.assign(data) >= 0, data["b"] ^ data["e"])


def test_rules_apply_to_new_rows_that_have_only_their_columns(rules):
    new = {"plan": ["basic", "basic", "gold", None, "basic"], "age": [20, 40, 20, 20, None]}
    for rows in (new, pl.DataFrame(new), pd.DataFrame(new)):
        assert rules.assign(rows).tolist() == [0, -1, -1, -1, -1]
    with pytest.raises(hb.HornbeamError, match="no column 'age'"):
        rules[0].mask({"plan": ["basic"]})


def test_an_unseen_level_is_not_a_blank():
    rule = only_rule({"x": np.where(LEVELS == "a", None, LEVELS)}, LEVELS == "a")
    assert rule.mask({"x": [None, "new", "b"]}).tolist() == [True, False, False]


def test_the_table_type_threads_and_seed_type_change_nothing(table, rules):
    for data in (pd.DataFrame(table.to_dict(as_series=False)), table.lazy()):
        again = hb.why(data, "churn", equals="Yes", n_jobs=2, random_state=np.random.default_rng(0))
        assert str(again) == str(rules)


def test_an_array_can_be_the_table_and_another_the_outcome():
    matrix = np.random.default_rng(0).integers(10, size=(500, 3))
    errors = np.where(matrix[:, 1] >= 7, 9.0, 1.0)
    rule = only_rule(matrix, errors, above=5)
    assert str(rule).startswith("Where x1 is at least 7, the outcome is above 5 in 100%")
    assert np.array_equal(rule.mask(matrix), errors > 5)
    assert only_rule(matrix, errors, above=5, categorical_features=["x1"]).text == "x1 is 7, 8 or 9"


@pytest.mark.parametrize(
    ("values", "question", "text", "count"),
    [
        ([0, 1, 1, None], {}, "y is 1", 2),
        ([True, False, False, None], {}, "y is True", 1),
        ([True, False, False, None], {"equals": "false"}, "y is False", 2),
        ([1, 2, 3, None], {"equals": "2"}, "y is 2", 1),
        (["a", "b", "c", None], {"equals": ["a", "c"]}, "y is a or c", 2),
        ([1.0, 2.0, 3.0, math.nan], {"above": 1, "below": "3"}, "y is above 1 but below 3", 1),
        ([1, 2, 3, None], {"at_least": 2}, "y is at least 2", 2),
        ([1, 2, 3, None], {"at_least": 2, "at_most": 2}, "y is 2", 1),
        ([1, 2, 3, None], {"above": 1, "at_most": 2}, "y is above 1 but at most 2", 1),
        (["1.5", "2", "30", ""], {"below": 3}, "y is below 3", 2),
        (
            [*(dt.date(2020, m, 1) for m in (1, 2, 3)), None],
            {"above": "2020-02-01"},
            "y is after 2020-02-01",
            1,
        ),
    ],
)
def test_outcomes(values, question, text, count):
    rules = hb.why({"x": [1, 2, 3, 4], "y": values}, "y", **question)
    assert (rules.outcome, rules.n_outcomes, rules.n_rows) == (text, count, 3)
    assert "blank in 1 row" in rules.notes[0]


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        ("chrun", {"equals": "Yes"}, "Did you mean 'churn'"),
        ("churn", {"equals": "Yess"}, "Did you mean 'Yes'"),
        ("churn", {}, "Choose from 'No', 'Yes'"),
        ("churn", {"equals": ["Yes", "No"]}, "in every row"),
        ("churn", {"equals": []}, "is empty"),
        ("churn", {"above": 3}, "not a number"),
        ("age", {}, "say which values"),
        ("age", {"above": 500}, "age is above 500 in no row"),
        ("age", {"above": "old"}, "'old' is not one"),
        ("age", {"above": 50, "below": 40}, "nothing is both"),
        ("age", {"at_least": 50, "below": 50}, "nothing is both at least 50 and below 50"),
        ("age", {"above": 50, "at_least": 40}, "not both"),
        ("age", {"equals": 30, "below": 40}, "not both"),
        ([0, 1], {}, "each of the 3,000 rows"),
        ("age", {"above": 50, "exclude": ["spent"]}, "Did you mean 'spend'"),
        ("age", {"above": 50, "max_rules": 0}, "max_rules must"),
        ("age", {"above": 50, "holdout": 1}, "holdout must"),
        ("age", {"above": 50, "level": 95}, "level must"),
        ("age", {"above": 50, "random_state": "x"}, "random_state must"),
    ],
)
def test_refusals(table, outcome, options, message):
    with pytest.raises(hb.HornbeamError, match=re.escape(message)):
        hb.why(table, outcome, **options)


def test_a_giveaway_is_pointed_out_and_can_be_excluded(table, rules):
    left = pl.col("churn") == "Yes"
    leaky = table.with_columns(refund=pl.when(left).then("spend"), closed=left & (pl.col("region") != "N"))
    found = hb.why(leaky, "churn", equals="Yes", random_state=0)
    assert (found.giveaways, rules.giveaways) == (("refund", "closed"), ())
    assert "'refund' may give the outcome away" in str(found)
    without = hb.why(leaky, "churn", equals="Yes", exclude=found.giveaways, random_state=0)
    assert str(without) == str(rules)


def test_exports_agree(table, rules):
    frame, stored = rules.to_frame(), json.loads(json.dumps(rules.to_dict(), allow_nan=False))
    assert frame["rule"].to_list() == [0, -1]
    assert frame["n_rows"].sum() == stored["n_rows"] == len(table)
    assert frame["risk_ratio"].to_list() == [stored["rules"][0]["risk_ratio"], None]
    assert rules.to_frame(backend="pandas")["text"].tolist() == [rules[0].text, "otherwise"]
    plan, age = stored["rules"][0]["conditions"]
    assert (plan["kind"], plan["levels"], age["bounds"]) == (
        "in",
        ["basic"],
        [{"operator": "<", "value": 40}],
    )


def test_names_stay_text(table):
    rules = hb.why(table.rename({"plan": "<script>\x1b"}), "churn", equals="Yes", random_state=0)
    assert "<script>\\x1b is basic" in str(rules)
    assert "<script>" not in rules._repr_html_() and "&lt;script&gt;" in rules._repr_html_()


def test_a_rule_that_meets_no_held_out_row_says_so():
    rules = hb.why({"x": X}, X < 8, holdout=0.002, random_state=0)
    assert math.isnan(rules[0].risk_ratio) and "too few held-out rows" in str(rules)
    assert json.loads(json.dumps(rules.to_dict(), allow_nan=False))["rules"][0]["rate"] is None


@needs_shared
def test_the_first_rule_on_the_titanic():
    rules = hb.why(pl.read_csv(SHARED / "tables" / "titanic.csv.gz"), "Survived")
    assert (rules[0].text, rules[0].n_rows) == ("Sex is female and Pclass is at most 2", 170)


def test_a_float32_is_the_number_that_it_prints_as():
    x = np.repeat(np.array([0.1, 0.2, 0.3, 0.4], np.float32), 50)
    table = {"x": x, "is_low": np.arange(200) < 100}
    assert hb.why(table, "x", above=0.1).n_outcomes == 150
    assert hb.why(table, "x", at_most=0.1).n_outcomes == 50
    assert hb.why(table, "is_low")[0].text == "x is at most 0.25"


def test_groups_of_text_are_held_out_by_their_names():
    table, rng = customers()[0], np.random.default_rng(0)
    groups = rng.integers(100, size=table.height)
    names = [f"site {group:03}" for group in groups]
    shuffled = pd.Categorical(names, rng.permutation(sorted(set(names))))
    found = [
        hb.why(table, "age", above=50, groups=each, random_state=0).to_dict()
        for each in (groups, pl.Series(names), pd.Series(shuffled))
    ]
    assert found[0] == found[1] == found[2]


def test_the_first_sentence_names_a_giveaway():
    rng = np.random.default_rng(0)
    y = rng.random(500) < 0.3
    first = str(hb.why({"refund": y, "a": rng.normal(size=500)}, y)).split(". ")[0]
    assert "'refund' nearly settles" in first
