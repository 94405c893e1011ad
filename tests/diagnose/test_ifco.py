from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nextbest.diagnose.policy import PLANNER_LIMITS
from nextbest.training.diagnosis import selection
from nextbest.training.diagnosis.binning import supervised_cuts
from nextbest.training.diagnosis.mixture import Hyperparameters
from tests.diagnose.oracle import Oracle, naive_joint, random_problem

NOTHING = frozenset()


def following(model, **fields):
    return lambda observed, left: model.diagnose(
        observed, policy="ifco", budget_left=left, **fields
    )


@pytest.fixture(autouse=True)
def _nothing_is_tuned_for_auto(monkeypatch):
    """`ifco` is always naive Bayes, and choosing the other policy's model is most of a training."""
    monkeypatch.setattr(selection._CrossValidation, "best_ridge", lambda *_: None)
    monkeypatch.setattr(selection, "_best_mixture", lambda score, *_: score(Hyperparameters()))


@pytest.mark.parametrize("seed", range(12))
def test_its_expected_cost_is_that_of_exhaustive_dynamic_programming(train, seed):
    spec, table = random_problem(seed, features=1 + seed % 6)
    model, oracle = train(spec, table), Oracle(spec, naive_joint(spec, table))
    step = model.diagnose(policy="ifco")
    assert step.optimal
    assert step.cost_to_stop == pytest.approx(oracle.stop(NOTHING))
    assert step.cost_to_continue == pytest.approx(oracle.go_on(NOTHING))
    assert oracle.follow(following(model)) == pytest.approx(oracle.best(NOTHING))


@pytest.mark.parametrize("seed", range(12))
def test_it_is_exact_with_groups_budgets_and_unavailable_tests(train, seed):
    spec, table = random_problem(seed, features=6, groups=True)
    oracle = Oracle(spec, naive_joint(spec, table), unavailable=["f1"])
    policy, known, budget = (
        following(train(spec, table), unavailable=["f1"]),
        frozenset({("f4", 1)}),
        3.0 + seed,
    )
    assert oracle.follow(policy, known, budget) == pytest.approx(oracle.best(known, budget))


@pytest.mark.slow
def test_the_lookahead_stays_close_to_the_optimum(train, monkeypatch):
    never_exact = replace(PLANNER_LIMITS["ifco"], exact_work_few_tests=0)
    monkeypatch.setitem(PLANNER_LIMITS, "ifco", never_exact)
    regrets = []
    for seed in range(8):
        spec, table = random_problem(seed, features=6)
        model, oracle = train(spec, table), Oracle(spec, naive_joint(spec, table))
        step = model.diagnose(policy="ifco")
        assert not step.optimal
        assert step.cost_to_continue >= oracle.go_on(NOTHING) - 1e-9
        regrets.append(oracle.follow(following(model)) / oracle.best(NOTHING) - 1)
    assert np.mean(regrets) < 0.01


def test_the_posterior_is_naive_bayes_and_skips_empty_cells(train):
    spec, table = random_problem(3, features=4)
    table = table.astype({"f0": float})
    table.loc[::3, "f0"] = np.nan
    spec["features"]["f1"]["values"].append(9)  # Never seen, but it takes a share of the smoothing.
    findings = {"f0": 1, "f1": 1, "f3": 0}
    joint = naive_joint(spec, table)(findings.items())
    posterior = train(spec, table).diagnose(findings, policy="ifco").posterior
    assert list(posterior.values()) == pytest.approx(joint / joint.sum())


@pytest.mark.slow
def test_thousands_of_findings_give_a_finite_posterior(train):
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    table = pd.DataFrame(rng.normal(labels[:, None], size=(30, 1500)).round(2)).add_prefix("g")
    spec = {"target": {"column": "y"}, "diagnose": {}, "other_features": {}}
    step = train(spec, table.assign(y=labels)).diagnose(table.iloc[2].to_dict(), policy="ifco")
    assert (step.diagnosis, step.stop_reason, step.cost_to_continue) == (
        "2",
        "nothing_available",
        None,
    )
    assert step.posterior == pytest.approx({"0": 0, "1": 0, "2": 1})


@pytest.mark.parametrize(
    ("values", "labels", "cuts"),
    [
        ([0] * 97 + [3, 4, 5], [0] * 97 + [1] * 3, [1.5]),
        ([2, 7] * 10, [0, 0, 1, 1] * 5, [4.5]),
        (range(90), [0] * 30 + [1] * 30 + [0] * 30, [29.5, 59.5]),
        ([4] * 10, [0, 1] * 5, []),
    ],
    ids=["mostly zero", "two values", "a band", "constant"],
)
def test_bins_keep_a_columns_information(values, labels, cuts):
    assert supervised_cuts(np.array(values, float), np.array(labels), 2).tolist() == cuts
