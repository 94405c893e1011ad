"""Indicated and fixed steps, tags, notices and `not_taken`, against every plan tried by hand."""

import random
from itertools import combinations

import pytest

import nextbest
from nextbest import RequestError, SpecError
from nextbest.plan.solvers import SOLVERS
from tests.recommend import test_actions as clinic

RISK = 0.3
PERSON = {"age": 60, "ill": True}


def pill(ratio, cost=1, **keys):
    return {"hazard_ratio": {"value": ratio}, "cost": cost, **keys}


def due(ratio, cost=1, **keys):
    return pill(ratio, cost, indicated_when="ill", **keys)


def trained(actions, **keys):
    features = {"age": {"usual": [40, 80]}, "ill": {"type": "boolean", "usual": 0.2}}
    spec = {"name": "m", "recommend": {"formula": f"{RISK} + 0 * age"}, "features": features}
    return nextbest.train(spec | {"actions": actions} | keys)


def taken(plan):
    return {action.action for action in plan.actions}


def reasons(plan):
    return {each.action: each.reason for each in plan.not_taken}


def random_problem(seed):
    rng = random.Random(seed)
    actions = {
        f"a{i}": (due if rng.random() < 0.5 else pill)(
            rng.choice([1, 1.1, rng.uniform(0.5, 1), rng.uniform(0.5, 1)]),
            rng.choice([0, 0.5, 1, 1.5]),
            **rng.choice([{}, {"group": "x"}, {"group": "y"}]),
        )
        for i in range(6)
    }
    fixed = rng.sample(list(actions), rng.choice([0, 0, 1]))
    request = {"max_changes": rng.choice([None, None, 0, 1, 2])}
    return actions, fixed, request | {"actions": {name: {"required": True} for name in fixed}}


def allowed_plans(actions, fixed, budget, max_changes):
    """By its set of actions, the risk of every plan that pays first for what is indicated."""
    group = {name: action.get("group", name) for name, action in actions.items()}
    free = [name for name in actions if group[name] not in map(group.get, fixed)]
    is_due = [name for name in free if "indicated_when" in actions[name]]
    most = len(actions) if max_changes is None else max_changes

    def fits(names):
        return sum(actions[name]["cost"] for name in names) <= budget and len(names) <= most

    def cheapest(names):
        members = ([n for n in is_due if group[n] == each] for each in set(map(group.get, names)))
        return [min(each, key=lambda name: actions[name]["cost"]) for each in members]

    plans = {}
    for names in (c for size in range(7) for c in combinations(free, size)):
        paid = [name for name in names if name in is_due]
        left = [name for name in is_due if group[name] not in map(group.get, paid)]
        is_single = len(set(map(group.get, names))) == len(names)
        if is_single and fits(names) and not any(fits(cheapest([*paid, n])) for n in left):
            ratio = 1
            for name in (*names, *fixed):
                ratio *= actions[name]["hazard_ratio"]["value"]
            plans[frozenset((*names, *fixed))] = 1 - (1 - RISK) ** ratio
    return plans


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_pays_first_for_what_is_indicated_and_proofs_hold(solver):
    is_papers = SOLVERS[solver].is_the_papers
    options = {"max_iters": 3} if "max_iters" in SOLVERS[solver].options.model_fields else {}
    for seed in range(15 if is_papers else 80):
        actions, fixed, request = random_problem(seed)
        request |= {"solver": solver, "options": options, "max_alternatives": seed % 2}
        model, budgets = trained(actions), [0, 0.5, 1.5, 2, 3.5]
        plans = model.frontier(PERSON, budgets=budgets, **request).plans
        for plan in [*plans, model.recommend(PERSON, budget=2, **request)]:
            risks = allowed_plans(actions, fixed, plan.budget, request["max_changes"])
            assert plan.risk_after == pytest.approx(risks[frozenset(taken(plan))])
            assert plan.cost == sum(actions[name]["cost"] for name in taken(plan) - set(fixed))
            assert taken(plan) ^ reasons(plan).keys() == actions.keys()
            shares = sum(action.contribution for action in plan.actions)
            assert shares == pytest.approx(plan.risk_before - plan.risk_after)
            assert all(set(fixed) <= taken(other) for other in plan.alternatives)
            if not is_papers:
                assert (plan.optimal, plan.risk_after) == (True, pytest.approx(min(risks.values())))


def test_each_reason_for_leaving_an_action_out():
    actions = {
        "best": pill(0.5, group="g"),
        "weaker": pill(0.9, group="g"),
        "useless": pill(1, 0.1),
        "dear": pill(0.1, 9),
        "one_too_many": pill(0.8),
        "unwanted": pill(0.1, tags=["shots"]),
        "forbidden": pill(0.1, tags=["knives"]),
        "for_the_young": pill(0.1, when="age < 30"),
        "for_the_ill": pill(0.1, when="ill"),
    }
    model = trained(actions, rules={"r": {"lock": ["knives"]}})
    plan = model.recommend(
        {"age": 60}, impute=True, budget=1.5, actions={"shots": {"locked": True}}
    )
    assert list(reasons(plan).values()) == [
        *("not_best", "not_best", "budget", "budget"),
        *("refused", "rule", "not_eligible", "unknown_value"),
    ]


def test_an_indicated_step_may_gain_nothing_and_is_named_if_it_is_not_paid_for():
    model = trained({"review": {"indicated_when": "ill"}, "pill": pill(0.5, 0.5)})
    paid, unpaid = model.frontier(PERSON, budgets=[1, 0.5], max_alternatives=2).plans
    assert (taken(paid), paid.risk_after, paid.alternatives) == ({"review"}, RISK, [])
    assert (taken(unpaid), reasons(unpaid)) == ({"pill"}, {"review": "budget"})
    assert [(w.code, w.action) for w in unpaid.warnings] == [("indicated_not_taken", "review")]
    unsure = model.recommend({"age": 60}, impute=True)
    assert (taken(unsure), unsure.ask_next[0].feature) == ({"pill"}, "ill")


def test_a_target_is_reached_at_least_cost_beside_what_is_indicated():
    model = trained({"due": due(0.9), "mild": pill(0.6, 0.5), "strong": pill(0.2)})
    plans = [model.recommend(PERSON, budget=9, target_risk=risk) for risk in (0.5, 0.2)]
    assert [(taken(p), p.lower_bound) for p in plans] == [({"due"}, 1), ({"due", "mild"}, 1.5)]


def test_a_step_that_another_could_stand_in_for_still_gets_its_share():
    features = {"x": {"advise_min": 0, "hazard_ratio": {"value": 0.5, "per": -1}}}
    actions = {name: {"add": {"x": -1}, "indicated_when": "true", "cost": 0} for name in "ab"}
    spec = {"name": "m", "recommend": {"formula": "0.01"}, "features": features}
    plan = nextbest.train(spec | {"actions": actions | {"c": pill(0.5)}}).recommend({"x": 1})
    a, b, c = (action.contribution for action in plan.actions)
    assert a == b == pytest.approx(0.3 * (a + b + c), rel=0.1)


def test_under_min_benefit_only_the_given_steps_stay():
    actions = {"weak": due(0.999, group="g"), "better": due(0.99, 2, group="g")}
    model = trained(actions | {"extra": pill(0.99), "own": pill(1)})
    request = {"budget": 9, "actions": {"own": {"required": True}}}
    assert taken(model.recommend(PERSON, min_benefit=0.004, **request)) == {
        "better",
        "extra",
        "own",
    }
    plan = model.recommend(PERSON, min_benefit=0.01, **request)
    assert (taken(plan), reasons(plan)["extra"]) == ({"better", "own"}, "not_best")
    assert [warning.code for warning in plan.warnings] == ["below_min_benefit"]


def test_a_required_tag_takes_its_best_action_outside_the_budget():
    model = trained({"a": pill(0.9, 5, tags=["t"]), "b": pill(0.5, 7, tags=["t"]), "c": pill(0.7)})
    plan = model.recommend(PERSON, budget=1, actions={"t": {"required": True}})
    assert (taken(plan), plan.cost, reasons(plan)) == ({"b", "c"}, 1, {"a": "not_best"})


@pytest.fixture(scope="module", params=["formula", "forest"])
def ruled(request):
    rules = {"gently": {"require": "salt >= before.salt - 5"}}
    rules |= {"no_walks": {"when": "age > 80", "lock": ["walks"]}}
    if request.param == "formula":
        return nextbest.train(clinic.BY_FORMULA | {"rules": rules})
    return nextbest.train(clinic.by_forest() | {"rules": rules}, data=clinic.table(600))


def test_a_plan_of_ones_own_is_scored_with_its_effects(ruled):
    fixed = {"features": {"salt": {"value": 5.5}}, "actions": {"fish": {"required": True}}}
    plan = ruled.recommend(clinic.PERSON, budget=0, max_changes=0, **fixed)
    after = clinic.PERSON | {"salt": 5.5, "pressure": 143, "diet": "fish"}
    assert plan.instance_after == pytest.approx(after | {"load": 160 * 143 / 10000})
    assert (plan.risk_after, plan.cost) == (pytest.approx(ruled.predict(after).risk), 0)
    filled = ruled.recommend(clinic.PERSON, budget=1, **fixed)
    assert (filled.instance_after["salt"], filled.risk_after < plan.risk_after) == (5.5, True)
    assert reasons(filled)["cook"] == reasons(filled)["plants"] == "not_best"


@pytest.mark.parametrize(
    ("values", "fixed", "message"),
    [
        ({}, {"features": {"salt": {"value": 3}}}, "salt/value: .* break a rule"),
        ({}, {"features": {"salt": {"value": 10}}}, "salt/value: must lie from 2 to 9"),
        ({}, {"features": {"salt": {"value": "much"}}}, "salt/value: must be a number"),
        ({}, {"features": {"pressure": {"value": 120}}}, "value: applies only to direct"),
        ({}, {"features": {"salt": {"value": 6, "locked": True}}}, "also locks it"),
        ({"age": 84}, {"features": {"walks": {"value": True}}}, "a rule of the model locks"),
        ({"age": 84}, {"actions": {"swim": {"required": True}}}, "swim/required: .* not eligible"),
        (
            {},
            {"actions": {n: {"required": True} for n in ("fish", "plants")}},
            "exclude each other",
        ),
        ({}, {"actions": {"statins": {"required": True}}}, "is not an action or a tag"),
    ],
)
def test_what_is_fixed_is_never_outside_the_rules(ruled, values, fixed, message):
    with pytest.raises(RequestError, match=message):
        ruled.recommend(clinic.PERSON | values, **fixed)


def test_costs_ratios_and_notices_may_depend_on_the_person():
    personal = {"hazard_ratio": {"value": "age / 100"}, "cost": "(age - 20) / 40"}
    model = trained({"pill": personal | {"notice": "Mind the stairs.", "notice_when": "age > 70"}})
    young, old = (model.recommend(PERSON | {"age": age}) for age in (60, 80))
    assert (young.hazard_ratio, young.cost, young.warnings) == (pytest.approx(0.6), 1, [])
    assert (old.hazard_ratio, old.cost) == (pytest.approx(0.8), 1.5)
    assert [(w.action, w.message) for w in old.warnings] == [("pill", "Mind the stairs.")]
    with pytest.raises(RequestError, match="negative cost"):
        model.recommend(PERSON | {"age": 10})
    with pytest.raises(RequestError, match=r"actions\.pill\.hazard_ratio\.value no value above 0"):
        model.recommend(PERSON | {"age": 0})


def test_a_rule_may_read_the_risk_and_replace_the_plan():
    rules = {"high": {"when": "risk > age / 200", "replaces_plan": True, "message": "See someone."}}
    rules |= {"aside": {"message": "By the way."}}
    rules |= {"child": {"when": "age < 18", "out_of_scope": True, "message": "For adults."}}
    model = trained({"pill": due(0.5)}, rules=rules)
    low, high, child = (model.recommend(PERSON | {"age": age}) for age in (70, 40, 9))
    assert (taken(low), taken(high), taken(child)) == ({"pill"}, set(), {"pill"})
    assert ([w.message for w in high.warnings], reasons(high)) == (
        ["See someone."],
        {"pill": "rule"},
    )
    assert "high" in {warning.rule for warning in model.predict(PERSON | {"age": 40}).warnings}


@pytest.mark.parametrize(
    ("actions", "rules", "message"),
    [
        ({}, {"r": {"lock": ["shot"]}}, r"rules\.r\.lock: 'shot' is not .* or a tag"),
        ({}, {"r": {"when": "risk > 0.1", "require": "age > 0"}}, r"rules\.r\.when: cannot read"),
        ({}, {"r": {"replaces_plan": True, "when": "ill"}}, "rules.r: needs .* a message"),
        ({"b": pill(1, tags=["age"])}, {}, r"actions\.b\.tags: 'age' names a feature"),
        ({"b": pill(1, notice_when="ill")}, {}, "actions.b: notice_when needs a notice"),
        ({"b": pill(1, indicated_when="sick")}, {}, r"actions\.b\.indicated_when"),
        ({"b": pill(1, "-1")}, {}, r"actions\.b\.cost: is negative"),
        ({"b": pill("-0.5")}, {}, r"actions\.b\.hazard_ratio\.value: must be above 0"),
    ],
)
def test_a_bad_spec_is_refused_with_its_key(actions, rules, message):
    with pytest.raises(SpecError, match=message):
        trained({"a": pill(0.5, tags=["shots"])} | actions, rules=rules)
