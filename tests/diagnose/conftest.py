import tomllib
from unittest import mock

import joblib
import pytest

import nextbest
from nextbest.system import shipped
from nextbest.training.diagnosis import training

HOME = shipped("models") / "heart"


@pytest.fixture(scope="session")
def cleveland():
    """The table of `heart` with its prices, but with no rule, referral or stated likelihood."""
    spec = tomllib.loads((HOME / "model.toml").read_text())
    for feature in spec["features"].values():
        feature.pop("likelihood", None)
    plain = spec | {"rules": {}, "diagnose": {"currency": "CAD"}}
    return nextbest.train(plain, data=HOME / "data.csv")


@pytest.fixture(scope="module", autouse=True)
def _each_table_is_cross_validated_once():
    """Choosing a class model is most of a training, and many tests vary only prices and rules."""
    choose, chosen = training.choose, {}

    def remembered(data, progress, signs):
        features = [f.model_dump_json(exclude={"price", "price_in_group"}) for f in data.schema]
        key = joblib.hash((features, data.rows, data.labels, data.weights, data.people))
        if key not in chosen:
            chosen[key] = choose(data, progress, signs)
        return chosen[key]

    with mock.patch.object(training, "choose", remembered):
        yield
