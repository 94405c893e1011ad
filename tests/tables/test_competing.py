"""Competing events, against a cohort's true incidence and the Aalen-Johansen estimate."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import nextbest
from nextbest.spec.model_toml import checked_spec, read_spec
from nextbest.training.data.reading import read_dataset
from tests.cli.in_process import run
from tests.cohort import write_spec

TARGET = {"column": "end", "avoid": "heart", "time": "months", "horizon": 120}
TARGET |= {"competing": ["cancer", "other"]}
SPEC = {
    "name": "heart",
    "target": TARGET,
    "recommend": {"forest": {"n_estimators": 30}},
    "features": {"age": {}, "x": {}},
}
HEART, OTHERS = "exp((age - 65) / 20 + x / 2) / 500", "exp((age - 65) / 10) / 300"
FORMULA = f"{HEART} / ({HEART} + {OTHERS}) * (1 - exp(-120 * ({HEART} + {OTHERS})))"


def hazards(table):
    return np.exp((table.age - 65) / 20 + table.x / 2) / 500, np.exp((table.age - 65) / 10) / 300


def true_incidence(table):
    heart, others = hazards(table)
    return heart / (heart + others) * (1 - np.exp(-120 * (heart + others)))


def cohort(rows, leaning=0.0, stay=150, seed=0):
    """The old mostly die of something else first. With `leaning`, they also leave sooner."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.integers(40, 91, rows), "x": rng.normal(size=rows).round(2)})
    heart, others = hazards(table)
    leaving = np.exp(leaning * (table.age - 65) / 15) / stay
    times = rng.exponential(1 / np.array([leaving, heart, others / 3, 2 * others / 3]))
    ends = np.array(["alive", "heart", "cancer", "other"])[times.argmin(axis=0)]
    return table.assign(months=times.min(axis=0).round(1), end=ends)


def aalen_johansen(table, horizon=120):
    weights = table.get("w", pd.Series(1.0, table.index))
    incidence, event_free = 0.0, 1.0
    for time in sorted(set(table.months[table.months <= horizon])):
        at_risk, now = weights[table.months >= time].sum(), table.months == time
        incidence += event_free * weights[now & (table.end == "heart")].sum() / at_risk
        event_free *= 1 - weights[now & (table.end != "alive")].sum() / at_risk
    return incidence


def with_target(**keys):
    return SPEC | {"target": TARGET | keys}


def observed_rate(spec, table):
    data = read_dataset(checked_spec(spec, "the spec"), None, table)
    return np.average(data.labels, weights=data.weights)


@pytest.mark.parametrize("leaning", [0, 0.5, -0.5])
@pytest.mark.slow
def test_the_mean_risk_is_the_true_incidence_in_all_and_among_the_old(leaning):
    table = cohort(20_000, leaning)
    model = nextbest.train(SPEC, data=table)
    for people in (table[:1000], table[table.age >= 80][:500]):
        risks = [model.predict(each).risk for each in people[["age", "x"]].to_dict("records")]
        assert np.mean(risks) == pytest.approx(true_incidence(people).mean(), abs=0.015)


@pytest.mark.parametrize(("step", "tolerance"), [(24, 1e-9), (1, 1e-9), (0.1, 1e-4)])
def test_without_features_the_weighted_rate_is_aalen_and_johansens(step, tolerance):
    table = cohort(1500).assign(age=60, x=0.0, w=lambda t: 1 + t.index % 5 + 3 * (t.end == "other"))
    table["months"] = step * np.ceil(table.months / step)
    rate = observed_rate(with_target(weight="w"), table)
    assert rate == pytest.approx(aalen_johansen(table), abs=tolerance)


def test_a_competing_event_is_not_censoring_and_the_reply_says_what_the_risk_is_of():
    table = cohort(1000)
    model = nextbest.train(SPEC, data=table)
    left = (table.end == "alive") & (table.months < 120)
    assert model.describe().training.rows_censored == left.sum()
    reply = model.predict({"age": 80, "x": 0})
    assert reply.outcome == "end = heart by months 120, before end = cancer or other"
    assert reply.probabilities == pytest.approx({"heart": reply.risk, "not heart": 1 - reply.risk})


def test_a_cohort_that_is_followed_until_death_needs_no_value_for_censoring():
    table = cohort(1000, stay=1e12)
    share = np.mean((table.end == "heart") & (table.months <= 120))
    assert observed_rate(SPEC, table) == pytest.approx(share)


def test_competing_events_that_all_come_after_the_horizon_change_nothing():
    table = cohort(2000).query("end in ('alive', 'heart') or months > 120")
    plain = table.replace({"cancer": "alive", "other": "alive"})
    assert observed_rate(SPEC, table) == observed_rate(with_target(competing=None), plain)


def test_those_who_died_of_another_cause_do_not_count_as_followed_to_the_horizon():
    with pytest.raises(nextbest.TableError, match="only 0 were followed that long"):
        observed_rate(SPEC, cohort(2000).query("months < 100"))


@pytest.mark.parametrize("labels", [(False, True), ("well", "heart")])
def test_an_own_estimator_is_judged_by_the_incidence_in_held_out_rows(labels):
    complete, held_out = cohort(5000, stay=1e12), cohort(3000, seed=1).replace("cancer", "other")
    had_it = (complete.end == "heart") & (complete.months <= 120)
    estimator = LogisticRegression().fit(complete[["age", "x"]], np.take(labels, 1 * had_it))
    spec = SPEC | {"recommend": {}}
    model = nextbest.train(spec, data=cohort(3000), estimator=estimator, held_out=held_out)
    quality = model.describe().quality.risk
    rates = [quality.observed_rate, quality.mean_risk]
    assert rates == pytest.approx([aalen_johansen(held_out)] * 2, abs=0.02)


def test_an_estimator_of_every_cause_and_a_new_value_in_held_out_rows_are_refused():
    table, spec = cohort(1000), SPEC | {"recommend": {}}
    estimator = LogisticRegression(max_iter=1000).fit(table[["age", "x"]], table.end)
    with pytest.raises(nextbest.SpecError, match=r"target\.competing needs two"):
        nextbest.train(spec, data=table, estimator=estimator)
    held_out = table.replace("other", "stroke")
    with pytest.raises(nextbest.TableError, match="'stroke'"):
        nextbest.train(spec, data=table, estimator=estimator, held_out=held_out)


@pytest.mark.slow
def test_evaluate_finds_the_true_formula_calibrated_in_every_age_group(tmp_path):
    path = write_spec(tmp_path, SPEC | {"recommend": {"formula": FORMULA}}, cohort(20_000, 0.5))
    run(tmp_path, "evaluate", path, "--by", "age", "--people", "5", "--out", ".")
    found = json.loads((tmp_path / "recommend.json").read_text())
    assert max(abs(tenth["predicted"] - tenth["observed"]) for tenth in found["calibration"]) < 0.04
    gaps = [group["calibration_gap"]["estimate"] for group in found["subgroups"]["age"]]
    assert gaps == pytest.approx([0] * 4, abs=0.015)


def test_init_guesses_the_competing_events_and_training_waits_for_the_users_word(tmp_path):
    table = cohort(1500).replace({"cancer": "other"})
    table.rename(columns={"months": "followup"}).to_csv(tmp_path / "data.csv", index=False)
    assert "Give target.competing" in run(tmp_path, "init", "data.csv", "--target", "end").stderr
    path = tmp_path / "model.toml"
    with pytest.raises(nextbest.SpecError, match=r"target\.competing"):
        nextbest.train(path)
    path.write_text(path.read_text().replace("# competing =", "competing ="))
    spec = read_spec(path)
    assert (spec.target.avoid, spec.target.competing) == ("heart", ["other"])
    assert list(spec.features) == ["age", "x"]
    data = read_dataset(spec, tmp_path)
    rate = np.average(data.labels, weights=data.weights)
    assert rate == pytest.approx(aalen_johansen(table, spec.target.horizon), abs=0.01)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"competing": None}, "target.competing: 'end' also holds 'alive', 'cancer'"),
        ({"competing": []}, r"in competing = \[\.\.\.\]"),
        ({"competing": ["cancer"]}, "target.competing: 'end' also holds 'alive'.* 'other'"),
        ({"competing": ["cancer", "others"]}, "target.competing: must be one of"),
        ({"competing": "other"}, "target.competing: "),
        ({"competing": ["Heart"]}, "competing .* must not hold avoid"),
        ({"time": None, "horizon": None}, "competing needs time"),
        ({"at_least": 1}, "competing .* cannot go with at_most"),
    ],
)
def test_faults_are_named(target, message):
    with pytest.raises(nextbest.SpecError, match=message):
        nextbest.train(with_target(**target), data=cohort(300))


def test_survivors_whose_cause_is_empty_are_not_silently_left_out():
    with pytest.raises(nextbest.TableError, match="If those had no event, give them a value"):
        nextbest.train(SPEC, data=cohort(1000).replace("alive", ""))
