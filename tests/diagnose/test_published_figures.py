"""Models with no table: a pre-test formula, and each test's likelihood."""

import numpy as np
import pytest

import nextbest
from nextbest.errors import RequestError, SpecError
from nextbest.training.evaluate.pathway import pathway_of
from tests.diagnose.oracle import Oracle


def spec_of(features=None, rules=None, **diagnose):
    return {
        "name": "stated",
        "diagnose": {
            "classes": ["ill", "well"],
            "pretest": {"ill": "age / 200"},
            "error_cost": 1000,
        }
        | diagnose,
        "features": {
            "age": {"min": 0, "max": 100, "price": 0},
            "scan": {"type": "boolean", "price": 50, "likelihood": {"ill": 0.9, "well": 0.1}},
            "swab": {"type": "boolean", "price": 10, "likelihood": {"ill": 0.7, "well": 0.2}},
        }
        | (features or {}),
        "rules": rules or {},
    }


def random_spec(seed, tests, most_values):
    rng = np.random.default_rng(seed)
    classes = [f"c{i}" for i in range(rng.integers(2, 4))]
    features = {}
    for at in range(tests):
        values = int(rng.integers(2, most_values + 1))
        shares = rng.dirichlet(np.full(values, 1.5), len(classes)).tolist()
        features[f"f{at}"] = {
            "type": "category",
            "values": list(range(values)),
            "price": round(rng.uniform(0, 6), 2),
            "likelihood": dict(zip(classes, shares, strict=True)),
        }
    pretest = rng.dirichlet(np.full(len(classes), 8))
    diagnose = {
        "classes": classes,
        "pretest": dict(zip(classes[:-1], pretest.tolist(), strict=False)),
        "error_cost": {
            t: {s: int(rng.integers(60, 200)) for s in classes if s != t} for t in classes
        },
        "refer_cost": 40,
        "one_of": [["f0", "f1"], ["f1", "f2"]],
        "not_after": {"f3": ["f4"]},
    }

    def joint(findings):
        chances = [[features[n]["likelihood"][c][v] for c in classes] for n, v in findings]
        return pretest * np.prod(chances, axis=0)

    return {"name": "random", "diagnose": diagnose, "features": features}, joint


class WithExclusions(Oracle):
    def price(self, name, findings):
        barring = {"f0": {"f1"}, "f1": {"f0", "f2"}, "f2": {"f1"}, "f3": {"f4"}}.get(name, set())
        return 1e9 if barring & dict(findings).keys() else super().price(name, findings)


@pytest.mark.parametrize(("seed", "budget"), [(0, 1e6), (1, 1e6), (2, 7), (3, 4)])
def test_following_it_costs_what_a_plain_dynamic_programme_says(seed, budget):
    spec, joint = random_spec(seed, tests=5, most_values=3)
    model, oracle = nextbest.train(spec), WithExclusions(spec, joint)
    cost = oracle.follow(lambda found, left: model.diagnose(found, budget_left=left), budget=budget)
    assert cost == pytest.approx(oracle.best(frozenset(), budget))


def test_ten_tests_are_planned_exactly_under_both_policies():
    spec, joint = random_spec(5, tests=10, most_values=2)
    model, best = nextbest.train(spec), WithExclusions(spec, joint).go_on(frozenset(), 9)
    for policy in ("auto", "ifco"):
        assert model.diagnose(policy=policy, budget_left=9).cost_to_continue == pytest.approx(best)
    assert nextbest.train(random_spec(6, tests=10, most_values=4)[0]).diagnose().optimal


def test_the_lookahead_keeps_to_one_of_too():
    tests = {f"t{at}": spec_of()["features"]["swab"] for at in range(20)}
    model = nextbest.train(spec_of(tests, one_of=[[*tests, "scan", "swab"]]))
    step = model.diagnose({"age": 100})
    assert not step.optimal
    assert step.cost_to_continue == pytest.approx(50 + 1000 * 0.1)


def test_the_formulas_findings_come_first_and_there_is_no_figure_until_then(tmp_path):
    nextbest.train(spec_of(advice={"ill": "Treat."})).save(tmp_path / "saved")
    model = nextbest.load(tmp_path / "saved")
    step = model.diagnose({"scan": True})
    assert (step.feature, step.pretest, step.posterior, step.diagnosis) == ("age", None, None, None)
    assert [answer.probability for answer in step.question.answers] == [None]

    step = model.diagnose({"age": 80, "scan": True, "swab": False})
    assert step.pretest == pytest.approx({"ill": 0.4, "well": 0.6})
    assert step.posterior["ill"] == pytest.approx(0.4 * 0.9 * 0.3 / (0.108 + 0.6 * 0.1 * 0.8))
    assert (step.diagnosis, step.advice) == ("ill", "Treat.")
    assert [(each.feature, each.weight) for each in step.evidence_for + step.evidence_against] == [
        ("scan", pytest.approx(np.log(9))),
        ("swab", pytest.approx(np.log(0.3 / 0.8))),
    ]


@pytest.mark.parametrize("prevalence", [0.2, {"ill": 0.2}, {"ill": 0.2, "well": 0.8}])
def test_a_prior_multiplies_the_odds_against_the_specs_prevalence(prevalence):
    model = nextbest.train(spec_of(prevalence=prevalence))
    step = model.diagnose({"age": 50}, prior={"ill": 0.5})
    assert step.pretest["ill"] == step.posterior["ill"] == pytest.approx(4 / 7)


def test_a_prior_is_refused_without_a_prevalence():
    with pytest.raises(RequestError, match="states no prevalence"):
        nextbest.train(spec_of()).diagnose({"age": 50}, prior={"ill": 0.5})


def test_a_perfect_test_gives_certainty_and_two_that_disagree_are_refused():
    perfect = {"type": "boolean", "likelihood": {"ill": 1, "well": 0}}
    model = nextbest.train(spec_of({"biopsy": perfect, "culture": perfect}))
    step = model.diagnose({"age": 10, "biopsy": True, "swab": False})
    assert (step.action, step.posterior) == ("classify", {"ill": 1, "well": 0})
    with pytest.raises(RequestError, match="no class allows") as refusal:
        model.diagnose({"age": 10, "biopsy": True, "culture": False, "swab": True})
    assert [f.pointer for f in refusal.value.faults] == ["/observed/biopsy", "/observed/culture"]
    with pytest.raises(RequestError, match="no class allows"):
        model.diagnose({"age": 0, "biopsy": True})


def test_two_results_of_one_list_are_flagged_and_a_rule_does_not_ask_for_the_second():
    model = nextbest.train(spec_of(one_of=[["scan", "swab"]], rules={"all": {"ask": ["scan"]}}))
    assert model.diagnose({"age": 90, "swab": True}).action == "classify"
    warnings = model.diagnose({"age": 90, "swab": True, "scan": True}).warnings
    assert [warning.code for warning in warnings] == ["overlapping_tests"]


def test_a_red_flag_in_a_tests_result_ends_the_interview_but_buys_no_test():
    rules = {"shadow": {"when": "scan", "replaces_plan": True, "message": "Admit now."}}
    model = nextbest.train(spec_of(rules=rules))
    assert model.diagnose({"age": 1}).action == "classify"
    step = model.diagnose({"scan": True})
    assert (step.action, step.advice, step.posterior) == ("refer", "Admit now.", None)


def test_the_pathway_goes_through_a_derived_test_and_an_unread_feature_is_named(caplog):
    high = {"role": "derived", "type": "boolean", "formula": "dimer > 500"}
    high["likelihood"] = {"ill": 0.99, "well": 0.01}
    model = nextbest.train(spec_of({"dimer": {"min": 0, "max": 9000}, "high": high, "spare": {}}))
    bands = pathway_of("stated", model.interviewer).bands
    assert {"high: yes", "high: no"} <= {band.after[0] for band in bands if band.after}
    assert "reads 'spare';" in caplog.text


def boolean(ill):
    return {"scan": {"type": "boolean", "likelihood": {"ill": ill, "well": 0.1}}}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (spec_of(boolean(1.2)), "features.scan.likelihood.ill"),
        (spec_of(boolean(-0.1)), "features.scan.likelihood.ill"),
        (
            spec_of(
                {"x": {"type": "category", "values": ["a", "b"], "likelihood": {"ill": [0.5, 0.7]}}}
            ),
            "features.x: likelihood.ill must add up to 1",
        ),
        (spec_of(pretest={"ill": "age / 99"}), "diagnose.pretest.ill: .* is 1.01 at age = 100"),
        (spec_of(pretest={"ill": "sqrt(age - 1) / 10"}), "diagnose.pretest.ill: .* undefined"),
        (spec_of({"age": {}}), "diagnose.pretest.ill: .* min and max"),
        (spec_of(pretest={"well": "0.5"}), "every class but the last"),
        (spec_of(pretest={"ill": "0.1 + scan / 2"}), "features.scan.likelihood: .* twice"),
        (spec_of(classes=["ill", "x", "well"], pretest={"ill": 0.6, "x": 0.6}), "1 at most"),
        (spec_of(classes=["ill", "fit"]), "features.scan.likelihood: must name each class"),
        (spec_of(one_of=[["scan", "swob"]]), "diagnose.one_of: .*swab"),
        (spec_of(advice={"sick": "Treat."}), "diagnose.advice.sick"),
        (spec_of(prevalence={"ill": 0.7, "well": 0.7}), "diagnose.prevalence"),
        (spec_of(min_recall={"ill": 0.9}), "min_recall is measured on a table"),
        (spec_of() | {"data": "rows.csv"}, "data cannot go with diagnose.pretest"),
    ],
)
def test_bad_figures_are_refused_by_their_key(spec, message):
    with pytest.raises(SpecError, match=message):
        nextbest.train(spec)


@pytest.mark.parametrize("age", [{}, {"min": 0, "max": 100}])
def test_a_sound_formula_is_not_refused_for_its_form(age):
    model = nextbest.train(spec_of({"age": age}, pretest={"ill": "exp(age) / (1 + exp(age))"}))
    assert model.diagnose({"age": 0}).pretest["ill"] == 0.5


def test_a_fault_too_narrow_for_training_to_find_gives_no_figure():
    model = nextbest.train(spec_of(pretest={"ill": "2 if age == 41.37 else 0.5"}))
    with pytest.raises(RequestError, match="no pre-test chance from 0 to 1"):
        model.diagnose({"age": 41.37})
