import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from tests.forest.families.test_count import claims

FIT = "fit claims.csv -t claims --trees 20 --draws 20 --burn 10 -o claims.hbm"


@pytest.fixture
def table(cli):
    X, y, years, _ = claims(600)
    table = X.with_columns(years, claims=y)
    table.write_csv("claims.csv")
    return table


@pytest.mark.parametrize("sampler", ["xbart", "bart"])
def test_counts_are_fitted_and_predicted_with_their_exposure(cli, table, sampler):
    fitted = cli(FIT, "--exposure", "years", "--sampler", sampler, "--json").json
    assert (fitted["family"], fitted["columns"]) == ("count", ["age", "area"])
    assert fitted["held_out"]["model"]["rmse"] < 0.85 * fitted["held_out"]["baseline"]["rmse"]
    assert cli("info claims.hbm --json").json["family"] == "count"
    model, found = hb.load("claims.hbm"), cli("predict claims.hbm claims.csv --interval 0.9").frame
    X, years = table["age", "area"], table["years"]
    np.testing.assert_allclose(found["prediction"], model.predict(X, exposure=years))
    np.testing.assert_array_equal(found["low", "high"], model.predict_interval(X, exposure=years))

    X.with_columns(term=2).write_csv("new.csv")
    assert "'years'" in cli("predict claims.hbm new.csv").refusal
    found = cli("predict claims.hbm new.csv --exposure term").frame
    np.testing.assert_allclose(found["prediction"], 2 * model.predict(X))


def test_a_bad_count_or_exposure_is_refused_with_its_place(cli, table):
    assert "data row 1, column 'age'" in cli("fit claims.csv -t age --family count").refusal
    table.with_columns(years=pl.when(pl.row_index() != 4).then("years")).write_csv("gap.csv")
    place = "gap.csv, data row 5, column 'years': the exposure is blank"
    assert place in cli("fit gap.csv -t claims --exposure years").refusal
    cli(FIT, "--exposure", "years", "--no-evaluate")
    assert place in cli("predict claims.hbm gap.csv").refusal
