"""Rules on rows that are not independent, and rules that must stay apart."""

import numpy as np
import pytest

import hornbeam as hb


def panel(seed, effect=0.0):
    """600 people of seven rows each, with an outcome for each person."""
    rng = np.random.default_rng(seed)
    person, traits = np.arange(4200) // 7, rng.normal(size=(4, 600))
    table = {f"x{n}": trait[person] for n, trait in enumerate(traits)}
    return table | {"person": person, "y": (rng.random(600) < 0.4 + effect * (traits[0] > 0.5))[person]}


@pytest.mark.parametrize(
    "options", [{"groups": "person"}, {"groups": "person", "holdout": 0}, {"exclude": "person"}]
)
def test_a_coin_flip_for_each_person_confirms_nothing(options):
    """At a true rate of 5%, over 6 of 30 happens in 1 run of 1,700."""
    runs = [hb.why(panel(seed), "y", random_state=seed, **options) for seed in range(30)]
    assert sum(any(rule.confirmed for rule in rules) for rules in runs) <= 6


@pytest.mark.parametrize("exclude", [(), "person_id"])
def test_an_identifier_finds_the_people_in_shuffled_rows(exclude):
    """At a true rate of 5%, over 5 of 20 happens in 1 run of 3,000."""
    n_confirmed = 0
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(4200)
        table = {name.replace("person", "person_id"): column[order] for name, column in panel(seed).items()}
        table["person_id"] = np.char.add("P", table["person_id"].astype(str))
        rules = hb.why(table, "y", exclude=exclude, random_state=seed)
        assert "'person_id' are alike" in rules.notes[0]
        n_confirmed += any(rule.confirmed for rule in rules)
    assert n_confirmed <= 5


@pytest.mark.parametrize(("n_people", "n_visits"), [(100, 20), (30, 40)])
def test_a_measurement_finds_the_people_where_no_identifier_does(n_people, n_visits):
    """At a true rate of 5%, over 5 of 20 happens in 1 run of 3,000."""
    n_confirmed = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        person = rng.permutation(np.arange(n_people * n_visits) % n_people)
        table = {
            "income": rng.lognormal(10, 0.5, n_people)[person],
            "age": rng.integers(20, 80, n_people)[person],
        }
        happened = rng.random(len(person)) < rng.beta(1, 1, n_people)[person]
        n_confirmed += any(rule.confirmed for rule in hb.why(table, happened, random_state=seed))
    assert n_confirmed <= 5


def test_a_curve_or_a_price_list_makes_no_groups():
    rng = np.random.default_rng(0)
    hour, product = rng.integers(24, size=20_000), rng.integers(60, size=20_000)
    price, kind = rng.uniform(5, 100, 60)[product], rng.choice(["a", "b", "c"], 60)[product]
    rush = 0.1 + 0.3 * np.exp(-((hour - 8) ** 2) / 2) + 0.3 * np.exp(-((hour - 17) ** 2) / 3)
    for table, chance, column in [
        ({"hour": hour}, rush, "hour"),
        ({"price": price, "kind": kind}, 0.1 + 0.15 * (kind == "a") + 0.05 * (price > 60), "price"),
    ]:
        rules = hb.why(table, rng.random(20_000) < chance, random_state=0)
        assert any(rule.confirmed and column in rule.columns for rule in rules)
        assert not any("groups" in note for note in rules.notes)


def visits(seed, effect):
    """200 people of 15 visits each, whose risks differ much. The dose changes at every visit."""
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.arange(3000) // 15)
    risk, age = rng.normal(size=(2, 200))[:, person]
    table = {"person": person, "age": age, "dose": rng.normal(size=3000), "ward": rng.choice([*"abc"], 3000)}
    table["test"] = np.where(rng.random(200)[person] < 0.3, np.nan, rng.normal(size=3000))
    return table | {"y": rng.logistic(size=3000) < 1.5 * risk - 1 + effect * (table["dose"] > 1)}


def test_a_cause_that_varies_within_people_is_found():
    """The rate rises from 33% to 58%, which is over 8 standard errors in the searched rows."""
    for seed in range(10):
        rules = hb.why(visits(seed, 1.5), "y", groups="person", random_state=seed)
        assert rules[0].confirmed and rules[0].text.startswith("dose is")


def test_columns_that_vary_within_people_make_no_false_rules():
    """At a true rate of 5%, over 6 of 30 happens in 1 run of 1,700."""
    assert sum(bool(hb.why(visits(seed, 0), "y", groups="person", holdout=0)) for seed in range(30)) <= 6


def test_one_bad_machine_is_a_finding_and_not_a_group():
    rng = np.random.default_rng(0)
    machine = rng.integers(40, size=4000)
    table = {"machine_id": np.char.add("M", machine.astype(str)), "line": machine % 4}
    rules = hb.why(table, rng.random(4000) < np.where(machine == 7, 0.6, 0.05), random_state=0)
    assert [rule.text for rule in rules] == ["machine_id is M7"]


def test_intervals_are_those_of_the_people():
    table = panel(0, effect=0.5)
    rule = hb.why(table, "y", groups="person", holdout=0)[0]
    alone = hb.why({name: column[::7] for name, column in table.items()}, "y", exclude="person")[0]
    assert rule.confirmed and rule.text == alone.text
    assert rule.interval == pytest.approx(alone.interval, rel=0.01)
    assert hb.why(table, "y", groups="person", random_state=0).n_held_out == 200 * 7


@pytest.mark.parametrize("key", ["y", "x0"])
def test_a_sorted_table_is_not_taken_for_a_panel(key):
    table = {name: column[::7] for name, column in panel(1, effect=0.5).items() if name != "person"}
    order = np.argsort(table[key], kind="stable")
    assert (
        hb.why({name: column[order] for name, column in table.items()}, "y").to_dict()
        == hb.why(table, "y").to_dict()
    )


@pytest.mark.parametrize("max_rules", [2, 5])
def test_two_pure_rules_on_the_same_columns_stay_apart(max_rules):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        team, route = rng.choice([*"ABCDE"], 300), rng.choice([*"xyz"], 300)
        late = np.isin(np.char.add(team, route), ["By", "Dz"])
        rules = hb.why({"team": team, "route": route, "late": late}, "late", max_rules=max_rules)
        assert ([rule.rate for rule in rules], rules.otherwise.n_outcomes) == ([1, 1], 0)


def test_a_row_with_a_blank_group_is_a_group_by_itself():
    table = panel(0, effect=0.5)
    is_blank = table["person"] < 100
    blank = np.where(is_blank, np.nan, table["person"])
    alone = np.where(is_blank, 1000 + np.arange(4200), table["person"])
    found = [hb.why(table, "y", groups=each, exclude="person", random_state=0) for each in (blank, alone)]
    assert found[0] and found[0].to_dict() == found[1].to_dict()
