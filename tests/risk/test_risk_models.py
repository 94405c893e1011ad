"""Whatever the estimator, our probabilities are scikit-learn's."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import nextbest
from nextbest.api import Faults
from nextbest.person import read_person
from nextbest.spec.model_toml import checked_spec
from nextbest.training.data.reading import read_dataset
from nextbest.training.forest import grow
from tests.cohort import FEATURES, QUICK, cohort, cohort_spec, people

OWN = {
    "target": {"column": "y", "avoid": "b"},
    "recommend": {"estimator": "own.joblib"},
    "features": {
        "u": {"role": "direct", "cost_up": 1, "cost_down": 1},
        "v": {},
        "code": {
            "type": "category",
            "values": [30, 10, 20, 40],
            "role": "direct",
            "cost_switch": 1,
        },
    },
}


@pytest.fixture
def adopt(train, tmp_path):
    def adopt(estimator, table, spec=OWN):
        joblib.dump(estimator, tmp_path / "own.joblib")
        train(spec, table).save(tmp_path / "trained")
        return nextbest.load(tmp_path / "trained", trust_code=True)

    return adopt


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "u": rng.normal(size=300),
            "v": rng.normal(0, 1e4, 300),
            "code": rng.choice([10, 20, 30, 40], 300),
        }
    )
    score = table.u + table.v / 1e4 + table.code.isin([10, 30]) + rng.normal(size=300)
    return table.assign(y=np.array(["c", "a", "b"])[np.digitize(score, [0, 1])])


def assert_agrees(model, estimator, rows):
    ours = pd.DataFrame([model.predict(row).probabilities for row in rows.to_dict("records")])
    theirs = estimator.predict_proba(rows)
    np.testing.assert_allclose(ours[map(str, estimator.classes_)], theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize("share_changed", [0, 0.2, 1])
def test_rows_that_go_down_the_trees_together_get_their_own_risks(adopt, table, share_changed):
    inputs = table[["u", "v", "code"]]
    forest = RandomForestClassifier(5, random_state=0).fit(inputs, table.y)
    fitted = adopt(forest, table).fitted
    is_changed = np.random.default_rng(0).random(inputs.shape) < share_changed
    alike = inputs.where(is_changed, inputs.iloc[[0] * len(inputs)].to_numpy())
    rows = np.array(
        [read_person(fitted, p, False, Faults()).instance.row for p in alike.to_dict("records")]
    )
    for count in (1, 2, 63, 64, 65, 128, 300):
        expected = forest.predict_proba(alike[:count])[:, list(forest.classes_).index("b")]
        assert fitted.risk_model.risk(rows[:count]) == pytest.approx(expected, abs=1e-12)


def rows_on_thresholds(tree, rows):
    """Rows that reach a split, with a value on its threshold and on the floats all around it."""
    reached = tree.decision_path(rows.to_numpy()).toarray()
    result = []
    for node in np.flatnonzero(tree.tree_.children_left >= 0)[:40]:
        name, threshold = rows.columns[tree.tree_.feature[node]], tree.tree_.threshold[node]
        single = np.float32(threshold)
        singles = [float(np.nextafter(single, np.float32(side))) for side in (-np.inf, np.inf)]
        for centre in [threshold, *singles, *((float(single) + s) / 2 for s in singles)]:
            for value in (np.nextafter(centre, -np.inf), centre, np.nextafter(centre, np.inf)):
                if name != "code":
                    result.append(rows.iloc[reached[:, node].argmax()].to_dict() | {name: value})
    return pd.DataFrame(result)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(10, random_state=0),
        RandomForestClassifier(10, min_samples_leaf=5, random_state=0),
        ExtraTreesClassifier(10, random_state=0),
        DecisionTreeClassifier(random_state=0),
        ExtraTreeClassifier(max_leaf_nodes=30, random_state=0),
    ],
    ids=str,
)
def test_trees_are_compiled_and_agree_even_on_thresholds(adopt, table, estimator):
    rows = table[["code", "v", "u"]]  # Not the spec's order.
    model = adopt(estimator.fit(rows, table.y), table)
    assert model.describe().recommend.path == "compiled"
    first_tree = getattr(estimator, "estimators_", [estimator])[0]
    assert_agrees(model, estimator, pd.concat([rows, rows_on_thresholds(first_tree, rows)]))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.skipif(sklearn.__version__.startswith("1.9"), reason="needs scikit-learn 1.10")
@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier]
)
def test_categorical_splits_are_never_misread(adopt, table, kind):
    table = table.replace({"y": {"c": "a"}})
    rows = table.drop(columns="y")
    estimator = kind(categorical_features=["code"], max_depth=4, random_state=0).fit(rows, table.y)
    model = adopt(estimator, table)
    assert model.describe().recommend.path == "compiled"
    assert_agrees(model, estimator, rows)


class Hedged(DecisionTreeClassifier):
    def predict_proba(self, rows):
        return 0.9 * super().predict_proba(rows) + 0.1 / 3


def test_a_subclass_keeps_its_own_predictions(adopt, table):
    rows = table.drop(columns="y")
    estimator = Hedged().fit(rows, table.y)
    assert_agrees(adopt(estimator, table), estimator, rows[:20])


@pytest.mark.parametrize("walks", [{"yes": "yes", "no": "no"}, {"yes": 1, "no": 0}])
def test_a_pipeline_gets_values_as_it_was_fitted_on_them(adopt, walks):
    def as_fitted(rows):
        snores = rows.snores.map(lambda value: {"yes": 1, "no": 0}.get(value, value))
        walked = rows.walks.map(lambda value: walks["yes" if value in ("yes", True) else "no"])
        return rows[list(FEATURES)].assign(snores=snores, walks=walked)

    encoder = (OneHotEncoder(handle_unknown="ignore"), ["region", "stress", "diet", "walks"])
    pipeline = make_pipeline(
        make_column_transformer(encoder, remainder=StandardScaler()), LogisticRegression()
    ).fit(as_fitted(cohort()), cohort().ill)
    model = adopt(
        pipeline, as_fitted(cohort()).assign(ill=cohort().ill), cohort_spec(estimator="own.joblib")
    )
    assert model.describe().recommend.path == "batched"
    for person in people(3):
        plan = model.recommend(person)
        assert (
            plan.risk_after
            <= model.recommend(person, solver="ga", options={"max_iters": 30}).risk_after
        )
        risks = pipeline.predict_proba(as_fitted(pd.DataFrame([person, plan.instance_after])))[:, 1]
        assert [plan.risk_before, plan.risk_after] == pytest.approx(risks, abs=1e-9)
        assert plan.changes


@pytest.mark.parametrize(
    ("fitted", "message"),
    [
        (lambda t: DecisionTreeClassifier(), "must be a fitted classifier"),
        (lambda t: DecisionTreeClassifier().fit(t[["u", "v"]], t.y), "not fitted on.*'code'"),
        (lambda t: DecisionTreeClassifier().fit(t[["u", "v"]].assign(w=1), t.y), "takes 'w'"),
        (
            lambda t: DecisionTreeClassifier().fit(t[["u", "v", "code"]], t.y == "a"),
            "has the classes",
        ),
        (
            lambda t: DecisionTreeClassifier().fit(t[["v", "u", "code"]].to_numpy(), t.y),
            "without feature names",
        ),
    ],
)
def test_a_mismatched_estimator_is_refused_by_name(adopt, table, fitted, message):
    with pytest.raises(nextbest.SpecError, match=message):
        adopt(fitted(table), table[["v", "u", "code", "y"]])


def test_our_own_forest_is_scikit_learns_on_one_hot_columns(train, table):
    forest = {"n_estimators": 10, "min_samples_leaf": 2, "random_state": 3}
    model = train(OWN | {"recommend": QUICK | {"forest": forest}}, table)
    rows = np.column_stack([table.u, table.v, *(table.code == code for code in (30, 10, 20, 40))])
    expected = RandomForestClassifier(**forest).fit(rows, table.y).predict_proba(rows)[:, 1]
    risks = [model.predict(row).risk for row in table.drop(columns="y").to_dict("records")]
    np.testing.assert_allclose(risks, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("absent", [[], [1]], ids=["all classes", "a class is absent"])
def test_our_own_forest_is_exact_on_thresholds(table, tmp_path, absent):
    data = read_dataset(checked_spec(OWN | {"name": "own"}, "the spec"), tmp_path, table)
    estimator = RandomForestClassifier(10, random_state=0)
    forest, _ = grow(estimator, data.subset(~np.isin(data.labels, absent)), avoid=0)

    one_hot = np.eye(4)[data.rows[:, 2].astype(int)]
    inputs = pd.DataFrame(np.c_[data.rows[:, :2], one_hot], columns=["u", "v", *"abcd"])
    tried = rows_on_thresholds(estimator.estimators_[0], inputs).to_numpy()
    tried = tried[np.isin(tried[:, 2:], [0, 1]).all(axis=1)]
    expected = np.zeros((len(tried), 3))
    expected[:, estimator.classes_] = estimator.predict_proba(tried)
    rows = np.c_[tried[:, :2], tried[:, 2:].argmax(axis=1)]
    assert len(rows) > 100
    np.testing.assert_array_equal(forest.probabilities(rows), expected)


@pytest.mark.parametrize("avoid", [0, 1])
def test_a_monotone_forest_never_penalises_an_allowed_move(train, avoid):
    model = train(
        cohort_spec(monotone=True) | {"target": {"column": "ill", "avoid": avoid}}, cohort()
    )
    for person in people(30):
        risk = model.predict(person).risk
        for move in ({"smokes": 0}, {"fibre": 5}, {"walks": True}, {"stress": "low"}):
            assert model.predict(person | move).risk <= risk + 1e-12


@pytest.mark.parametrize(
    ("written", "declared"),
    [(["1", "2", "3+"], None), ([" red", " tan"], ["Red", "Tan"]), ([True, False], None)],
)
def test_an_encoder_behind_an_imputer_gets_its_own_spellings(adopt, written, declared):
    rows = pd.DataFrame(
        {"kind": pd.Series(written * 20, dtype=object), "u": range(20 * len(written))}
    )
    labels = np.where(rows.kind == written[0], "b", "a")
    encoder = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    pipeline = make_pipeline(make_column_transformer((encoder, ["kind"])), LogisticRegression())
    kind = {"type": "category"} | ({"values": declared} if declared else {})
    spec = OWN | {"features": {"kind": kind, "u": {}}}
    assert_agrees(
        adopt(pipeline.fit(rows, labels), rows.assign(y=labels), spec), pipeline, rows[:3]
    )


def test_an_estimator_that_refuses_values_gives_a_message(adopt, table):
    rows = table.drop(columns="y").assign(v=table.v.abs())
    logarithm = make_column_transformer(
        (PowerTransformer("box-cox"), ["v"]), remainder="passthrough"
    )
    model = adopt(make_pipeline(logarithm, GaussianNB()).fit(rows, table.y), rows.assign(y=table.y))
    with pytest.raises(nextbest.RequestError, match="estimator fails with ValueError"):
        model.predict({"u": 0, "v": 0, "code": 10})

    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["code"]))
    pipeline = make_pipeline(encoder, GaussianNB()).fit(rows, table.y)
    for code in ({"role": "direct", "cost_up": 1}, {"type": "integer"}):
        with pytest.raises(nextbest.SpecError, match=r"recommend\.estimator"):
            adopt(pipeline, table, OWN | {"features": OWN["features"] | {"code": code}})


def test_class_weights_that_would_distort_our_own_forests_risks_are_refused(train, table):
    forest = {"n_estimators": 20, "min_samples_leaf": 5, "class_weight": {"a": 1, "b": 20, "c": 1}}
    with pytest.raises(nextbest.SpecError, match="class_weight: gives the class 'b' a mean risk"):
        train(OWN | {"recommend": QUICK | {"forest": forest}}, table)
