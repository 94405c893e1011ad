import tomllib

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest.drafting.draft import draft
from nextbest.drafting.toml_text import as_toml
from nextbest.spec.model_toml import TableSpec, read_spec
from nextbest.tables.dataset import read_dataset
from tests.cli.running import run
from tests.cohort import cohort

ODD = 'dose "mg"\\\n[x]'


@pytest.fixture(scope="module")
def table():
    table, rng = cohort(200).rename(columns={"dose": ODD}), np.random.default_rng(0)
    return table.assign(
        PatientID=rng.integers(10**6, size=200),
        visit=rng.permutation(200) + 1000,
        who=[f"Person {i}" for i in range(200)],
        seen="2024-01-31",
        ward=rng.choice(["007", "012", "None"], 200),
        income=rng.integers(10**4, 10**6, 200),
        sugar=["<2", *rng.uniform(2, 9, 199).round(1).astype(str)],
        treated=np.where(table.ill, "Y", "N"),
        days_in_hospital=np.where(table.ill, rng.integers(1, 30, 200), np.nan),
        nothing=np.nan,
    )


def drafted(folder, text, target="ill"):
    (folder / "my data.csv").write_text(text, encoding="utf-8")
    written = as_toml(draft(folder / "my data.csv", target, TableSpec()), folder)
    (folder / "model.toml").write_text(written, encoding="utf-8")
    return written, read_dataset(read_spec(folder / "model.toml"), folder)


def test_types_are_inferred_and_suspect_columns_flagged(table, tmp_path):
    written, _ = drafted(tmp_path, table.to_csv(index=False))
    features = tomllib.loads(written)["features"]
    assert {name: feature["type"] for name, feature in features.items()} == {
        **dict.fromkeys(["age", "smokes", ODD, "income"], "integer"),
        **dict.fromkeys(["pressure", "fibre", "sleep"], "number"),
        **dict.fromkeys(["snores", "walks"], "boolean"),
        **dict.fromkeys(["region", "stress", "diet", "ward"], "category"),
    }
    assert features["ward"]["values"] == ["007", "012", "None"]
    assert not any({"min", "max"} & feature.keys() for feature in features.values())
    for reason, names in {
        "looks like an identifier": ["PatientID", "visit", "who"],
        "alone tells the outcome": ["treated", "days_in_hospital"],
        "holds dates": ["seen"],
        "holds numbers, but also '<2'": ["sugar"],
        "is empty": ["nothing"],
    }.items():
        assert all(f"'{name}' is left out. It {reason}" in written for name in names)


def test_a_messy_file_drafts_the_same_model(table, tmp_path):
    table = table.drop(columns="sugar")
    _, clean = drafted(tmp_path, table.to_csv(index=False))
    text = table.to_csv(index=False, sep=";", decimal=",", na_rep="?")
    _, messy = drafted(tmp_path, f'\ufeff"Ward" export\nOutcome:;ill\n\n{text};;\n', target="ill")
    assert clean.schema.features == messy.schema.features
    np.testing.assert_array_equal(clean.rows, messy.rows)


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (["yes", "yes", "no"], {"avoid": "yes"}),
        ([1, 1, 0], {"avoid": 1}),
        (["well", "well", "ill"], {"avoid": "ill"}),
        (list(range(20)), {"at_most": 4, "avoid": True}),
    ],
)
def test_the_outcome_is_guessed_and_marked_for_checking(tmp_path, outcomes, expected):
    table = pd.DataFrame({"x": np.arange(60) % 7, "y": np.resize(outcomes, 60)})
    written, _ = drafted(tmp_path, table.to_csv(index=False), "y")
    assert tomllib.loads(written)["target"] == {"column": "y"} | expected


def test_the_command_writes_a_spec_that_trains_and_replaces_nothing(tmp_path):
    cohort(60).to_csv(tmp_path / "t.csv")
    command = ["init", "t.csv", "--target", "ILL", "--out", "specs/model.toml"]
    assert "Check the class to avoid" in run(tmp_path, *command).stderr
    model = nextbest.train(tmp_path / "specs" / "model.toml")
    assert model.describe().routes == ["predict", "recommend", "diagnose"]
    assert "--force" in run(tmp_path, *command).stderr
