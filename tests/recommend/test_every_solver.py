"""One seeded property suite, which every solver must pass."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import nextbest
from nextbest.plan.problem import Solution, Solver
from nextbest.plan.solvers import SOLVERS
from tests.cohort import FEATURES, QUICK, people
from tests.recommend import test_actions as clinic
from tests.recommend.rules import check_plan

DIRECT = [name for name, feature in FEATURES.items() if feature.get("role") == "direct"]
OVERRIDES = [
    {"smokes": {"cost_down": 0}},
    {"smokes": {"advise_min": 7.5}},
    {"fibre": {"cost_up": 40, "advise_max": 2.35}},
    {"sleep": {"advise_min": 7, "advise_max": 7}},
    {"sleep": {"cost_up": 0, "cost_down": 1e9}},
    {"stress": {"advise_min": "some"}},
    {"dose": {"advise_max": 10}},
    {"diet": {"cost_switch": 0}},
    *({name: {"locked": True}} for name in DIRECT),
]
ODD_VALUES = [{"sleep": 1.25}, {"sleep": 500}, {"fibre": 7.77}, {"smokes": 500}, {"pressure": 60}]


@pytest.fixture(params=SOLVERS)
def solver(request):
    brief = {"max_iters": 12} if "max_iters" in SOLVERS[request.param].options.model_fields else {}
    return {"solver": request.param, "options": brief}


@pytest.fixture(params=["model", "ruled"])
def either(request):
    return request.getfixturevalue(request.param)


@cache
def someone(seed):
    return people(1, seed)[0]


def random_request(seed):
    rng = random.Random(seed)
    person = someone(seed) | (rng.choice(ODD_VALUES) if rng.random() < 0.3 else {})
    if impute := rng.random() < 0.2:
        del person[rng.choice(list(person))]
    return {
        "instance": person,
        "impute": impute,
        "seed": seed,
        "budget": rng.choice([0, 0.003, 0.5, 0.7, 1.2, 2, 1e6]),
        "cost_function": rng.choice(["linear", "quadratic"]),
        "indirect": rng.choice(["anchored", "anchored", "replace"]),
        "max_changes": rng.choice([None, None, 0, 1, 2, 3]),
        "features": {
            k: v for part in rng.sample(OVERRIDES, rng.randrange(4)) for k, v in part.items()
        },
    }


@pytest.mark.parametrize("count", [24, pytest.param(120, marks=pytest.mark.slow)])
def test_every_plan_keeps_the_rules(either, solver, count):
    with_changes = 0
    for seed in range(count):
        request = random_request(seed) | solver
        plan = either.recommend(**request)
        check_plan(either, request, plan)
        with_changes += bool(plan.changes)
    assert with_changes > count * 5 / 12


def test_the_rules_hold_on_the_bundled_model(cvd, solver):
    request = {"instance": cvd.describe().example} | solver
    plan = cvd.recommend(**request)
    check_plan(cvd, request, plan)
    assert plan.changes


@pytest.fixture(scope="module", params=["formula", "blend"])
def with_actions(request):
    """The same model twice: the second also has an action that nobody can afford."""
    spec = clinic.BY_FORMULA if request.param == "formula" else clinic.by_forest(blend=True)
    if request.param == "formula":
        spec = spec | {"target": {"column": "ill", "avoid": True}}
    dear = {"dear": {"cost": 1e6, "add": {"pressure": -20, "ldl": -30}, "when": "age > 50"}}
    table = clinic.table(600)
    return [
        nextbest.train(spec | {"actions": clinic.ACTIONS | more}, data=table) for more in ({}, dear)
    ]


def test_a_plan_with_actions_and_ratios_is_one_that_the_spec_allows(with_actions, solver):
    model = with_actions[0]
    for person in clinic.people(3, 2).to_dict("records"):
        risks, costs, _ = clinic.every_plan(person, lambda each: model.predict(each).risk)
        plan = model.recommend(person, **solver)
        assert (np.isclose(risks, plan.risk_after) & np.isclose(costs, plan.cost)).any()
        assert plan.risk_after < plan.risk_before


@pytest.mark.parametrize("gaps", [(), ("ldl", "walks"), ("age", "pressure", "salt")])
def test_an_action_that_cannot_be_taken_changes_nothing(with_actions, solver, gaps):
    for person in clinic.people(4, 3).drop(columns=list(gaps)).to_dict("records"):
        without, with_it = (
            model.recommend(person, impute=True, **solver).model_dump(
                exclude={"model_version", "not_taken"}
            )
            for model in with_actions
        )
        assert with_it == without
        assert not {change["feature"] for change in without["changes"]} & set(gaps)
        assert without["cost"] <= without["budget"]


def test_the_same_request_gets_the_same_answer_under_load(model, solver):
    requests = [random_request(seed) | solver for seed in range(6)]
    alone = [model.recommend(**request) for request in requests]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda request: model.recommend(**request), requests * 3)) == alone * 3


def test_an_imputed_value_is_never_advised_on(model, solver):
    for person in people(5):
        known = {name: person[name] for name in ("age", "pressure", "fibre")}
        plan = model.recommend(known, impute=True, budget=100, **solver)
        assert {change.feature for change in plan.changes} <= {"fibre"}
        assert plan.imputed.keys() == FEATURES.keys() - known.keys()


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"features": {name: {"locked": True} for name in DIRECT}}, "nothing_can_change"),
        ({"budget": 1e-9, "features": {"dose": {"locked": True}}}, "budget_too_small"),
    ],
)
def test_nothing_to_do_is_a_plan_with_its_reason(model, solver, fields, code):
    plan = model.recommend(model.describe().example, **fields, **solver)
    assert (plan.changes, plan.effects, plan.cost) == ([], [], 0)
    assert [warning.code for warning in plan.warnings] == [code]


def test_a_risk_that_nothing_lowers_gets_no_changes(train, solver):
    """Every fitness on the roulette wheel is zero."""
    features = {"x": {"role": "direct", "cost_up": 0}, "z": {}}
    forest = {"n_estimators": 3, "bootstrap": False, "max_features": 2}
    spec = {
        "target": {"column": "y", "avoid": 1},
        "recommend": QUICK | {"forest": forest},
        "features": features,
    }
    model = train(spec, "x,z,y\n" + "".join(f"{i // 2},{i % 2},{i % 2}\n" for i in range(40)))
    plan = model.recommend({"x": 0, "z": 1}, **solver)
    assert (plan.risk_after, plan.changes, plan.warnings[0].code) == (1, [], "no_gain")


@pytest.mark.parametrize(("cost_function", "budget"), [("linear", 0.3), ("quadratic", 0.09)])
def test_a_plan_may_spend_exactly_the_budget(train, solver, cost_function, budget):
    features = {"x": {"role": "direct", "cost_up": 1, "step": 0.1, "scale": 1}}
    spec = {"target": {"column": "y", "avoid": 1}, "recommend": QUICK, "features": features}
    model = train(spec, "x,y\n" + "".join(f"{i / 10},{int(i < 3)}\n" for i in range(10)) * 20)
    plan = model.recommend({"x": 0}, budget=budget, cost_function=cost_function, **solver)
    assert (plan.instance_after, plan.cost) == ({"x": 0.3}, pytest.approx(budget))
    assert plan.cost <= budget


def test_the_frontier_keeps_the_rules_and_never_rises(either, solver):
    budgets = [1.2, 0, 0.3, 5, 0.3, 0.05, 2]
    for seed in range(12):
        request = random_request(seed) | solver
        if seed % 3 == 0 and not SOLVERS[solver["solver"]].is_the_papers:
            request["target_risk"] = 0.4
        del request["budget"]
        plans = either.frontier(**request, budgets=budgets).plans
        for budget, plan in zip(budgets, plans, strict=True):
            check_plan(either, request | {"budget": budget}, plan)
        risks = [plan.risk_after for plan in sorted(plans, key=lambda plan: plan.budget)]
        assert risks == sorted(risks, reverse=True)


def test_alternatives_keep_the_rules_and_use_different_features(either, solver):
    found = 0
    for seed in range(8):
        request = {"instance": someone(seed), "max_changes": 2, "max_alternatives": 3} | solver
        plan = either.recommend(**request)
        plans = [plan, *plan.alternatives]
        assert len(plans) <= 4
        found += len(plan.alternatives)
        for each in plans:
            check_plan(either, request, each)
        assert len({frozenset(change.feature for change in each.changes) for each in plans}) == len(
            plans
        )
        assert [each.risk_after for each in plans] == sorted(each.risk_after for each in plans)
        assert all(
            other.changes and not other.optimal and not other.alternatives for other in plans[1:]
        )
    assert found >= 8


@pytest.mark.parametrize("fault", ["off its steps", "beyond its limits", "over the budget"])
def test_an_infeasible_point_never_becomes_a_plan(model, monkeypatch, fault):
    def solve(problem, _):
        levers, point = problem.feasible.levers, problem.feasible.start.copy()
        point[0] += {"off its steps": -0.5, "beyond its limits": 1, "over the budget": 0}[fault]
        return Solution(np.array(levers["high"]) if fault == "over the budget" else point)

    monkeypatch.setitem(SOLVERS, "lvp_bi", Solver(solve))
    person = people(1)[0] | {"smokes": 20, "fibre": 0, "sleep": 6}
    with pytest.raises(RuntimeError, match="infeasible"):
        model.recommend(person, solver="lvp_bi", budget=1)
