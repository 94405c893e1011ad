"""The public data sets, each as a spec and a table, and their splits."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification

from nextbest import Model
from nextbest.spec.model_toml import Spec, read_spec
from nextbest.system import shipped
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.reading import read_dataset, read_more_rows
from nextbest.training.run import Sources, fit

FOLDER = Path(os.environ.get("BENCHMARK_DATA", "../shared/data"))
PAPER_FOREST = {"n_estimators": 100, "min_samples_leaf": 5, "random_state": 0}


@dataclass(frozen=True)
class Split:
    """`spec` lacks only its data file."""

    spec: dict
    train: pd.DataFrame
    test: pd.DataFrame

    def parsed(self) -> tuple[Spec, Dataset]:
        spec = Spec.model_validate({"data": "train.csv"} | self.spec)
        with tempfile.TemporaryDirectory() as home:
            self.train.to_csv(Path(home, "train.csv"), index=False)
            return spec, read_dataset(spec, Path(home))

    def both_parts(self) -> tuple[Dataset, Dataset]:
        spec, training = self.parsed()
        with tempfile.TemporaryDirectory() as home:
            self.test.to_csv(Path(home, "test.csv"), index=False)
            return training, read_more_rows(spec, Path(home, "test.csv"), training)

    def fit(self) -> Model:
        return fit(*self.parsed(), Sources(), lambda _: None)

    def with_settings(self, table: str, **settings: object) -> "Split":
        return replace(self, spec=self.spec | {table: self.spec[table] | settings})

    def cases(self, model: Model) -> list[tuple[dict, str]]:
        """Each test row's values, without the empty ones, and its class."""
        names = list(model.describe().example)
        labels = self.test[self.spec["target"]["column"]].astype(str)
        rows = self.test[names].to_dict("records")
        rows = [{name: value for name, value in row.items() if value == value} for row in rows]
        return list(zip(rows, labels, strict=True))

    def positives(self, model: Model, at_most: int | None = None) -> list[dict]:
        """The test rows that had the outcome, with empty cells filled from the training rows."""
        info = model.describe()
        typical = {feature.name: feature.typical for feature in info.features}
        people = [
            typical | row for row, label in self.cases(model) if label == info.recommend.avoid
        ]
        if at_most is None or at_most >= len(people):
            return people
        return [people[i] for i in np.linspace(0, len(people) - 1, at_most).astype(int)]


def halves(spec: dict, table: pd.DataFrame) -> Split:
    return Split(spec, table.iloc[::2], table.iloc[1::2])


def five_folds(spec: dict, table: pd.DataFrame) -> Iterator[Split]:
    for fold in range(5):
        held_out = np.arange(len(table)) % 5 == fold
        yield Split(spec, table[~held_out], table[held_out])


def bundled(name: str) -> tuple[dict, pd.DataFrame]:
    home = shipped("models") / name
    spec = read_spec(home / "model.toml").model_dump(exclude={"data"})
    return spec, pd.read_csv(home / "data.csv")


def student() -> Split:
    """Roles and costs from the paper's tables ST.1 to ST.3."""
    table = pd.read_csv(FOLDER / "student-por.csv", sep=";")
    table["low_grade"] = (table.G3 <= 13).astype(int)
    categories = [
        "school",
        "sex",
        "address",
        "famsize",
        "Pstatus",
        "Mjob",
        "Fjob",
        "reason",
        "guardian",
    ]
    features = {name: {"type": "category"} for name in categories}
    features |= {name: {"type": "integer"} for name in ("age", "Medu", "Fedu", "traveltime")}
    for name in ("activities", "higher", "romantic"):
        features[name] = {"type": "boolean", "role": "indirect"}
    features["freetime"] = {"type": "integer", "role": "indirect", "min": 1, "max": 5}
    features["studytime"] = {"type": "integer", "role": "direct", "cost_up": 7}
    features["paid"] = {"type": "boolean", "role": "direct", "cost_up": 8}
    for name, cost in {"goout": 6, "Dalc": 3, "Walc": 6, "absences": 5}.items():
        features[name] = {"type": "integer", "role": "direct", "cost_down": cost}
    return halves(_recommend_spec("student", "low_grade", features), table)


def nhanes(indirect_role: str = "indirect") -> Split:
    features = {}
    for column in pd.read_csv(FOLDER / "nhanes-mortality-columns.csv").to_dict("records"):
        role = indirect_role if column["role"] == "indirect" else column["role"]
        if role in ("fixed", "direct", "indirect"):
            costs = {k: column[k] for k in ("cost_up", "cost_down", "scale") if pd.notna(column[k])}
            features[column["column"]] = {"role": role, **costs}
    table = pd.read_csv(FOLDER / "nhanes-mortality.csv")
    # Filled here, so that the baselines and the library see the same numbers.
    table = table.fillna(table.iloc[::2].median(numeric_only=True))
    return halves(_recommend_spec("nhanes", "death_10y", features), table)


def spambase() -> list[Split]:
    return list(
        five_folds(_diagnose_spec("spambase", "spam"), pd.read_csv(FOLDER / "spambase.csv"))
    )


def mll() -> Split:
    train, test = (pd.read_csv(FOLDER / f"mll-{part}.csv") for part in ("train", "test"))
    return Split(_diagnose_spec("mll", "subtype"), train, test)


def thyroid() -> Split:
    train, test = (pd.read_csv(FOLDER / f"thyroid-{part}.csv") for part in ("train", "test"))
    prices = pd.read_csv(FOLDER / "test-prices.csv").query("data == 'thyroid'").drop(columns="data")
    features = {
        name: row.dropna().to_dict() for name, row in prices.set_index("feature").iterrows()
    }
    return Split(_diagnose_spec("thyroid", "diagnosis") | {"features": features}, train, test)


def digits() -> list[Split]:
    """Ten classes: 1,797 handwritten digits of 8 by 8 pixels, which come with scikit-learn."""
    return list(five_folds(_diagnose_spec("digits", "target"), load_digits(as_frame=True).frame))


def led(rows: int = 4000) -> list[Split]:
    """Ten classes: seven display segments that each fail 5% of the time, and 17 noise bits."""
    lit = ["1110111", "0010010", "1011101", "1011011", "0111010", "1101011", "1101111", "1010010"]
    segments = np.array([list(map(int, digit)) for digit in [*lit, "1111111", "1111011"]])
    rng = np.random.default_rng(0)
    digit = rng.integers(10, size=rows)
    shown = np.hstack(
        [segments[digit] ^ (rng.random((rows, 7)) < 0.05), rng.integers(2, size=(rows, 17))]
    )
    table = pd.DataFrame(shown).add_prefix("bit").assign(digit=digit)
    return list(five_folds(_diagnose_spec("led", "digit"), table))


def clusters() -> list[Split]:
    """Ten classes of two Gaussian clusters each, in 30 features of which 10 are noise."""
    rows, labels = make_classification(
        5000, 30, n_informative=10, n_redundant=10, n_classes=10, class_sep=2, random_state=0
    )
    table = pd.DataFrame(rows.round(3)).add_prefix("x").assign(y=labels)
    return list(five_folds(_diagnose_spec("clusters", "y"), table))


def _recommend_spec(name: str, target: str, features: dict) -> dict:
    return {
        "name": name,
        "target": {"column": target, "avoid": 1},
        "recommend": {"budget": 2, "forest": PAPER_FOREST, "blend": False},
        "features": features,
    }


def _diagnose_spec(name: str, target: str) -> dict:
    return {"name": name, "target": {"column": target}, "diagnose": {}, "other_features": {}}
