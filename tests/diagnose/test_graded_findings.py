"""The logistic class model, against scikit-learn and against made-up truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nextbest
from nextbest.spec.model_toml import Spec
from nextbest.training.data.reading import read_dataset
from nextbest.training.diagnosis.binning import fit_bins
from nextbest.training.diagnosis.latent_traits import fit_latent_traits
from nextbest.training.diagnosis.logistic import Ridge, fit_regression
from tests.diagnose.clinic import SPEC, chance, clinic, posteriors


@pytest.fixture(scope="module")
def graded():
    return nextbest.train(SPEC, data=clinic(500))


def test_with_every_finding_it_is_as_good_as_logistic_regression(graded):
    seen, unseen = clinic(500), clinic(3000, seed=1)
    reference = make_pipeline(StandardScaler(), LogisticRegression())
    reference.fit(seen.drop(columns="y"), seen.y)
    best = log_loss(unseen.y, reference.predict_proba(unseen.drop(columns="y")))
    assert graded.describe().quality.beliefs.kind == "logistic"
    assert log_loss(unseen.y, posteriors(graded, unseen)) < best + 0.01


def test_a_more_extreme_result_never_counts_for_less(graded):
    for known in clinic(20, seed=2).drop(columns=["y", "glucose"]).to_dict("records"):
        for count in range(len(known) + 1):
            some = dict(list(known.items())[:count])
            chances = [chance(graded, some | {"glucose": value}) for value in range(50, 210, 10)]
            assert chances == sorted(chances)
            assert len(set(chances)) > 8


def test_correlated_findings_count_for_what_they_tell_alone(graded):
    unseen = clinic(20_000, seed=1)
    for name in ("glucose", "bmi"):
        alone = LogisticRegression().fit(unseen[[name]], unseen.y)
        values = unseen[[name]].quantile([0.1, 0.5, 0.9])
        ours = [chance(graded, {name: value}) for value in values[name]]
        assert ours == pytest.approx(alone.predict_proba(values)[:, 1], abs=0.07)


def test_a_finding_that_is_bad_at_both_ends_is_learned():
    table, rng = clinic(800), np.random.default_rng(3)
    table["pulse"] = rng.normal(80, 15, len(table)).round()
    score = (table.glucose - 120) / 25 + abs(table.pulse - 80) / 7 - 2
    model = nextbest.train(SPEC, data=table.assign(y=rng.random(len(table)) < expit(score)))
    low, middle, high = (model.diagnose({"pulse": p}).posterior["true"] for p in (50, 80, 110))
    assert min(low, high) > middle + 0.3


def test_the_latent_class_model_is_the_regression_with_the_true_prevalence(tmp_path):
    table = clinic(300).assign(y=lambda t: np.digitize(t.bmi + t.glucose / 9, [40, 48]))
    table.loc[::5, "age"] = np.nan
    data = read_dataset(Spec.model_validate(SPEC), tmp_path, table)
    regression = fit_regression(data, fit_bins(data, "fine"), Ridge(1, by_rank=False))
    model, rows = fit_latent_traits(data, regression), data.imputed_rows()
    weights = np.array([model.component_weights(row) for row in model.bins.answers(rows)])
    gaps = np.log(model.class_posterior(weights)) - regression.log_posterior(rows)
    gaps -= gaps[:, :1]
    assert gaps == pytest.approx(np.tile(gaps[0], (300, 1)), abs=1e-6)
    assert np.abs(gaps).max() < 0.1
    assert model.class_prior == pytest.approx(np.bincount(data.labels) / 300)


@pytest.mark.parametrize("policy", ["auto", "ifco"])
def test_stated_cuts_are_among_the_bins(policy):
    features = {"glucose": {"cuts": [126, 100, 400]}}
    model = nextbest.train(SPEC | {"features": features}, data=clinic(300))
    step = model.diagnose(unavailable=["age", "bmi", "marker"], policy=policy)
    assert {100, 126, 400} <= {answer.up_to for answer in step.question.answers}
    chances = [answer.posterior["1"] for answer in step.question.answers]
    assert policy == "ifco" or np.diff(chances).min() > -1e-9


@pytest.mark.parametrize(
    ("feature", "message"),
    [({"cuts": [7], "min": 20}, "check their unit"), ({"cuts": [1], "type": "boolean"}, "apply")],
)
def test_bad_cuts_are_refused(feature, message):
    with pytest.raises(nextbest.SpecError, match=message):
        nextbest.train(SPEC | {"features": {"glucose": feature}}, data=clinic(50))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e20])
def test_odd_columns_give_finite_chances(scale):
    table = clinic(120).assign(same=5.0, spike=lambda t: (t.index > 112) * t.index)
    table["glucose"] *= scale
    table.loc[0, "bmi"], table.loc[3:, "age"] = 1e9, np.nan
    model = nextbest.train(SPEC, data=table)
    assert 0.1 < chance(model, {"glucose": 100 * scale}) < chance(model, {"glucose": 170 * scale})


def test_st_depression_is_graded(cleveland):
    chances = [
        cleveland.diagnose({"st_depression": mm}).posterior["disease"] for mm in (0, 1, 1.7, 3)
    ]
    assert np.diff(chances).min() > 0.05


def test_findings_that_the_table_says_nothing_of_get_no_figure(graded):
    step = graded.diagnose({"glucose": 330})
    assert (step.applies, step.action, step.posterior) == (False, "refer", None)
    assert [(w.code, w.features) for w in step.warnings] == [("unusual_findings", ["glucose"])]
    people = clinic(300, seed=4).drop(columns="y").to_dict("records")
    assert np.mean([graded.diagnose(person).applies for person in people]) > 0.98


def test_a_rare_pair_of_findings_keeps_its_figure_and_an_unseen_value_does_not():
    table = pd.DataFrame({"height": np.linspace(50, 190, 200), "y": np.arange(200) % 2, "k": "a"})
    features = {"k": {"type": "category", "values": ["a", "b"]}}
    model = nextbest.train(
        SPEC | {"features": features}, data=table.assign(weight=table.height / 2)
    )
    rare, unseen = model.diagnose({"height": 55, "weight": 94}), model.diagnose({"k": "b"})
    assert (rare.applies, rare.warnings[0].features) == (True, ["height", "weight"])
    assert (unseen.applies, unseen.posterior, unseen.warnings[0].features) == (False, None, ["k"])
