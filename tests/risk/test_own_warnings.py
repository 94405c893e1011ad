"""What is said of an estimator that misleads, crashes or cannot be loaded."""

import sys
import types

import joblib
import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import nextbest
from tests.risk.own import BOOLEAN, LikeCatBoost, behind, table, train

OVERRIDES = "imputation_overrides_estimator"


def codes(reply):
    return [warning.code for warning in reply.warnings]


def scaled(rows):
    return (rows - rows.mean()) / rows.std()


@pytest.mark.parametrize(
    ("estimator", "values", "symptom"),
    [
        (RandomForestClassifier(9, random_state=0), [60, 110, 80], "everyone in the table about"),
        (LogisticRegression(), [60, 110, 80], "about the same risk, 1.000"),
        (LogisticRegression(), [110, 10, 80, 90], "a risk of about 0 or 1"),
    ],
)
def test_a_scaler_that_was_left_out_is_warned_of(estimator, values, symptom, tmp_path):
    rows, labels = table(values)
    _, said = train(estimator.fit(scaled(rows), labels), rows.assign(y=labels), {}, tmp_path)
    assert (symptom in said, "Pipeline" in said) == (True, True)
    assert codes(nextbest.load(tmp_path).predict(rows[:1])) == ["estimator_saturated"]


def test_splits_beyond_the_tables_range_are_warned_of():
    rows, labels = table([0, 1])
    forest = RandomForestClassifier(9, min_samples_leaf=20, random_state=0)
    forest.fit(rows.assign(age=scaled(rows.age)), labels)
    _, said = train(forest, rows.assign(y=labels), BOOLEAN)
    assert "splits 'age' only outside the table's range" in said


def test_small_risks_of_a_rare_outcome_are_no_fault():
    rows, _ = table([1, 2, 3], size=2000)
    labels = (np.random.default_rng(1).random(2000) < (rows.age - 25) / 3000).astype(int)
    estimator = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, labels)
    assert np.ptp(estimator.predict_proba(rows)[:, 1]) < 0.03
    assert "Warning" not in train(estimator, rows.assign(y=labels), {})[1]


def test_a_warning_is_logged_if_nobody_follows_the_progress(caplog):
    rows, labels = table([60, 110, 80])
    spec = {"name": "own", "target": {"column": "y", "avoid": 1}, "other_features": {}}
    estimator = LogisticRegression().fit(scaled(rows), labels)
    nextbest.train(spec, data=rows.assign(y=labels), estimator=estimator)
    assert ["about the same risk" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    "estimator",
    [
        XGBClassifier(n_estimators=9),
        LGBMClassifier(n_estimators=9, verbose=-1),
        HistGradientBoostingClassifier(max_iter=9),
        LikeCatBoost(),
        make_pipeline(SimpleImputer(), LogisticRegression()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_imputing_for_a_model_that_handles_gaps_is_warned_of(estimator, tmp_path):
    rows, labels = table([1, np.nan, 3, 4, 5])
    _, said = train(estimator.fit(rows, labels), rows.assign(y=labels), {}, tmp_path)
    assert "Warning: the estimator has its own handling of empty cells in 'age', 'x'" in said
    model = nextbest.load(tmp_path)
    reply = model.predict({"age": 40}, impute=True)
    assert [(warning.code, warning.feature) for warning in reply.warnings] == [(OVERRIDES, "x")]
    assert reply.risk == pytest.approx(model.predict({"age": 40, "x": rows.x.median()}).risk)
    assert OVERRIDES in codes(model.recommend({"age": 40}, impute=True))
    assert codes(model.predict({"age": 40, "x": 3}, impute=True)) == []


def test_only_the_columns_that_it_imputes_are_warned_of():
    rows, labels = table([1, 9, 3])
    imputer = make_column_transformer((SimpleImputer(), ["x"]), remainder="passthrough")
    estimator = make_pipeline(imputer, LogisticRegression()).fit(rows, labels)
    model, _ = train(estimator, rows.assign(y=labels), {})
    assert codes(model.predict({"age": 40}, impute=True)) == [OVERRIDES]
    assert codes(model.predict({"x": 3}, impute=True)) == []


def step_in(module, monkeypatch):
    def unchanged(rows):
        return rows

    unchanged.__module__, unchanged.__qualname__ = module, "unchanged"
    if module not in sys.modules:
        monkeypatch.setitem(sys.modules, module, types.ModuleType(module))
    monkeypatch.setattr(sys.modules[module], "unchanged", unchanged, raising=False)
    return unchanged


@pytest.mark.parametrize(
    ("module", "remedy"), [("__main__", "into a module that can be"), ("my_steps", "PYTHONPATH")]
)
def test_code_that_is_missing_elsewhere_is_named(module, remedy, monkeypatch, tmp_path):
    rows, labels = table([1, 9, 3])
    estimator = behind(step_in(module, monkeypatch)).fit(rows, labels)
    joblib.dump(estimator, tmp_path / "own.joblib")
    model, said = train(estimator, rows.assign(y=labels), {}, tmp_path / "out")
    assert ("uses 'unchanged' from this script" in said) == (module == "__main__")
    assert model.predict(rows[:1]).risk == pytest.approx(estimator.predict_proba(rows[:1])[0, 1])

    monkeypatch.undo()
    with pytest.raises(nextbest.ModelFolderError, match=f"unchanged.*{module}.*{remedy}") as raised:
        nextbest.load(tmp_path / "out")
    assert "damaged" not in str(raised.value)
    own = {"estimator": str(tmp_path / "own.joblib")}
    with pytest.raises(nextbest.SpecError, match=remedy):
        train(None, rows.assign(y=labels), {}, recommend=own)


def crashes_at_99(rows):
    if (rows.x == 99).any():
        raise MemoryError("a patient's value")
    return rows


def test_a_crash_is_an_error_of_its_own_and_costs_only_that_person():
    rows, labels = table([1, 9, 3])
    model, _ = train(behind(crashes_at_99).fit(rows, labels), rows.assign(y=labels), {})
    people = rows[:3].assign(x=[1, 99, 3])
    with pytest.raises(nextbest.EstimatorError, match="fails with MemoryError") as raised:
        model.predict(people[1:2])
    assert isinstance(raised.value, nextbest.RequestError)
    assert (type(raised.value.__cause__), "patient" in str(raised.value)) == (MemoryError, False)
    results = model.recommend_table(people)
    assert results.risk_before.notna().tolist() == [True, False, True]
    assert "fails with MemoryError" in results.error[1]
