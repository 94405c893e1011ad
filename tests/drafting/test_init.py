import tomllib

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest.spec.model_toml import TableSpec, read_spec
from nextbest.training.data.reading import read_dataset
from nextbest.training.drafting.draft import draft
from nextbest.training.drafting.toml_text import as_toml
from tests.cli.in_process import run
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


def test_the_command_takes_codes_for_missing(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,1\n-99,0\nrefused,1\n4,0\n5,-99\n")
    run(tmp_path, "init", "t.csv", "--target", "y", "--missing", "-99", "--missing", "refused")
    spec = read_spec(tmp_path / "model.toml")
    assert spec.table.missing == [-99, "refused"]
    np.testing.assert_array_equal(read_dataset(spec, tmp_path).rows.T, [[1, np.nan, np.nan, 4]])


def draft_of(folder, **columns):
    """What `init` makes of each column, beside a plain one and an unrelated outcome."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.random(300), "ill": rng.integers(2, size=300)} | columns)
    written, _ = drafted(folder, table.to_csv(index=False))
    found = draft(folder / "my data.csv", "ill", TableSpec())
    return written, {column.name: column for column in found.columns}


def test_sure_codes_are_missing_doubtful_ones_are_left_out_and_real_zeros_stay(tmp_path):
    rng = np.random.default_rng(0)

    def mixed(values, *codes, rows=12):
        return np.concatenate([np.repeat(codes, rows), values[len(codes) * rows :]])

    def between(low, high):
        return rng.integers(low, high + 1, 300)

    suspects = {
        "kg": (mixed(between(55, 110), -99), [-99]),
        "visits": (mixed(between(0, 4), -9, -1), [-9, -1]),
        "age": (mixed(between(40, 77), 999, rows=1), [999]),
        "drinks": (mixed(between(0, 8), 77, 88, 99), [77, 88, 99]),
        "answer": (mixed(between(1, 2), 7, 9), [7, 9]),
        "pounds": (mixed(between(90, 250), 99, rows=60), [99]),
        "Glucose": (mixed(between(44, 199), 0, rows=2), [0]),
        "SkinThickness": (mixed(between(7, 60), 0, rows=90), [0]),
        "mass": (mixed(rng.normal(32, 6, 300).round(1), 0), [0]),
    }
    innocent = {
        "cigarettes": mixed(between(10, 40), 0, rows=60),
        "insulin_dose": mixed(between(20, 60), 0),
        "children": rng.poisson(2, 300),
        "exercise": mixed(between(1, 30) * 10, 0, rows=50),
        "oxygen": between(88, 99),
        "change": between(-9, 9),
        "trend": between(-1, 1),
    }
    cells = {name: values for name, (values, _) in suspects.items()}
    written, columns = draft_of(tmp_path, **cells, **innocent)
    features = tomllib.loads(written)["features"]
    applied = {
        name: feature["missing"] for name, feature in features.items() if "missing" in feature
    }
    offered = {name: column.likely_codes for name, column in columns.items() if not column.is_used}
    assert applied | offered == {name: codes for name, (_, codes) in suspects.items()}
    assert offered.keys() == {"answer", "pounds", "mass", "SkinThickness"} - applied.keys()
    assert applied.keys() >= {"kg", "visits", "age", "drinks", "Glucose"}
    assert features.keys() == {"x", *applied, *innocent}


def test_a_word_or_a_code_for_none_is_not_taken_for_missing(tmp_path):
    written, columns = draft_of(
        tmp_path,
        cigarettes=np.resize(["None", 10, 20, 30], 300),
        unwell=np.resize([*range(1, 31), *[88] * 20, 77, 99], 300),
        sbp=np.resize(["None", *range(100, 170)], 300),
    )
    features = tomllib.loads(written)["features"]
    assert (features.keys(), features["sbp"]["missing"]) == ({"x", "sbp"}, ["None"])
    assert "write 0" in columns["cigarettes"].remark
    assert "88 may mean none" in columns["unwell"].remark
    assert columns["unwell"].likely_codes == [77, 99]


def test_identifiers_are_left_out_and_amounts_are_not(tmp_path):
    rng = np.random.default_rng(0)
    scattered = rng.integers(10**7, 10**8, 300)
    identifiers = {
        "patient_nbr": np.repeat(rng.integers(10**5, size=100), 3),
        "Record No.": rng.integers(10**4, size=300),
        "encounter_id": scattered,
        "ref": scattered,
        "ref_by_visit": np.repeat(scattered[:60], 5),
        "who": np.repeat(np.arange(1, 101), 3),
    }
    amounts = {
        "income": np.sort(scattered),
        "einkommen": rng.lognormal(15, 0.8, 300).astype(int),
        "plt": rng.integers(150_000, 450_000, 300),
        "number_inpatient": rng.poisson(2, 300),
        "age": np.sort(rng.integers(20, 80, 300)),
    }
    _, columns = draft_of(tmp_path, **identifiers, **amounts)
    remarks = {name: column.remark for name, column in columns.items() if not column.is_used}
    assert remarks == dict.fromkeys(identifiers, "looks like an identifier")


def test_numbers_with_text_are_never_drafted_as_a_category(tmp_path):
    cells = {"crp": ["<5"] * 9 + [7], "kids": [0, 1, 2, ".a"], "sas": [1.5, 2, "."]}
    cells["rooms"] = [1, 2, "3+"]
    written, columns = draft_of(tmp_path, **{k: np.resize(v, 300) for k, v in cells.items()})
    features = tomllib.loads(written)["features"]
    assert (features.keys(), features["sas"]) == ({"x", "sas", "rooms"}, {"type": "number"})
    assert features["rooms"]["values"] == [1, 2, "3+"]
    assert "write a plain number in place of '<5'" in columns["crp"].remark
    assert (columns["crp"].likely_codes, columns["kids"].likely_codes) == ([], [".a"])


def test_an_evident_code_in_the_target_is_listed_there_alone(tmp_path):
    written = tomllib.loads(draft_of(tmp_path, ill=np.resize([0, 1, -99], 300))[0])
    assert written["target"]["missing"] == [-99]
    assert "missing" not in written.get("table", {})


@pytest.mark.parametrize(("code", "remark"), [(9, "holds 9 in 100"), (".a", "also '.a'")])
def test_a_doubtful_code_in_the_target_is_flagged(tmp_path, code, remark):
    assert remark in draft_of(tmp_path, ill=np.resize([0, 1, code], 300))[0]


@pytest.mark.parametrize(
    ("drop_first", "rule"), [(False, "by_a + by_b + by_c == 1"), (True, "by_b + by_c <= 1")]
)
def test_a_spread_out_category_gets_a_rule(tmp_path, drop_first, rule):
    dummies = pd.get_dummies(np.resize(["a", "b", "c"], 300), prefix="by", drop_first=drop_first)
    assert f'\n# require = "{rule}"\n' in draft_of(tmp_path, **dummies)[0]


def test_a_redcap_export_is_drafted(tmp_path):
    text = 'kg,Complete?,bmi,Complete?,ill\n"81,6",yes,22.2,no,0\n"96,9",no,28.125,no,1\n'
    written, data = drafted(tmp_path, text)
    assert data.rows.tolist() == [[81.6, 22.2], [96.9, 28.125]]
    assert "'Complete?' is left out" in written
