from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest.spec.model_toml import Spec, read_spec
from nextbest.training.data.reading import read_dataset
from tests.cohort import cohort, cohort_spec, write_spec

SPEC = cohort_spec(blend=True)
SMALL = {"target": {"column": "y"}, "diagnose": {}, "features": {"x": {"max": 5000}}}


@pytest.fixture(scope="module")
def table():
    table = cohort(80)
    table.loc[[3, 9], "fibre"] = np.nan
    table.loc[5, "diet"] = None
    return table


def everything_at_once(table):
    text = table.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",", na_rep="NA")
    return "\ufeffClinic export;;\n\n" + text.replace("\n", "\r\n;;\r\n").replace("fish", " Fish ")


@pytest.mark.parametrize(
    "saved",
    [
        lambda t: t.to_csv(index=False, sep="\t"),
        lambda t: t.to_csv(index=False, na_rep="?"),
        lambda t: t.to_csv(index=False, decimal=","),
        lambda t: t.to_csv(index=False, quoting=1),
        lambda t: t.to_csv(index=True),
        lambda t: t.to_csv(index=False).replace(",", ", "),
        lambda t: t.to_csv(index=False).replace("\n", ",\n"),
        lambda t: t.to_csv(index=False).replace("yes", "TRUE").replace("no,", "FALSE,"),
        lambda t: t.astype({"ill": float, "dose": float, "age": float}).to_csv(index=False),
        lambda t: t[t.columns[::-1]].to_csv(index=False),
        everything_at_once,
    ],
)
def test_a_table_as_people_save_it_gives_the_same_rows(tmp_path, table, saved):
    assert_same_rows(read_spec(write_spec(tmp_path, SPEC, saved(table))), tmp_path, None, table)


def assert_same_rows(spec, folder, source, table):
    found, expected = (read_dataset(spec, folder, each) for each in (source, table))
    assert (list(found.schema), found.classes) == (list(expected.schema), expected.classes)
    np.testing.assert_array_equal(found.rows, expected.rows)
    np.testing.assert_array_equal(found.labels, expected.labels)


def test_the_same_rows_give_the_same_model(train, table, tmp_path):
    from_text = train(SPEC, everything_at_once(table))
    assert from_text.version == nextbest.train(tmp_path / "model.toml", data=table).version


def test_empty_cells_are_imputed_and_counted(tmp_path, table):
    table = table.astype({"ill": float})
    table.loc[0, "ill"] = np.nan
    lines = []
    model = nextbest.train(write_spec(tmp_path, SPEC, table), progress=lines.append)
    facts = model.describe().training
    assert (facts.rows, facts.rows_without_target) == (79, 1)
    assert facts.empty_cells == {"fibre": 2, "diet": 1}  # The region called "None" is no gap.
    assert any("Imputed 3 empty cells" in line for line in lines)


def test_a_python_caller_learns_all_but_the_names_of_the_stages(tmp_path, table, caplog):
    path, lines = write_spec(tmp_path, SPEC, table), []
    nextbest.train(path, progress=lines.append)
    nextbest.train(path)
    assert any(message.startswith("Imputed 3 empty cells") for message in caplog.messages)
    unsaid = {line.split()[0] for line in lines if line not in caplog.messages}
    assert unsaid == {"Reading", "Training", "Fitting", "Checking"}


def read(features, target=None, **columns):
    table = pd.DataFrame(columns)
    table = table if "y" in table else table.assign(y=table.index % 2)
    keys = {"name": "t", "target": {"column": "y"} | (target or {}), "diagnose": {}}
    return read_dataset(Spec.model_validate(keys | {"features": features}), Path(), table)


@pytest.mark.parametrize(
    ("name", "real", "codes"),
    [
        ("cigarettes", range(41), [-99]),
        ("change", range(-20, 20), [-999]),
        ("age", range(20, 90), [999]),
        ("drinks", range(12), [77, 99, 99, 99]),
        ("visits", range(40), [-9] * 3),
        ("glucose", range(60, 200), [0]),
    ],
)
def test_an_evident_code_for_missing_is_no_number(name, real, codes):
    cells = {name: [*real, *codes]}
    with pytest.raises(nextbest.TableError, match=f"'{name}' holds {codes[0]}"):
        read({name: {}}, **cells)
    assert np.nanmax(read({name: {"missing": codes}}, **cells).rows) == max(real)
    assert read({name: {"missing": []}}, **cells).rows[:, 0].tolist() == cells[name]


@pytest.mark.parametrize(
    "cells",
    [
        [*range(60, 100)],
        [*range(-120, 50)],
        [*range(60), 99],
        [*range(40), -1],
        [*range(0, 42_000, 700), *[99_999] * 9],
        [*range(30, 160), 0],
    ],
)
def test_real_values_that_resemble_codes_are_kept(cells):
    assert read({"x": {}}, x=cells).rows[:, 0].tolist() == cells


def test_a_code_for_missing_is_no_outcome():
    with pytest.raises(nextbest.TableError, match="'y' holds -99"):
        read({"x": {}}, {"at_most": 9}, x=range(21), y=[*range(20), -99])


def test_none_is_missing_only_where_it_cannot_be_zero():
    counts = ["None", 15, 18, 20]
    for feature in ({}, {"min": 1}, {"type": "ordinal", "values": [15, 18, 20]}):
        with pytest.raises(nextbest.TableError, match="'None' may mean zero or unknown"):
            read({"cigarettes": feature}, cigarettes=counts)
    data = read({"n": {"missing": ["None"]}, "sbp": {}}, n=counts, sbp=["None", 110, 120, 160])
    assert np.isnan(data.rows).tolist() == [[True, True], *[[False, False]] * 3]


BODY = {
    "kg": {},
    "m": {},
    "bmi": {"role": "derived", "formula": "kg / m / m"},
    "obese": {"role": "derived", "type": "boolean", "formula": "bmi >= 30"},
}


def test_a_measured_value_is_kept_where_its_sources_are_empty():
    data = read(BODY, kg=[80, 80, None, None], m=[2, 2, None, 2], bmi=[20, None, 42, None])
    assert data.rows[2, 2:].tolist() == [42, 1]
    assert data.imputed_rows()[:, 2:].tolist() == [[20, 0], [20, 0], [42, 1], [20, 0]]


def test_a_formula_that_is_not_the_tables_stops_training_but_a_slip_does_not():
    with pytest.raises(nextbest.TableError, match=r"has 20, and the formula gives 0\.002"):
        read(BODY, kg=[80] * 40, m=[200] * 40, bmi=[20] * 40)
    assert read(BODY, kg=[80] * 40, m=[2] * 40, bmi=[20] * 39 + [200]).rows[-1, 2] == 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,a\n\nten,b\n", "row 4, column 'x': must be a number, not 'ten'"),
        ("x,y\n1,a\n<5,b\n", r"(?s)not '<5'.*Write a number.*missing = \["),
        ("x,y\n1,a\n9000,b\n", "row 3, column 'x': must be at most 5000"),
        ("x,y\n1,a\ninf,b\n", "row 3, column 'x'"),
        ("x,y\n1,a\n1e39,b\n", "row 3, column 'x': must be a finite number"),
        ("x,y\n1,a\n2\n", "row 3: has 1 cells"),
        ("x,y\n1,a\n2,5,b\n", "row 3: has 3 cells"),
        ('x,y\n1,a\n"1,234",b\n', r"row 3.*'1,234'.*\[table\] decimal"),
        ("x;y\n1;a\n1.234;b\n", r"row 3.*\[table\] decimal"),
        ("x;y\n1,5;a\n2,5;a\n3.5;b\n", "row 4.*decimal mark"),
        ("xx,y\n1,a\n2,b\n", "no column 'x'; did you mean 'xx'"),
        ("x,x,y\n1,1,a\n2,2,b\n", "more than one column 'x'"),
        ("x,y\n1,a\n2,a\n", "must hold 2 to"),
        ("x,y\n1,a\n2,b\n3,b.\n", "holds both 'b' and 'b.'"),
        ("x,y\n1,\u00e9\n2,e\u0301\n", "but holds 1"),
        ("x,y\n,a\n,b\n", "column 'x' is empty"),
        ("x,y\n", "no rows"),
        ('x,y\n1.018,a\n"7,5",b\n', r"row 2.*'1.018'.*\[table\] decimal"),
        ("x;y\n1.100;a\n60,5;b\n61,5;b\n62,5;b\n", r"row 2.*'1.100'.*decimal"),
        ("x;y\n1,018;a\n7.5;b\n", r"row 2.*'1,018'.*\[table\] decimal"),
        ('x,note,y\n1,",a\n2,,b\n3,",b\n4,,a\n', "row 2: a quotation mark opens"),
        ('x,y\n1,a\n2,"b\n3,a\n', "stray quotation mark"),
        ("", "is empty"),
        ("x,y\n1,é\n2,b\n".encode("cp1252"), r"\[table\] encoding"),
    ],
)
def test_a_wrong_table_is_refused_by_row_and_column(train, text, message):
    with pytest.raises(nextbest.TableError, match=message):
        train(SMALL, text)


@pytest.mark.parametrize(("decimal", "largest"), [(".", 1234), (",", 1.234)])
def test_the_spec_settles_what_is_ambiguous(train, decimal, largest):
    spec = SMALL | {"table": {"decimal": decimal, "encoding": "cp1252"}}
    info = train(spec, 'x,y\n1,é\n"1,234",b\n'.encode("cp1252")).describe()
    assert (info.features[0].training_max, info.classes) == (largest, ["b", "é"])


def test_codes_that_look_like_one_number_stay_apart(train):
    codes = ["008", "250.1", "250.10", "900000000000207008", "900000000000207009"]
    spec = SMALL | {"features": {"x": {"type": "category"}}}
    info = train(spec, "x,y\n" + "".join(f"{code},{code}\n" for code in codes)).describe()
    assert info.classes == info.features[0].values == codes


def as_workbook(table, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["from the ward"]}).to_excel(book, sheet_name="read me")
        table.rename(columns=str.title).to_excel(book, startrow=3, index=False)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.xlsx", as_workbook),
        ("t.parquet", lambda t, path: t.set_axis(t.index * 3).to_parquet(path)),
        ("t.parquet", lambda t, path: t.astype({"fibre": "float32"}).to_parquet(path)),
        (
            "t.parquet",
            lambda t, path: t.convert_dtypes().astype({"diet": "category"}).to_parquet(path),
        ),
    ],
)
def test_parquet_xlsx_and_dataframes_give_the_same_rows(tmp_path, table, name, save):
    spec = write_spec(tmp_path, SPEC, table)
    save(table, tmp_path / name)
    assert_same_rows(read_spec(spec), tmp_path, tmp_path / name, table)


def test_a_workbooks_numbers_owe_nothing_to_a_decimal_mark(tmp_path):
    pd.DataFrame({"x": [1.234, "2,5"], "y": ["a", "b"]}).to_excel(tmp_path / "t.xlsx")
    (x,) = nextbest.train(SMALL | {"name": "t"}, data=tmp_path / "t.xlsx").describe().features
    assert (x.training_min, x.training_max) == (1.234, 2.5)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.xls"])
def test_a_file_that_is_not_what_its_name_says_gets_a_message(tmp_path, name):
    (tmp_path / name).write_text("x,y\n1,a\n2,b\n")
    with pytest.raises(nextbest.TableError, match=name):
        nextbest.train(SMALL | {"name": "t"}, data=tmp_path / name)


def test_a_number_is_cut_into_a_target(train):
    text = "x;y\n1;0,5\n2;7\n3;?\n4;7,5\n5;9\n"
    target = {"column": "y", "at_least": 7, "at_most": 7.5}
    facts = train(SMALL | {"target": target}, text).describe().training
    assert (facts.class_counts, facts.rows_without_target) == ({"false": 2, "true": 2}, 1)
    with pytest.raises(nextbest.TableError, match="'y at most 9' must hold for some rows"):
        train(SMALL | {"target": {"column": "y", "at_most": 9}}, text)


def test_a_row_of_dashes_is_no_class_but_a_dash_beside_a_plus_is(train):
    assert train(SMALL, "x,y\n-,-\n1,a\n2,b\n").describe().classes == ["a", "b"]
    assert train(SMALL, "x,y\n1,+\n2,-\n").describe().classes == ["+", "-"]
