"""Constraints are found only where they hold, and generated cells satisfy them.

The models are barely trained, so that only the enforcement can make a sample valid.
"""

import numpy as np
import pytest

import rbmcli

from ...conftest import needs

ROW_COUNT = 400
UNTRAINED = {"hidden": 4, "epochs": 1, "balance": False, "linear": 0}


@pytest.fixture
def pandas():
    return needs("pandas", "test")


def train_and_sample(frame, **options):
    rbmcli.train(frame, "model.h5", force=True, **UNTRAINED | options)
    return rbmcli.sample("model.h5", 1000, steps=5)


def list_constraints(frame, **options):
    return rbmcli.info(rbmcli.train(frame, **UNTRAINED | options))["constraints"]


def impute_column(frame, name):
    return rbmcli.impute("model.h5", frame.assign(**{name: None}), steps=4)[name]


@pytest.mark.parametrize("seed", range(4))
def test_correlated_columns_have_no_constraint(pandas, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(150, 1)) + 0.2 * rng.normal(size=(150, 12))
    frame = pandas.DataFrame(np.exp(values).round(2)).add_prefix("x")
    frame[["a", "b", "c"]] = (rng.random((150, 3)) < [0.02, 0.03, 0.3]).astype(int)
    frame["day"] = pandas.Timestamp("2020-01-01") + pandas.to_timedelta(
        rng.integers(0, 900, 150), "D"
    )
    assert list_constraints(frame) == []


def test_chain_of_close_dates_keeps_its_order_and_gaps(pandas, rng):
    days = np.column_stack([rng.integers(0, 2000, ROW_COUNT), rng.integers(1, 20, (ROW_COUNT, 2))])
    names = ["ordered", "shipped", "delivered"]
    dates = np.datetime64("2020-01-01", "s") + days.cumsum(1).astype("timedelta64[D]")
    frame = pandas.DataFrame(dates, columns=names)[names[::-1]]
    samples = train_and_sample(frame)
    assert rbmcli.info("model.h5")["constraints"] == ["ordered <= shipped", "shipped <= delivered"]
    gaps = np.diff(samples[names].to_numpy()) / np.timedelta64(1, "D")
    assert gaps.min() >= 0
    assert gaps.mean(0) == pytest.approx([10, 10], abs=1)
    assert (impute_column(frame, "shipped") >= frame.ordered).all()
    assert (impute_column(frame, "shipped") <= frame.delivered).all()


def test_sum_with_exceptions_holds_and_keeps_round_amounts(pandas, rng):
    amount = 1000.0 * rng.integers(1, 20, ROW_COUNT)
    amount[::10] += 25 * rng.integers(1, 40, ROW_COUNT // 10)
    paid = (amount * rng.random(ROW_COUNT)).round(2)
    frame = pandas.DataFrame({"amount": amount, "paid": paid, "balance": (amount - paid).round(2)})
    frame.loc[[5, 77, 300], "balance"] += 9000
    samples = train_and_sample(frame)
    assert np.abs(samples.amount - samples.paid - samples.balance).max() < 0.005
    assert samples.min(axis=None) >= 0
    assert (samples.amount % 1000 == 0).mean() > 0.7


def test_product_holds_up_to_rounding(pandas, rng):
    frame = pandas.DataFrame({"height": rng.normal(170, 9, ROW_COUNT).round()})
    frame["weight"] = rng.lognormal(4.3, 0.2, ROW_COUNT).round(1)
    frame["bmi"] = (1e4 * frame.weight / frame.height**2).round(1)
    samples = train_and_sample(frame)
    assert np.abs(1e4 * samples.weight / samples.height**2 - samples.bmi).max() < 0.15
    assert np.abs(impute_column(frame, "bmi") - frame.bmi).max() < 0.11


def test_rounded_conversion_does_not_coarsen_its_source(pandas, rng):
    frame = pandas.DataFrame({"days": rng.integers(0, 30_000, ROW_COUNT)})
    frame["years"] = (frame.days / 365.25).round().astype(int)
    samples = train_and_sample(frame)
    assert np.abs(samples.days / 365.25 - samples.years).max() < 0.8
    assert samples.days.nunique() > 900


@pytest.mark.parametrize("drops_first", [False, True])
def test_one_hot_groups_have_one_member_on(pandas, rng, drops_first):
    categories = {
        "region": rng.choice(list("abcde"), ROW_COUNT),
        "plan": rng.choice(list("xyz"), ROW_COUNT),
    }
    frame = pandas.get_dummies(pandas.DataFrame(categories), drop_first=drops_first, dtype=int)
    frame["age"] = rng.integers(18, 80, ROW_COUNT)
    samples = train_and_sample(frame)
    for name in categories:
        assert set(samples.filter(like=name).sum(axis=1)) == ({0, 1} if drops_first else {1})
    if not drops_first:
        assert (impute_column(frame, "region_c") == frame.region_c).all()


def test_categories_that_never_occur_together_are_not_generated(pandas, rng):
    frame = pandas.DataFrame({"sex": rng.choice(["female", "male"], ROW_COUNT)})
    frame["ward"] = rng.choice(["cardiology", "maternity", "surgery"], ROW_COUNT)
    frame.loc[frame.ward == "maternity", "sex"] = "female"
    samples = train_and_sample(frame)
    assert set(zip(samples.sex, samples.ward, strict=True)) == set(
        zip(frame.sex, frame.ward, strict=True)
    )
    assert set(rbmcli.sample("model.h5", 50, steps=5, given={"ward": "maternity"}).sex) == {
        "female"
    }
    assert "maternity" not in set(impute_column(frame, "ward")[frame.sex == "male"])


def test_parts_agree_with_a_utc_time_in_local_time(pandas, rng):
    hours = 24 * rng.integers(0, 700, ROW_COUNT) + rng.integers(6, 12, ROW_COUNT)
    local = pandas.Series(pandas.Timestamp("2021-01-01") + pandas.to_timedelta(hours, "h"))
    local = local.dt.tz_localize("America/New_York")
    frame = pandas.DataFrame({"time": local.dt.tz_convert("UTC"), "weekday": local.dt.day_name()})
    for name in ("month", "hour"):
        frame[name] = getattr(local.dt, name)
    samples = train_and_sample(frame)
    sampled_local = samples.time.dt.tz_convert("America/New_York").dt
    assert (sampled_local.hour == samples.hour).all()
    assert (sampled_local.month == samples.month).all()
    assert (sampled_local.day_name() == samples.weekday).all()
    assert set(samples.hour) == set(range(6, 12))


def test_year_month_and_day_give_valid_dates_and_no_equation(pandas, rng):
    dates = pandas.Series(
        pandas.Timestamp("2019-01-01") + pandas.to_timedelta(rng.integers(0, 1095, ROW_COUNT), "D")
    )
    parts = {name: getattr(dates.dt, name) for name in ("year", "month", "day")}
    samples = train_and_sample(pandas.DataFrame({"date": dates, **parts}))
    assert rbmcli.info("model.h5")["constraints"] == [
        "the parts of date determine year, month, day"
    ]
    assert (pandas.to_datetime(samples[list(parts)]) == samples.date).all()


@pytest.fixture
def unrelated(pandas, rng):
    names = ["net price", "tax.rate", "total", "a", "b"]
    frame = pandas.DataFrame(rng.uniform(1, 9, (ROW_COUNT, 5)).round(2), columns=names)
    frame[["p", "q"]] = rng.integers(0, 2, (ROW_COUNT, 2))
    return frame


def test_given_constraints_are_enforced(unrelated):
    constraints = ["b > a", "total = 2*(net price - 1) - tax.rate/4", "one-hot p, q"]
    samples = train_and_sample(unrelated, constraints=constraints)
    assert (samples.b > samples.a).all()
    expected_totals = 2 * (samples["net price"] - 1) - samples["tax.rate"] / 4
    assert np.abs(samples.total - expected_totals).max() < 0.03
    assert (samples.p + samples.q <= 1).all()

    samples = train_and_sample(unrelated, constraints="total = 2 * a^2 / b")
    assert (2 * samples.a**2 / samples.b / samples.total).between(0.97, 1.03).all()


def test_found_constraints_can_be_dropped(rbm, unrelated):
    unrelated["total"] = (unrelated.a + unrelated.b).round(2)
    unrelated["q"] = (1 - unrelated.p) * unrelated.q
    assert len(list_constraints(unrelated)) == 4
    assert list_constraints(unrelated, constraints=["drop total"]) == ["at most one of p, q"]
    unrelated.to_csv("table.csv", index=False)
    rbm("train table.csv --epochs 1 --no-balance --constraint none --constraint a<=b")
    assert rbmcli.info("model.h5")["constraints"] == ["a <= b"]
    assert 'constraints = ["none", "a<=b"]' in rbmcli.as_config("model.h5")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a <= c", "c is not a modeled column"),
        ("a <= ", "invalid syntax"),
        ("a + b", "exactly one of"),
        ("a = b * total + 1", "neither a sum nor a product"),
        ("a = b / 0", "division"),
        ("a <= p", "binned numbers"),
        ("one-hot a, b", "two values"),
        ("drop a", "no constraint"),
    ],
)
def test_invalid_constraint_is_rejected(unrelated, text, cause):
    with pytest.raises(rbmcli.OptionError, match=cause):
        list_constraints(unrelated, constraints=[text])


def test_constraints_are_rejected_for_an_array(rng):
    with pytest.raises(rbmcli.InapplicableOptionError, match="constraints"):
        rbmcli.train(rng.random((50, 4)), constraints=["none"])


def test_gap_between_close_dates_follows_the_category_that_explains_it(pandas, rng):
    frame = pandas.DataFrame({"plan": rng.choice(["week", "month"], ROW_COUNT)})
    frame["start"] = pandas.Timestamp("2021-01-01") + pandas.to_timedelta(
        rng.integers(0, 900, ROW_COUNT), "D"
    )
    durations = {"week": 7, "month": 30}
    frame["end"] = frame.start + pandas.to_timedelta(frame.plan.map(durations), "D")
    samples = train_and_sample(frame)
    assert ((samples.end - samples.start).dt.days == samples.plan.map(durations)).mean() > 0.99
    assert (impute_column(frame, "end") == frame.end).mean() > 0.98


def test_structural_cells_of_complete_rows_satisfy_constraints(pandas, rng):
    frame = pandas.DataFrame({"status": rng.choice(["open", "paid"], ROW_COUNT)})
    frame["opened"] = rng.integers(0, 900, ROW_COUNT)
    frame["paid"] = (frame.opened + rng.integers(1, 400, ROW_COUNT)).where(frame.status == "paid")
    train_and_sample(frame)
    for rows in (
        rbmcli.sample("model.h5", 500, steps=5, complete=True),
        rbmcli.impute("model.h5", frame, steps=4, complete=True),
    ):
        assert (rows.paid >= rows.opened).all()


def test_only_missing_term_takes_a_frequent_value_that_rounding_allows(pandas, rng):
    frame = pandas.DataFrame({"base": rng.normal(50_000, 12_000, ROW_COUNT).round()})
    frame["bonus"] = np.where(
        rng.random(ROW_COUNT) < 0.6, 0, rng.exponential(3000, ROW_COUNT).round()
    )
    frame["total"] = (frame.base + frame.bonus).round(-2)
    train_and_sample(frame)
    assert (impute_column(frame, "bonus")[frame.bonus == 0] == 0).all()


def test_product_with_an_integer_factor_is_solved_for_a_given_total(pandas, rng):
    frame = pandas.DataFrame({"price": rng.uniform(1, 50, ROW_COUNT).round(2)})
    frame["quantity"] = rng.integers(0, 9, ROW_COUNT)
    frame["total"] = (frame.price * frame.quantity).round(2)
    train_and_sample(frame)
    samples = rbmcli.sample("model.h5", 200, steps=5, given={"total": 120})
    assert np.abs(samples.price * samples.quantity - 120).max() < 0.1
