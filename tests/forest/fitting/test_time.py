"""Tables with a time: steps, trends, seasons and panels. What `held_out_` claims is what fresh rows get.

Fresh rows share one draw of the drift, so the tolerances on claims come from their spread over 12 seeds, and
leave at least three of its standard deviations.
"""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import norm

import hornbeam as hb
from hornbeam.cli.process import run

pytestmark = pytest.mark.filterwarnings("ignore:Column .* goes far beyond")

QUICK = {"XBART": {"n_trees": 20, "n_draws": 30}, "BART": {"n_trees": 20, "n_chains": 2, "n_draws": 30}}
START = np.datetime64("2018-01-01")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=QUICK)
def make(request):
    def build(kind="Regressor", **options):
        return getattr(hb, request.param + kind)(random_state=0, **QUICK[request.param] | options)

    return build


def coverage(model, X, y, level=0.9, **options):
    low, high = model.predict_interval(X, level=level, **options).T
    return np.mean((low <= y) & (y <= high))


def daily(rng, n_days, per_day=2):
    day = np.arange(n_days * per_day) // per_day
    return day, pd.DataFrame({"date": START + day, "x": rng.normal(size=len(day))})


def series(kind, rng):
    """Each row's time, with 1 as the last fitted; and the table, which goes on for a quarter as long."""
    if kind == "panel":
        year, site = np.divmod(np.arange(2600), 100)
        walks = rng.normal(0.1, 0.5, (26, 100)).cumsum(axis=0) + rng.normal(0, 3, 100)
        X = pd.DataFrame({"year": 1990 + year, "site": [f"site {each}" for each in site]})
        return year / 20, X, walks.ravel() + rng.normal(size=2600)
    day, X = daily(rng, 2500, 1)
    time = day / 2000
    level = {
        "trend": 10 * time,
        "positive trend": 20 + 10 * time,
        "old step": 4.0 * (time > 0.3),
        "stairs": 2.0 * (day // 90),
        "seasons": 3 * np.sin(2 * np.pi * day / 365.25),
    }[kind]
    return time, X, level + X["x"].to_numpy() + rng.normal(size=len(day))


@pytest.mark.parametrize("kind", ["trend", "positive trend", "old step", "stairs", "seasons", "panel"])
def test_fresh_rows_get_what_is_claimed_near_and_far(rng, make, kind):
    time, X, y = series(kind, rng)
    model, is_fresh = make().fit(X[time <= 1], y[time <= 1]), time > 1
    claimed, errors = model.held_out_, model.predict(X[is_fresh]) - y[is_fresh]
    assert claimed.coverage[0.9] == pytest.approx(coverage(model, X[is_fresh], y[is_fresh]), abs=0.12)
    assert claimed.scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.25)
    for half in is_fresh & (time <= 1.125), time > 1.125:
        assert coverage(model, X[half], y[half]) > 0.78


def test_claims_hold_for_later_rows_of_known_groups_and_of_new_ones(rng, make):
    time, X, y = series("panel", rng)
    site, is_new = X.pop("site"), np.arange(2600) % 100 >= 70
    seen = (time <= 1) & ~is_new
    model = make().fit(X[seen], y[seen], groups=site[seen], order="year")
    for claimed, rows in (model.held_out_, is_new), (model.held_out_.known_groups, ~is_new):
        rows = rows & (time > 1)
        assert claimed.coverage[0.9] == pytest.approx(
            coverage(model, X[rows], y[rows], groups=site[rows]), abs=0.15
        )
    assert (model.held_out_.split, model.held_out_.known_groups.split) == ("latest", "known")
    assert "On later rows of groups that it has not seen" in str(model.held_out_)


def test_a_step_in_a_rate_is_not_added_twice(rng, make):
    day, X = daily(rng, 1000, 3)
    rate = np.where(day >= 700, 0.4, 0.1)
    y = rng.random(3000) < rate
    model = make("Classifier").fit(X, y)
    chances = model.predict_proba(X)[:, 1]
    assert [chances[day < 700].mean(), chances[day >= 700].mean()] == pytest.approx([0.1, 0.4], abs=0.05)
    plain = make("Classifier", calibrate=False).fit(X, y).predict_proba(X)[:, 1]
    calibrated, uncalibrated = (
        -np.mean(rate * np.log(p) + (1 - rate) * np.log1p(-p)) for p in (chances, plain)
    )
    assert calibrated < 1.005 * uncalibrated and model.held_out_.split == "latest"


@pytest.mark.parametrize("step", [640, 700, 850])
@pytest.mark.parametrize("kind", ["counts", "sales"])
def test_a_step_in_a_number_moves_neither_the_median_nor_tomorrows_interval(rng, make, kind, step):
    day, X = daily(rng, 1000)
    if kind == "counts":
        y, truth = rng.poisson(np.where(day >= step, 20, 3)), [13, 20, 28]
    else:
        y, truth = rng.lognormal(4, 0.5, 2000) * (day >= step), [24, 55, 124]
    model = make().fit(X, y)
    tomorrow, late = (
        model.predict_quantiles({"date": [START + each], "x": [0]}, [0.05, 0.5, 0.95])[0]
        for each in (1000, 1249)
    )
    assert tomorrow[1] == pytest.approx(truth[1], rel=0.3) and late[1] == pytest.approx(truth[1], rel=0.4)
    assert np.abs(np.log(tomorrow / truth)).max() < np.log(2.5) and late[2] < 15 * truth[2]


@pytest.fixture(scope="module", params=["normal", "positive", "count"])
def growing(request):
    """A model of steady growth, and one row at the last fitted day and at three horizons."""
    day, X = daily(rng := np.random.default_rng(0), 1200, 1)
    y = rng.poisson(np.exp(3 + day / 800))
    model = hb.XBARTRegressor(family=request.param, n_trees=20, random_state=0).fit(X, y)
    return model, pd.DataFrame({"date": START + np.array([1199, 1240, 1360, 1480]), "x": 0.0})


def test_growth_is_continued_and_intervals_widen_with_the_horizon(growing):
    model, new = growing
    assert model.predict(new)[-1] == pytest.approx(
        np.exp(3 + 740 / 400), rel=0.15
    )  # The last level is 0.7 of it.
    for of in "outcome", "mean":
        assert np.all(np.diff(np.diff(model.predict_interval(new, of=of))[1:, 0]) > 0)
    assert model.predict_quantiles(new, 0.5) == pytest.approx(model.predict(new), rel=0.05)
    assert np.array_equal(model.predict_interval(new)[:1], model.predict_interval(new[:1]))


def test_exceedance_and_draws_agree_with_the_widened_quantiles(growing):
    model, new = growing
    for level in 0.02, 0.3, 0.6, 0.95:
        ends = model.predict_quantiles(new, level)
        assert np.all(model.predict_exceedance(new, ends + 1e-6) <= 1 - level + 1e-5)
        assert np.all(model.predict_exceedance(new, ends - 1e-6) >= 1 - level - 1e-5)
    draws = model.predict_draws(new.iloc[[3] * 200], of="outcome")
    low, high = model.predict_interval(new)[3]
    assert np.mean((low <= draws) & (draws <= high)) == pytest.approx(0.9, abs=0.08)
    assert draws.mean(axis=0).std() > 0.2 * draws.std()  # The rows drift together. Apart, it is 0.07.


def test_a_saved_model_and_the_command_widen_alike(growing, tmp_path):
    model, new = growing
    model.save(saved := tmp_path / "model.hbm")
    assert np.array_equal(hb.load(saved).predict_interval(new), model.predict_interval(new))
    new.to_csv(rows := tmp_path / "new.csv", index=False)
    run(["predict", str(saved), str(rows), "--interval", "0.9", "-o", str(out := tmp_path / "out.csv")])
    assert pd.read_csv(out)[["low", "high"]].to_numpy() == pytest.approx(model.predict_interval(new))


@pytest.mark.filterwarnings("error")
def test_a_clean_line_is_continued_with_the_interval_of_its_noise(rng):
    step = np.arange(3000)
    model = hb.XBARTRegressor(random_state=0).fit(
        {"step": step}, step / 100 + rng.normal(size=3000), order="step"
    )
    assert model.predict({"step": [3600]})[0] == pytest.approx(36, abs=0.6)
    assert model.predict_interval({"step": [3600]})[0] == pytest.approx(norm(36).interval(0.9), abs=0.8)
    assert model.predict_draws({"step": [3600]}).mean() == pytest.approx(36, abs=0.6)
    assert model.held_out_.n_rows <= 1800  # Several origins test each of the later rows.
    with pytest.warns(hb.HornbeamWarning, match="'step' goes far beyond the fitted rows, which end near 299"):
        model.predict({"step": [4000]})


@pytest.mark.parametrize("kind", ["level", "step", "half a season", "monotone"])
def test_nothing_but_a_free_trend_is_continued(rng, kind):
    day, X = daily(rng, 150 if kind == "half a season" else 800)
    level = {"level": 0, "step": 5 * (day > 600), "half a season": day / 15, "monotone": -day / 100}[kind]
    model = hb.XBARTRegressor(random_state=0, monotone={"date": 1} if kind == "monotone" else None)
    model.fit(X, level + rng.normal(size=len(day)))
    near, far = model.predict({"date": START + day.max() + np.array([1, 1 + 28 * 52]), "x": [0, 0]})
    assert far == pytest.approx(near, abs=2)


def test_an_order_that_is_no_column_widens_every_row_alike(rng):
    step, x = np.arange(1250), rng.normal(size=(1250, 1))
    y = x[:, 0] + step / 200 + rng.normal(size=1250)
    model = hb.XBARTRegressor(random_state=0, **QUICK["XBART"]).fit(x[:1000], y[:1000], order=step[:1000])
    assert model.held_out_.split == "latest" and coverage(model, x[1000:], y[1000:]) > 0.75


@pytest.mark.filterwarnings("ignore:Column 'quarter' holds text")
@pytest.mark.parametrize(
    "spelling", ["{y} Q{q}", "{y}Q{q}", "Q{q} {y}", "{y}-{m:02}", "{m:02}/{y}", "period"]
)
@pytest.mark.parametrize("order", [None, "quarter"])
def test_a_period_is_a_time_as_its_date_is(rng, spelling, order):
    periods = pd.period_range("1998Q1", periods=50, freq="Q").repeat(6)
    y = np.arange(300) / 20 + rng.normal(size=300)
    texts = [spelling.format(y=each.year, q=each.quarter, m=each.month - 2) for each in periods]
    found = []
    for column in periods.to_timestamp(), periods if spelling == "period" else texts:
        X = pd.DataFrame({"quarter": column})
        model = hb.XBARTRegressor(n_trees=5, n_draws=10, random_state=0).fit(X[:240], y[:240], order=order)
        found.append(model.predict_interval(X[240:]))
    assert model.held_out_.split == "latest" and np.array_equal(*found)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("week", np.arange(150)),
        ("Month_no", np.arange(150)),
        ("year", 60 + np.arange(150) // 5),
        ("month", 200501 + np.arange(150) // 12 * 100 + np.arange(150) % 12),
    ],
)
def test_a_number_that_counts_periods_is_a_time(rng, name, times):
    """Taken as any other number, it gives intervals that cover under 0.3."""
    X, y = pd.DataFrame({name: times}), np.arange(150) / 5 + rng.normal(size=150)
    model = hb.XBARTRegressor(random_state=0).fit(X[:120], y[:120])
    assert model.held_out_.split == "latest" and coverage(model, X[120:], y[120:]) > 0.7


@pytest.mark.parametrize(("name", "cycle"), [("month", 12), ("week", 53), ("day", 365), ("time", 500)])
def test_a_number_that_goes_round_or_is_a_duration_is_no_time(rng, name, cycle):
    X = {name: rng.integers(1, cycle + 1, 400)}
    model = hb.XBARTRegressor(n_trees=5, random_state=0).fit(X, 10 * X[name] / cycle + rng.normal(size=400))
    assert model.held_out_.split == "random"


def test_later_rows_are_not_called_harder_where_nothing_changes(rng):
    """Each table is, once in 40 or so; with no margin, once in two. Three of eight come once in 1,000."""
    X = {"day": START + np.arange(400), "x": rng.normal(size=400)}
    fits = [hb.XBARTRegressor(random_state=0).fit(X, X["x"] + rng.normal(size=400)) for _ in range(8)]
    assert sum(fit.held_out_.split == "latest" for fit in fits) < 3


@pytest.mark.parametrize("n_late", [1, 10, 999])
def test_too_few_rows_on_one_side_of_an_order_give_no_figure(rng, make, n_late):
    X = rng.normal(size=(3000, 1))
    y = 8 * X[:, 0] + 5 * rng.normal(size=3000)
    with pytest.warns(hb.HornbeamWarning, match="too few earlier or later rows"):
        model = make().fit(X[:1000], y[:1000], order=[2023] * (1000 - n_late) + [2024] * n_late)
    assert (model.held_out_.split, model.held_out_.n_rows) == ("random", 1000)
    assert coverage(model, X[1000:], y[1000:]) == pytest.approx(0.9, abs=0.05)


def test_a_group_of_one_row_beside_one_other_gives_no_figure(rng):
    X = rng.normal(size=(300, 1))
    model = hb.XBARTRegressor(n_trees=5).fit(X, X[:, 0] + rng.normal(size=300), groups=np.arange(300) == 0)
    assert (model.held_out_.split, model.held_out_.n_rows) == ("random", 300)


@pytest.mark.parametrize("n_slips", [1, 4])
@pytest.mark.parametrize("kind", ["date", "date as the order", "year", "order"])
def test_a_mistyped_time_far_ahead_counts_as_a_blank(rng, kind, n_slips):
    """Left in the last bin, its old level pulls every forecast down, and under 0.5 are covered."""
    step = np.arange(1100)
    y = step / 50 + rng.normal(size=1100)
    typed = np.where(np.isin(step, 20 + np.arange(n_slips)), 30_000, step)
    name, times = {"year": ("year", 1990 + typed / 50), "order": ("step", typed)}.get(
        kind, ("day", START + typed)
    )
    model = hb.XBARTRegressor(random_state=0)
    with pytest.warns(hb.HornbeamWarning, match=f"'{name}' has {n_slips} times? far beyond all the others"):
        model.fit({name: times[:1000]}, y[:1000], order=name if "order" in kind else None)
    assert model.predict({name: times[1000:1001]})[0] == pytest.approx(20, abs=1.2)
    low, high = model.predict_interval({name: times[1000:]}).T
    assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) > 0.75 and np.max(high - low) < 12


@pytest.mark.parametrize("order", [None, "day"])
@pytest.mark.parametrize("placeholder", ["2999-12-31", "9999-12-31"])
def test_a_placeholder_in_many_rows_spoils_no_forecast(rng, placeholder, order):
    step = np.arange(1100)
    y, days = step / 50 + rng.normal(size=1100), START + step.astype("timedelta64[D]")
    days[:1000:40] = placeholder
    with pytest.warns(hb.HornbeamWarning, match=f"'day' has a placeholder such as {placeholder} in 25 rows"):
        model = hb.XBARTRegressor(random_state=0).fit({"day": days[:1000]}, y[:1000], order=order)
    low, high = model.predict_interval({"day": days[1000:]}).T
    assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) > 0.75 and np.max(high - low) < 12


@pytest.mark.filterwarnings("ignore:Column 'ends' has a placeholder")
@pytest.mark.parametrize("n_days", [1, 300])
def test_a_placeholder_means_in_new_rows_what_it_meant_in_the_fit(rng, tmp_path, n_days):
    is_open = np.arange(600) % 3 == 0
    days = START + rng.integers(n_days, size=600).astype("timedelta64[D]")
    table = pl.DataFrame({"ends": np.where(is_open, np.datetime64("9999-12-31"), days)})
    y = 10 * is_open + rng.normal(size=600)
    hb.XBARTRegressor(n_trees=10, random_state=0).fit(table, y).save(path := tmp_path / "model.hbm")
    model = hb.load(path)
    assert model.predict(table[:2]) == pytest.approx([10, 0], abs=0.7)
    assert model.predict_interval(table[:1])[0] == pytest.approx([8.4, 11.6], abs=0.7)
    table[:2].write_csv(new := tmp_path / "new.csv")
    run(["predict", str(path), str(new), "-o", str(out := tmp_path / "out.csv")])
    assert pl.read_csv(out)["prediction"].to_list() == pytest.approx([10, 0], abs=0.7)


def test_the_years_of_another_calendar_are_no_placeholders(rng):
    step = np.arange(300)
    days = np.datetime64("5780-01-01") + step.astype("timedelta64[D]")
    model = hb.XBARTRegressor(n_trees=10, random_state=0).fit({"day": days}, step + rng.normal(size=300))
    assert model.predict({"day": days[[50, 250]]}) == pytest.approx([50, 250], abs=5)


@pytest.mark.parametrize(
    ("times", "split"),
    [
        (1960 + np.arange(600) // 10, "latest"),
        (np.sort(np.random.default_rng(0).integers(1960, 2020, 600)), "random"),
        (np.arange(600), "random"),
        (2 * (np.arange(600) // 40), "random"),
    ],
    ids=["a panel's years", "uneven years", "a counter", "every other day"],
)
def test_intervals_widen_beyond_a_time_of_any_name(rng, times, split):
    """Taken as any other number, it gives intervals that cover under 0.5. Only a panel's years are sure."""
    y = 30 * (times - times[0]) / np.ptp(times) + rng.normal(size=600)
    seen, model = rng.permutation(480), hb.XBARTRegressor(random_state=0)
    model.fit({"Jahr": times[seen]}, y[seen])
    assert model.held_out_.split == split and coverage(model, {"Jahr": times[480:]}, y[480:]) > 0.75


def test_other_whole_numbers_are_no_time(rng):
    row = np.arange(1200)
    X = {"hr": row % 24, "mth": row % 12 + 1, "dose": row % 5, "age": rng.integers(18, 80, 1200)}
    X |= {"price": rng.integers(10**6, size=1200), "share": row / 1200}
    assert hb.XBARTRegressor(n_trees=5, random_state=0).fit(X, X["hr"] + X["age"])._posterior.drift is None
