"""Explaining cases and scoring rows read a column alike."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb

NETWORK = hb.Network(
    [
        hb.Node("cause", ["on", "off"], [0.3, 0.7]),
        hb.Node("heat", ["below 0.7", "0.7 or more"], [[0.2, 0.8], [0.9, 0.1]], parents=["cause"]),
        hb.Node("pain", ["None", "3"], [[0.6, 0.4], [0.1, 0.9]], parents=["cause"], label="Pain felt"),
        hb.Node("start", ["08:30:00", "12:00:00"], [[0.7, 0.3], [0.4, 0.6]], parents=["cause"]),
    ]
)


@pytest.mark.parametrize(
    ("column", "cells", "variable", "states"),
    [
        ("heat", np.float32([0.7, 0.69, np.nan]), "heat", ["0.7 or more", "below 0.7", None]),
        ("HEAT", ["0,7", "below 0.7", "?"], "heat", ["0.7 or more", "below 0.7", None]),
        ("pain_felt", ["None", "3.0", "n/a"], "pain", ["None", "3", None]),
        ("pain", [3, None], "pain", ["3", None]),
        ("start", [datetime.time(12), None], "start", ["12:00:00", None]),
    ],
)
def test_a_column_gives_the_same_states_to_every_job(column, cells, variable, states):
    frame, priors = pl.DataFrame({column: cells}), hb.posteriors(NETWORK)[variable]
    assert [found.evidence.get(variable) for found in hb.explain_cases(NETWORK, frame)] == states
    assert np.exp(hb.log_likelihood(NETWORK, frame)) == pytest.approx([priors.get(s, 1) for s in states])


@pytest.mark.parametrize("job", [hb.explain_cases, hb.log_likelihood])
def test_every_job_refuses_a_state_that_pandas_may_have_taken_for_a_blank(job):
    frame = pd.DataFrame({"pain": ["3", None]})
    with pytest.raises(hb.HornbeamError, match="keep_default_na"):
        job(NETWORK, frame)
    assert len(job(NETWORK, frame.fillna(""))) == 2


MAKES = hb.Network(
    [hb.Node("make", ["Ford", "Land Rover", "Model S", "Saab900", "(other)"], [0.3] * 3 + [0.06, 0.04])]
)


@pytest.mark.parametrize(
    "typed", ["Frod", "oFrd", "Fodr", "Frd", "ford.", "Gord", "Forrd", "LandRover", "Land-Rover"]
)
def test_a_misspelt_level_fails_its_row_and_is_not_pooled(typed):
    with pytest.warns(hb.HornbeamWarning, match=r"row 3: There is no state.*Did you mean.*write '\(other\)'"):
        found = hb.posteriors_of_cases(MAKES, {"make": ["Kia", "ford", typed]})
    assert found["make=(other)"].to_list() == [1, 0, None]


def test_a_new_level_is_pooled_even_if_it_is_the_next_of_a_series():
    with pytest.warns(hb.HornbeamWarning, match="no state 'Model X'.*Did you mean 'Model S'"):
        logs = hb.log_likelihood(MAKES, {"make": ["Kia", "Model X", "Saab901", "Ford2", "Fiat", "(other)"]})
    assert np.exp(logs) == pytest.approx([0.04] * 6)


def test_a_refusal_names_the_first_bad_row():
    cells = ["3", "3", *(f"typo{n}" for n in range(50))]
    with pytest.raises(hb.HornbeamError, match="data row 3: There is no state 'typo0'"):
        hb.log_likelihood(NETWORK, pl.DataFrame({"pain": cells}))


def test_float32_numbers_are_learnt_as_they_are_read():
    table = {"dose": np.float32([0.1, 0.2, 0.7] * 20)}
    network = hb.learn_network(table)
    assert network.states["dose"] == ("0.1", "0.2", "0.7")
    assert np.exp(hb.log_likelihood(network, table)) == pytest.approx([1 / 3] * 60)
