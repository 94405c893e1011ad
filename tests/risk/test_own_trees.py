"""Compiled boosting and pipelines, against their own predict_proba."""

import json
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, early_stopping
from sklearn import ensemble, preprocessing
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import nextbest
from tests.recommend.rules import check_plan, move_cost

FEATURES = {
    "u": {"role": "direct", "cost_up": 6, "cost_down": 6, "step": 0.25, "max": 1e30},
    "visits": {"type": "integer", "role": "direct", "cost_down": 3, "min": 0},
    "big v": {},
    "site": {"type": "integer"},
    "dose": {"type": "ordinal", "values": [-1, 0.5, 20], "role": "direct", "cost_up": 1},
    "diet": {"type": "category", "role": "direct", "cost_switch": 0.5},
}
pytestmark = pytest.mark.filterwarnings("ignore:.*booster=.* is deprecated")
NUMBERS, LISTED = ["u", "visits", "big v"], ["site", "dose", "diet"]
XGB, LGBM = {"n_estimators": 15, "n_jobs": 1}, {"n_estimators": 15, "n_jobs": 1, "verbose": -1}
BOOSTERS = {
    "gradient": ensemble.GradientBoostingClassifier(n_estimators=15, random_state=0),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=15),
    "xgboost": XGBClassifier(**XGB),
    "lightgbm": LGBMClassifier(**LGBM),
}
TREES = BOOSTERS | {"forest": ensemble.RandomForestClassifier(5, random_state=0)}


@cache
def data(classes=2):
    rng, size = np.random.default_rng(0), 400
    rows = pd.DataFrame(
        {
            "u": rng.normal(size=size).round(2) * (rng.random(size) < 0.8),
            "visits": rng.integers(0, 6, size),
            "big v": rng.normal(1e6, 1e4, size),
            "site": rng.choice([1, 2, 3, 7], size),
            "dose": rng.choice([-1, 0.5, 20], size),
            "diet": rng.choice(["meat", "fish", "plants", "None"], size),
        }
    )
    score = rows.u + (rows["big v"] - 1e6) / 1e4 + rows.visits / 2 + rng.normal(size=size)
    score += 2.0 * (rows.site == 2) + 2.0 * (rows.dose == 0.5) + 2.0 * (rows.diet == "meat")
    score += 3.0 * (rows.visits == 0) + 2.0 * (rows.u == 0)
    return rows, pd.qcut(score, classes, labels=False)


def adopt(estimator, rows, labels, features=FEATURES, lines=None):
    spec = {"name": "own", "target": {"column": "y", "avoid": 1}}
    spec["features"] = {name: features[name] for name in rows}
    progress = None if lines is None else lines.append
    return nextbest.train(spec, data=rows.assign(y=labels), estimator=estimator, progress=progress)


def assert_compiled_and_equal(model, estimator, rows):
    assert model.describe().recommend.path == "compiled"
    ours = [list(model.predict(row).probabilities.values()) for row in rows.to_dict("records")]
    tolerance = 1e-6 if "XGB" in repr(estimator) else 1e-12
    np.testing.assert_allclose(ours, estimator.predict_proba(rows), rtol=0, atol=tolerance)


def rows_at_jumps(estimator, rows, count=25):
    """The two neighbouring floats at which the estimator's own answer jumps, found by halving."""
    names, some = ["u", "big v"], pd.concat([rows[:count]] * 2, ignore_index=True)

    def at(values):
        return some.assign(**dict(zip(names, values.T, strict=True)))

    # The first copy of the rows moves in one feature, and the second in the other.
    low, moves = some[names].to_numpy(), np.eye(2, dtype=bool).repeat(count, axis=0)
    high = np.where(moves, np.tile(rows[names][count : 2 * count], (2, 1)), low)
    first = estimator.predict_proba(some)[:, :1]
    for _ in range(60):
        middle = (low + high) / 2
        is_same = estimator.predict_proba(at(middle))[:, :1] == first
        low, high = np.where(is_same, middle, low), np.where(is_same, high, middle)
    return pd.concat([at(low), at(high)])


def odd_rows(rows):
    tiny = [0.0, 5e-324, -1e-50, 1e-35, -float(np.float32(1e-35)), 1e-30, 1e30]
    return pd.concat([rows[:5].assign(u=value) for value in tiny])


def columns(numbers, listed, **options):
    return make_column_transformer((listed, LISTED), (numbers, NUMBERS), **options)


def one_hot(**options):
    return preprocessing.OneHotEncoder(handle_unknown="ignore", **options)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", BOOSTERS)
def test_boosting_agrees_even_on_thresholds(name, classes, tmp_path):
    rows, labels = data(classes)
    rows = rows.drop(columns="diet")
    estimator = clone(BOOSTERS[name]).fit(rows, labels)
    adopt(estimator, rows, labels).save(tmp_path)
    tried = pd.concat([rows[:50], rows_at_jumps(estimator, rows), odd_rows(rows)])
    assert_compiled_and_equal(nextbest.load(tmp_path), estimator, tried)
    assert not list(tmp_path.glob("estimator*")), "a compiled model needs no foreign pickle"


PREPARATIONS = {
    "scaled": columns(
        make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler()),
        one_hot(drop="first", sparse_output=False),
    ),
    "sparse": columns("passthrough", one_hot(), sparse_threshold=1),
    "zero is missing": columns(
        make_pipeline(SimpleImputer(missing_values=0), preprocessing.MinMaxScaler(clip=True)),
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    ).set_output(transform="pandas"),
}


@pytest.mark.filterwarnings("ignore:Found unknown categories", "ignore:X does not have valid")
@pytest.mark.parametrize(
    ("name", "preparation"),
    [
        ("gradient", "scaled"),
        ("forest", "sparse"),
        ("histogram", "zero is missing"),
        *product(["xgboost", "lightgbm"], ["sparse", "zero is missing"]),
    ],
)
@pytest.mark.slow
def test_a_pipeline_is_folded_into_the_trees(name, preparation):
    rows, labels = data(3)
    estimator = clone(make_pipeline(PREPARATIONS[preparation], TREES[name])).fit(rows, labels)
    tried = [rows[:80], rows_at_jumps(estimator, rows), odd_rows(rows), rows[:9].assign(site=5)]
    assert_compiled_and_equal(adopt(estimator, rows, labels), estimator, pd.concat(tried))


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.GradientBoostingClassifier(n_estimators=9, loss="exponential", init="zero"),
        XGBClassifier(**XGB, missing=0),
        XGBClassifier(**XGB, booster="dart", rate_drop=0.3, base_score=0.2),
        XGBClassifier(**XGB, num_parallel_tree=3, subsample=0.5),
        LGBMClassifier(**LGBM, zero_as_missing=True, sigmoid=0.7),
        LGBMClassifier(**LGBM, boosting_type="rf", subsample=0.6, subsample_freq=1),
        GridSearchCV(ensemble.ExtraTreesClassifier(4), {"max_depth": [3, 5]}, cv=2),
        make_pipeline(preprocessing.QuantileTransformer(n_quantiles=50), TREES["gradient"]),
        make_pipeline(preprocessing.RobustScaler(), "passthrough", TREES["histogram"]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_libraries_options(estimator):
    rows, labels = data()
    rows = rows.drop(columns="diet")
    estimator = clone(estimator).fit(rows, labels)
    tried = pd.concat([rows[:100], odd_rows(rows)])
    assert_compiled_and_equal(adopt(estimator, rows, labels), estimator, tried)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set'")
def test_early_stopping_keeps_the_best_rounds_only():
    rows, labels = data()
    rows = rows[NUMBERS]
    fit = {"X": rows[:200], "y": labels[:200], "eval_set": [(rows[200:], labels[200:])]}
    for estimator in (
        XGBClassifier(early_stopping_rounds=5, n_jobs=1).fit(**fit, verbose=False),
        LGBMClassifier(learning_rate=0.5, verbose=-1).fit(**fit, callbacks=[early_stopping(5)]),
    ):
        assert_compiled_and_equal(adopt(estimator, rows, labels), estimator, rows[:50])


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("name", ["histogram", "xgboost", "lightgbm"])
def test_pandas_categories(name, ordered):
    rows, labels = data()
    diet = pd.CategoricalDtype(["plants", "None", "meat", "fish"], ordered)
    rows = rows.astype({"diet": diet, "site": "category"})
    options = {"xgboost": {"enable_categorical": True}, "lightgbm": {"min_data_per_group": 5}}
    estimator = clone(TREES[name]).set_params(**options.get(name, {})).fit(rows, labels)
    model = adopt(estimator, rows, labels, FEATURES | {"site": {"type": "category"}})
    assert_compiled_and_equal(model, estimator, rows[:100])


def test_xgboost_rows_on_its_own_thresholds():
    rows, labels = data()
    rows = rows[NUMBERS]
    estimator = clone(TREES["xgboost"]).fit(rows, labels)
    trees = json.loads(estimator.get_booster().save_raw("json"))["learner"]["gradient_booster"]
    tried = [
        rows[:3].assign(u=value)
        for tree in trees["model"]["trees"][:4]
        for at, value in zip(tree["split_indices"], tree["split_conditions"], strict=True)
        if at == 0
    ]
    assert_compiled_and_equal(adopt(estimator, rows, labels), estimator, pd.concat(tried))


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (make_pipeline(PCA(2), TREES["forest"]), "its PCA is no scaler"),
        (LGBMClassifier(**LGBM, linear_tree=True), "linear models"),
        (XGBClassifier(**XGB, booster="gblinear"), "it is linear"),
        (ensemble.GradientBoostingClassifier(n_estimators=3, init=LogisticRegression()), "`init`"),
        (ensemble.HistGradientBoostingClassifier(categorical_features=["site"]), "'site' for a"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_compiled_is_called_and_says_why(estimator, reason):
    rows, labels = data()
    rows, lines = rows[["u", "site"]], []
    estimator = clone(estimator).fit(rows, labels)
    model = adopt(estimator, rows, labels, lines=lines)
    assert model.describe().recommend.path == "batched"
    assert reason in "\n".join(lines)
    assert model.predict(rows[:1]).risk == pytest.approx(estimator.predict_proba(rows[:1])[0, 1])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("searching", [False, True])
def test_plans_on_boosting_match_brute_force(classes, searching, monkeypatch):
    if searching:
        monkeypatch.setattr("nextbest.plan.solvers.auto._ENUMERATION_SECONDS", 1e-5)
    rows, labels = data(classes)
    estimator = clone(make_pipeline(PREPARATIONS["scaled"], TREES["gradient"])).fit(rows, labels)
    model = adopt(estimator, rows, labels)
    features = {feature.name: feature for feature in model.describe().features}
    for person in rows[:8].to_dict("records"):
        moves = {
            name: {person[name]: 0} | allowed_moves(features[name], person[name])
            for name in ("u", "visits", "dose", "diet")
        }
        plans = pd.DataFrame(product(*moves.values()), columns=list(moves))
        costs = sum(plans[name].map(moves[name]) for name in moves)
        plans, costs = plans[costs <= 1], costs[costs <= 1]
        risks = estimator.predict_proba(pd.DataFrame(person, plans.index).assign(**plans))[:, 1]
        target = (risks.min() + risks[0]) / 2 + 1e-9
        for solver in ("auto", "exact"):
            request = {"instance": person, "budget": 1, "solver": solver}
            plan = model.recommend(**request)
            check_plan(model, request, plan)
            assert plan.optimal or solver == "auto"
            assert plan.risk_after == pytest.approx(risks.min(), abs=1e-9 if plan.optimal else 0.01)
            plan = model.recommend(**request, target_risk=target)
            least = costs[risks <= target].min()
            assert plan.target_reached
            assert plan.cost == pytest.approx(least, abs=1e-9 if plan.optimal else 0.05)


def allowed_moves(feature, start):
    values = feature.values or np.arange(-4, 6, feature.step).tolist()
    costs = {value: move_cost(feature, start, value, {}, 2) for value in values if value != start}
    return {value: cost for value, cost in costs.items() if cost is not None}


def test_float32_columns_stay_float32_through_a_scaler():
    rows, labels = data()
    rows = rows[NUMBERS].astype("float32")
    estimator = make_pipeline(preprocessing.StandardScaler(), clone(TREES["xgboost"]))
    assert_compiled_and_equal(adopt(estimator.fit(rows, labels), rows, labels), estimator, rows)


def test_strict_encoders_on_bounded_integers_and_steep_power_transforms():
    rows, labels = data()
    rows = rows[["visits", "big v"]]
    steps = (
        (preprocessing.OneHotEncoder(), ["visits"]),
        (preprocessing.PowerTransformer(), ["big v"]),
    )
    estimator = make_pipeline(make_column_transformer(*steps), clone(TREES["forest"]))
    features = FEATURES | {"visits": {"type": "integer", "min": 0, "max": 5}}
    model = adopt(estimator.fit(rows, labels), rows, labels, features)
    assert_compiled_and_equal(model, estimator, rows[:100])


def test_pandas_categories_reach_a_booster_inside_a_wrapper():
    rows, labels = data()
    rows = rows[["u", "diet"]].astype({"diet": "category"})
    booster = XGBClassifier(**XGB, enable_categorical=True)
    scaled = make_column_transformer(
        (preprocessing.StandardScaler(), ["u"]), remainder="passthrough"
    )
    pipeline = make_pipeline(scaled.set_output(transform="pandas"), booster).fit(rows, labels)
    assert_compiled_and_equal(adopt(pipeline, rows, labels), pipeline, rows[:40])
    calibrated = CalibratedClassifierCV(TREES["lightgbm"], cv=2).fit(rows, labels)
    risks = adopt(calibrated, rows, labels).recommend_table(rows[:9], budget=0).risk_before
    np.testing.assert_allclose(risks, calibrated.predict_proba(rows[:9])[:, 1])


def encoding(name):
    encoder = make_pipeline(SimpleImputer(strategy="constant"), one_hot())
    return make_pipeline(make_column_transformer((encoder, [name])), clone(TREES["forest"]))


def test_a_category_that_pandas_read_as_missing_is_passed_as_missing(tmp_path):
    rows, labels = data()
    rows[["diet"]].assign(y=labels).to_csv(tmp_path / "t.csv", index=False)
    as_read = pd.read_csv(tmp_path / "t.csv")[["diet"]]
    estimator = encoding("diet").fit(as_read, labels)
    diet = FEATURES["diet"] | {"values": ["meat", "fish", "plants", "None"]}
    spec = {"name": "own", "target": {"column": "y", "avoid": 1}, "features": {"diet": diet}}
    model = nextbest.train(spec, data=tmp_path / "t.csv", estimator=estimator)
    risks = model.recommend_table(rows[:30], budget=0).risk_before
    np.testing.assert_allclose(risks, estimator.predict_proba(as_read[:30])[:, 1])


@pytest.mark.parametrize(
    ("name", "fitted", "message"),
    [
        (
            "site",
            lambda rows, y: encoding("site").fit(rows.astype(str), y),
            "'site' as '1'.*the type category",
        ),
        ("diet", lambda rows, y: encoding("diet").fit(rows.replace("fish", "cod"), y), "'cod'"),
        ("u", lambda rows, y: LogisticRegression().fit(rows, 1 - y), "the lower risk"),
        (
            "u",
            lambda rows, y: make_pipeline(
                preprocessing.FunctionTransformer(lambda table: table), LogisticRegression()
            ).fit(rows, y),
            "cannot be pickled",
        ),
    ],
)
def test_an_estimator_that_would_misread_the_spec_is_refused(name, fitted, message):
    rows, labels = data()
    with pytest.raises(nextbest.SpecError, match=message):
        adopt(fitted(rows[[name]], labels), rows[[name]], labels)
