"""A risk that can be questioned: its drivers, its directions, and one figure on every route."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import nextbest


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"nodes": rng.poisson(4, 400), "kg": rng.normal(80, 12, 400).round()})
    table = table.assign(m=rng.normal(1.7, 0.1, 400).round(2), site=rng.choice([*"abc"], 400))
    log_odds = 0.2 * table.nodes + (table.kg / table.m**2 - 32) / 5 * (1 + (table.site == "a"))
    return table.assign(y=1 * (rng.random(400) < expit(log_odds)))


@pytest.fixture(scope="module")
def model(table):
    features = {"nodes": {"direction": "+"}, "kg": {}, "m": {}, "site": {"type": "category"}}
    features["bmi"] = {"role": "derived", "formula": "kg / m / m"}
    target = {"column": "y", "avoid": 1, "labels": {"0": "well", "1": "ill"}}
    spec = {"name": "m", "target": target, "features": features, "diagnose": {}}
    return nextbest.train(spec | {"recommend": {"forest": {"n_estimators": 30}}}, data=table)


def test_drivers_are_shapley_values(model):
    person = {"nodes": 9, "kg": 104, "m": 1.6, "site": "a"}
    typical = {f.name: f.typical for f in model.describe().features if f.name in person}
    values = dict.fromkeys(person, 0)
    for order in permutations(person):
        risks = [model.predict(typical | {n: person[n] for n in order[:k]}).risk for k in range(5)]
        for name, gain in zip(order, np.diff(risks), strict=True):
            values[name] += gain / 24
    reply = model.predict(person, explain=True)
    assert {d.feature: d.contribution for d in reply.drivers} == pytest.approx(values)
    assert reply.base_risk == pytest.approx(model.predict(typical).risk)
    assert reply.drivers[0].feature == max(values, key=lambda name: abs(values[name]))


def test_with_many_features_the_sampled_drivers_are_exact_for_products_of_two():
    names = [f"x{i}" for i in range(14)]
    formula = f"0.1 + 0.01 * ({' + '.join(names)}) + 0.2 * x0 * x1"
    spec = {"name": "m", "recommend": {"formula": formula}}
    model = nextbest.train(spec | {"features": {name: {"example": 0} for name in names}})
    reply = model.predict(dict.fromkeys(names, 1), explain=True)
    assert [d.contribution for d in reply.drivers] == pytest.approx([0.11] * 2 + [0.01] * 12)


def test_there_are_no_drivers_without_a_risk(ascvd):
    reply = ascvd.predict(ascvd.describe().example | {"known_cvd": True}, explain=True)
    assert (reply.base_risk, reply.drivers) == (None, None)


def test_the_risk_keeps_its_direction(model, table):
    for person in table.drop(columns="y")[:10].to_dict("records"):
        risks = [model.predict(person | {"nodes": n}).risk for n in range(14)]
        assert np.diff(risks).min() > -1e-12


def test_diagnose_keeps_a_direction_that_the_rows_deny(table):
    spec = {"name": "m", "target": {"column": "y", "avoid": 0}, "diagnose": {}}
    model = nextbest.train(spec | {"features": {"nodes": {"direction": "+"}, "kg": {}}}, data=table)
    chances = [model.diagnose({"nodes": n, "kg": 80}).posterior["0"] for n in range(10)]
    assert np.diff(chances).min() > -1e-9


def test_diagnose_agrees_with_predict_and_reads_aloud(model, table):
    for person in table.drop(columns="y")[:10].to_dict("records"):
        step = model.diagnose(person)
        assert step.posterior == pytest.approx(model.predict(person).probabilities)
        assert f'"{["well", "ill"][int(step.diagnosis)]}"' in step.reason
