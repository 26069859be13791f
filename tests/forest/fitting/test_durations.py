import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.forest.fitting.durations import read_events, read_survival_target
from hornbeam.table.row_values import given_values


def column(cells, name="status"):
    return given_values(pd.Series(cells, name=name), "event", len(cells))


@pytest.mark.parametrize(
    ("cells", "options", "happened", "causes"),
    [
        ([1, 2, 2], {"marked": "2"}, [0, 1, 1], (2,)),
        ([0, -1, -1], {}, [0, 1, 1], (-1,)),
        (["dead", "Dead", "alive", "dead", " ALIVE"], {}, [1, 1, 0, 1, 0], ("dead",)),
        (["dead", "Dead", "Dead", "well"], {"marked": "dead"}, [1, 1, 1, 0], ("Dead",)),
        (["churned", "active"], {}, [1, 0], ("churned",)),
        (["gone", "here"], {"censored": "Here"}, [1, 0], ("gone",)),
        ([0, 1, 2], {}, [0, 1, 1], (1, 2)),
        ([0, 1, 2], {"marked": "2"}, [0, 0, 1], (1, 2)),
        ([1, 2, 3], {"censored": "2"}, [1, 0, 1], (1, 3)),
        (["Lost to follow-up", "alive", "relapse"], {}, [0, 0, 1], ("relapse",)),
        (["home", "died"], {"marked": "home"}, [1, 0], ("died", "home")),
        (["a", "b", "c"], {"marked": "a", "censored": ["b", "c"]}, [1, 0, 0], ("a",)),
        (["a", "b"], {"censored": []}, [1, 1], ("a", "b")),
    ],
)
def test_a_status_gives_its_events_and_causes(cells, options, happened, causes):
    events = read_events(column(cells), **options)
    assert events.happened.tolist() == happened and events.causes == causes


@pytest.mark.parametrize(
    ("cells", "name", "options", "cause"),
    [
        ([True, False], "censored", {}, "censored=VALUE"),
        ([1, 0], "CNSR", {}, "which is the event"),
        ([True, False], "still_active", {}, "which is the event"),
        (["Y", "N"], "isActive", {}, "which is the event"),
        (["dead", "alive", "unknown"], "status", {}, "which of them mean censored"),
        (["dead", "alive", "Withdrew"], "status", {"marked": "dead"}, "which of them mean censored"),
        ([0, 1, -9], "status", {}, "which of them mean censored"),
        ([1, 0], "cens", {}, "which is the event"),
        (["yes", "no"], "Survived", {"is_named": True}, "'Survived=VALUE'"),
        ([True, False], "censor", {"is_named": True, "in_command": True}, "--censored VALUE"),
        (["a", "b"], "status", {}, "which is the event"),
        ([1, 2], "status", {"is_named": True}, "'status=VALUE'"),
        (["1", "2"], "status", {}, "which is the event"),
        ([1, 2, 3], "status", {}, "which of them mean censored"),
        (["a", "b", "c"], "status", {"marked": "a"}, "which of them mean censored"),
        (["yes", "no", "unknown"], "status", {}, "which of them mean censored"),
        ([0, 1], "status", {"marked": "1", "censored": 1}, "both the event and censored"),
        (["alive", "dead"], "status", {"censored": "alvie"}, "'alive'"),
        (list(range(40)), "status", {}, "at most 20 causes"),
    ],
)
def test_doubt_is_refused(cells, name, options, cause):
    with pytest.raises(hb.HornbeamError, match=cause):
        read_events(column(cells, name), **options)


def test_a_doubtful_name_is_no_bar_once_the_values_are_plain():
    assert read_events(column([True, False], "censored"), censored=True).happened.tolist() == [False, True]
    assert read_events(column(["alive", "dead"], "survival")).happened.tolist() == [False, True]
    assert read_events(column([0, 1], "license_lapsed")).happened.tolist() == [False, True]
    assert read_events(column([0, 1], "inactive")).happened.tolist() == [False, True]
    with pytest.warns(hb.HornbeamWarning, match="True in 'cens' counts as the event"):
        assert read_events(column([False, True], "cens")).happened.tolist() == [False, True]


def test_a_row_that_was_never_at_risk_has_no_event():
    with pytest.warns(hb.HornbeamWarning, match="in 1 row"):
        target = read_survival_target(column([0, 2, 3]), read_events(column([1, 1, 1])), column([0, 2, 1]))
    assert target.event.tolist() == [True, False, True]
