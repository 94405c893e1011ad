import pytest

import nextbest
from tests.cohort import FEATURES, QUICK, cohort, cohort_spec, write_spec


def with_feature(name, **settings):
    return cohort_spec() | {"features": FEATURES | {name: settings}}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (with_feature("age", tpye="integer"), "features.age.tpye: is not a known key"),
        (with_feature("age", type="float"), "features.age.type"),
        (with_feature("age", min=5, max=1), "features.age: min must not be above max"),
        (with_feature("age", role="direct"), "features.age: a direct feature needs cost_up"),
        (with_feature("age", cost_up=1), 'cost_up needs role = "direct"'),
        (with_feature("age", role="direct", cost_up=-1), "features.age.cost_up"),
        (with_feature("age", role="direct", cost_up=1, step=0), "features.age.step"),
        (with_feature("age", type="integer", step=0.5), "step must be a whole number"),
        (with_feature("age", max=120, advise_max=130), "advise_max must be at most 120"),
        (with_feature("age", advise_min=9, advise_max=3), "advise_min must not be above"),
        (with_feature("age", example="old"), "example must be a number"),
        (with_feature("age", price_in_group=1), "price_in_group needs a group"),
        (with_feature("diet", type="category", role="indirect"), "features.diet: role"),
        (with_feature("diet", type="category", role="direct", cost_up=1), "cost_up does not apply"),
        (with_feature("diet", type="category", values=["a", "a"]), "lists 'a' twice"),
        (with_feature("diet", type="category", example="soup"), "features.diet: example"),
        (with_feature("stress", type="ordinal"), "features.stress.values"),
        (
            with_feature("stress", **FEATURES["stress"] | {"role": "indirect", "cost_down": 1}),
            "stress",
        ),
        (with_feature("ill"), "features.ill is the target"),
        (cohort_spec() | {"name": "../up"}, "name: String should match"),
        (cohort_spec() | {"target": {"column": "ill"}}, "needs target.avoid"),
        (cohort_spec() | {"target": {"column": "ill", "avoid": 2}}, "target.avoid: must be one of"),
        (cohort_spec(forest={"trees": 5}), "recommend.forest.trees"),
        (cohort_spec(forest={"n_estimators": 0}), "recommend.forest.*n_estimators"),
        (cohort_spec(estimator="none.joblib"), "recommend.estimator: cannot read"),
        (cohort_spec(estimator="x", monotone=True), "cannot go with estimator"),
        (
            cohort_spec() | {"diagnose": {"error_cost": {"0": {"1": 5}}}},
            "error_cost.1.0: is required",
        ),
        (
            cohort_spec() | {"diagnose": {"error_cost": {"0": {"x": 5}}}},
            "error_cost.0.x: is not a class",
        ),
        ({"target": {"column": "ill"}, "features": FEATURES}, "serves nothing"),
    ],
)
def test_a_wrong_spec_is_refused_by_key(train, spec, message):
    with pytest.raises(nextbest.SpecError, match=message):
        train(spec, cohort(60))


def test_a_syntax_error_names_its_line(tmp_path):
    (tmp_path / "model.toml").write_text('name = "a"\ndata = \n')
    with pytest.raises(nextbest.SpecError, match="line 2"):
        nextbest.train(tmp_path / "model.toml")


def test_a_spec_saved_by_notepad_is_read(tmp_path):
    path = write_spec(tmp_path, cohort_spec(), cohort(60))
    clean = nextbest.train(path).version
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert nextbest.train(path).version == clean


def test_defaults_come_from_the_training_rows(train):
    table = "x,kind,n,y\n0.5,b,1,0\n2.5,b,2,1\n,a,4,0\n10.5,b,9,1\n"
    features = {"x": {"role": "direct", "cost_up": 1}, "kind": {"type": "category"}}
    spec = {"target": {"column": "y", "avoid": 1}, "recommend": QUICK, "features": features}
    x, kind, n = train(spec | {"other_features": {"type": "integer"}}, table).describe().features
    assert (x.scale, x.step, x.advise_min, x.advise_max, x.example) == (10, 0.2, 0.5, 10.5, 2.5)
    assert (x.min, x.max, x.label, x.price) == (None, None, "x", 1)
    assert (kind.values, kind.example) == (["a", "b"], "b")
    assert (n.type, n.role, n.example) == ("integer", "fixed", 2)


def test_unlisted_columns_are_unused_without_other_features(train):
    spec = {"target": {"column": "y"}, "diagnose": {}, "features": {"x": {}}}
    assert list(train(spec, "id,x,y\nanna,1,a\nben,2,b\n").describe().example) == ["x"]


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([*range(100, 160), 2000], 2),  # An outlier.
        ([0] * 200 + [30, 60, 60, 90, 120, 5000], 5),  # Mostly zeros.
        ([x / 10 for x in range(101)], 0.2),
    ],
)
def test_the_default_step_suits_most_people(train, values, step):
    table = "x,y\n" + "".join(f"{value},{i % 2}\n" for i, value in enumerate(values))
    spec = {"target": {"column": "y"}, "diagnose": {}, "features": {"x": {}}}
    assert train(spec, table).describe().features[0].step == step
