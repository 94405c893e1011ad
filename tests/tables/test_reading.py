"""Which numbers a table turns into: its header, decimal marks, codes for missing and formats."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy.io import arff

import nextbest
from nextbest.spec.model_toml import checked_spec
from nextbest.training.data.one_hot import one_hot_groups
from nextbest.training.data.reading import read_dataset, read_more_rows
from nextbest.training.estimators.inputs import pandas_view


def spec_of(target="y", features=None, others=None, **table):
    keys = {"name": "t", "target": {"column": target}, "diagnose": {}, "table": table}
    if features is None:
        return checked_spec(keys | {"other_features": others or {}}, "")
    return checked_spec(keys | {"features": features}, "")


@pytest.fixture
def read(tmp_path):
    def read(source, *arguments, **keys):
        if isinstance(source, str):
            (tmp_path / "t.csv").write_text(source, encoding="utf-8")
            source = tmp_path / "t.csv"
        return read_dataset(spec_of(*arguments, **keys), tmp_path, source)

    return read


def columns(data):
    """Each feature's values in the user's terms, with None for a missing one."""
    return {
        feature.name: [None if np.isnan(number) else feature.decode(number) for number in column]
        for feature, column in zip(data.schema, data.rows.T, strict=True)
    }


PATIENTS = pd.DataFrame(
    {"age": [72, 50, 61], "sbp": [184, 120, 131], "disease": ["disease", "healthy", "disease"]}
)
R_TABLE = (
    '"age" "sbp" "disease"\n"1" 72 184 "disease"\n"2" 50 120 "healthy"\n"3" 61 131 "disease"\n'
)


@pytest.mark.parametrize(
    "text",
    [
        PATIENTS.to_csv(),
        PATIENTS.set_axis(["ann", "bob", "cy"]).to_csv(),
        PATIENTS.set_index([[1, 1, 2], ["a", "b", "a"]]).to_csv(),
        "disease\n" + PATIENTS.to_csv(),
        "Outcome:,disease,,\nYear:,2020,,\n\n" + PATIENTS.to_csv(),
        "Outcome:,disease\n" + PATIENTS.to_csv(index=False),
        "Risk of disease, by ward\n" + PATIENTS.to_csv(sep=";"),
        "Years,mmHg,Status\n" + PATIENTS.to_csv(index=False),
        *(R_TABLE.replace(" ", separator) for separator in " ,\t"),
    ],
)
def test_the_header_is_neither_a_title_nor_a_row_of_data(read, text):
    data = read(text, "disease")
    assert columns(data) == {"age": [72, 50, 61], "sbp": [184, 120, 131]}
    assert (data.classes, list(data.labels)) == (["disease", "healthy"], [0, 1, 0])


def test_a_workbooks_header_is_found_in_the_same_way(read, tmp_path):
    PATIENTS.to_excel(tmp_path / "t.xlsx", startrow=2)
    assert columns(read(tmp_path / "t.xlsx", "disease"))["sbp"] == [184, 120, 131]


def workbook(path, strays):
    PATIENTS.to_excel(path, index=False)
    book = openpyxl.load_workbook(path)
    for place, value in strays.items():
        book.active[place] = value
    book.save(path)
    return path


def test_a_space_in_a_workbooks_far_corner_changes_nothing(read, tmp_path):
    data = read(workbook(tmp_path / "t.xlsx", {"XFD1048576": " ", "XFD2": " "}), "disease")
    assert columns(data) == {"age": [72, 50, 61], "sbp": [184, 120, 131]}
    assert pandas_view(data)["sbp"].tolist() == [184, 120, 131]


@pytest.mark.parametrize(
    ("strays", "reason"),
    [
        ({"XFD1048576": "x"}, "row 1048576: has a cell beyond the header's last column"),
        ({f"XFD{row}": " " for row in range(1, 999)}, "'Sheet1' spreads 12 values over"),
        ({"XFD1": "x"} | {f"A{row}": 1 for row in range(5, 999)}, "'Sheet1' spreads 1,007 values"),
    ],
)
def test_a_vast_and_empty_workbook_is_refused_with_a_reason(read, tmp_path, strays, reason):
    with pytest.raises(nextbest.TableError, match=reason):
        read(workbook(tmp_path / "t.xlsx", strays), "disease")


def test_a_workbook_that_unzips_to_far_more_than_its_size_is_refused(read, tmp_path):
    with zipfile.ZipFile(workbook(tmp_path / "t.xlsx", {}), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 20_000_000)
    with pytest.raises(nextbest.TableError, match="would unzip to 20 MB"):
        read(tmp_path / "t.xlsx", "disease")


@pytest.mark.parametrize(("error", "reason"), [(MemoryError, "memory"), (EOFError, "EOFError")])
def test_a_readers_error_always_has_a_reason(read, tmp_path, monkeypatch, error, reason):
    def fail(*_, **__):
        raise error

    path = workbook(tmp_path / "t.xlsx", {})
    monkeypatch.setattr(openpyxl, "load_workbook", fail)
    with pytest.raises(nextbest.TableError, match=f"as xlsx: .*{reason}"):
        read(path, "disease")


@pytest.mark.parametrize("strays", [{}, {"B3": "#DIV/0!"}, {"A9": 40, "B9": 99.5, "C9": "healthy"}])
def test_an_estimator_sees_a_workbook_as_read_excel_gives_it(read, tmp_path, strays):
    path = workbook(tmp_path / "t.xlsx", strays)
    expected = pd.read_excel(path).dropna(how="all", ignore_index=True).drop(columns="disease")
    pd.testing.assert_frame_equal(pd.DataFrame(pandas_view(read(path, "disease"))), expected)


def test_a_title_and_empty_cells_do_not_hide_the_header(read):
    text = "disease\n\tsmoker\tdisease\n0\tsmoker\tdisease\n1\tnever\thealthy\n"
    assert columns(read(text, "disease", others={"type": "category"})) == {
        "smoker": ["smoker", "never"]
    }
    text = "lab\tdisease\n\thealthy\n\tdisease\n3.5\thealthy\n"
    assert columns(read(text, "disease")) == {"lab": [None, None, 3.5]}


def test_names_may_be_numbers_or_recur_as_values(read):
    numbered = PATIENTS.set_axis([0, 1, "disease"], axis=1).to_csv()
    assert columns(read(numbered, "disease")) == {"0": [72, 50, 61], "1": [184, 120, 131]}
    text = ",smoker,disease\na,smoker,disease\nb,never,healthy\nc,smoker,disease\n"
    data = read(text, "disease", others={"type": "category"})
    assert columns(data) == {"smoker": ["smoker", "never", "smoker"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PATIENTS.rename(columns={"disease": "status"}).to_csv(), "no column 'disease'.*'status'"),
        ("age,status\n50,disease\n" + "61,healthy\n" * 3, "no column 'disease'"),
        ("job,status\n" + "cook,well\n" * 2 + "vet,disease\n" + "cook,well\n" * 2, "no column"),
        ("Outcome:,disease\n,town,status,age\n0,Ayr,disease,\n1,Ayr,well,50\n", "no column"),
        (PATIENTS.to_csv(header=False), "row 1 looks like data"),
        (PATIENTS.to_csv(index_label=False), "4 cells where the header has 3.*row.names"),
        ("Age (y),SBP (mmHg),Disease\n" + PATIENTS.to_csv(index=False), "row 1 and row 2 could"),
    ],
)
def test_a_doubtful_header_is_refused(read, text, message):
    with pytest.raises(nextbest.TableError, match=message):
        read(text, "disease")


@pytest.mark.parametrize("decimal", [None, ".", ","])
@pytest.mark.parametrize("separator", ",;\t")
def test_each_column_has_its_own_decimal_mark(read, separator, decimal):
    cells = {"kg": ["60,5", "71,125"], "bmi": ["22.2", "23.125"], "steps": ["1.200,5", "1.100"]}
    text = pd.DataFrame(cells | {"y": [0, 1]}).to_csv(sep=separator)
    expected = {"kg": [60.5, 71.125], "bmi": [22.2, 23.125], "steps": [1200.5, 1100]}
    assert columns(read(text, decimal=decimal)) == expected


@pytest.mark.parametrize("separator", ",;\t")
def test_no_column_settles_the_mark_of_another(read, separator):
    cells = {"kg": ["60,5", "61,5", "62,5"], "x": ["2", "1.100", "1.250"], "y": [0, 1, 0]}
    text = pd.DataFrame(cells).to_csv(sep=separator)
    with pytest.raises(nextbest.TableError, match=r"row 3, column 'x': '1.100'.*\[table\] decimal"):
        read(text)
    for decimal, x in {".": [2, 1.1, 1.25], ",": [2, 1100, 1250]}.items():
        assert columns(read(text, decimal=decimal)) == {"kg": [60.5, 61.5, 62.5], "x": x}


def test_a_held_out_table_has_its_own_marks_and_the_same_codes(read, tmp_path):
    data = read("a,b,y\n1.100,1,0\n2.200,2,1\n", missing=[-99])
    assert columns(data)["a"] == [1.1, 2.2]
    (tmp_path / "more.csv").write_text("a;b;y\n1,5;2.5;0\n-99;1.125;1\n3;3;-99\n")
    more = read_more_rows(spec_of(missing=[-99]), tmp_path / "more.csv", data)
    assert_array_equal(more.rows, [[1.5, 2.5], [nan, 1.125]])


@pytest.mark.parametrize("kind", ["category", "ordinal"])
@pytest.mark.parametrize(
    "cells",
    [
        ["<5"] * 95 + [6, 7, 12],
        [*range(30, 60), ">60"],
        [*range(18, 90), "90+"],
        [0, 1, 2, ".a", ".b", ".c"],
        [1, 2, "refused"],
        [f"{kg} kg" for kg in range(60, 80)],
    ],
)
def test_numbers_with_text_become_no_category_unless_it_is_listed(read, cells, kind):
    table = pd.DataFrame({"x": cells, "y": np.arange(len(cells)) % 2})
    for keys in ({"others": {"type": kind}}, {"features": {"x": {"type": kind}}}):
        with pytest.raises(nextbest.TableError, match=r"'x' holds numbers, but also.*x\.values"):
            read(table, **keys)
    listed = {"x": {"type": kind, "values": list(dict.fromkeys(cells))}}
    assert columns(read(table, features=listed))["x"] == cells


@pytest.mark.parametrize(
    "cells", [[1, 2, "3+"], [1, "2a", "2b", 3], [250.1, 401, 428, "V57"], [500, "Golf", "Up", "Ka"]]
)
def test_grades_codes_and_names_are_categories(read, cells):
    table = pd.DataFrame({"x": cells, "y": np.arange(len(cells)) % 2})
    assert columns(read(table, others={"type": "category"}))["x"] == cells


@pytest.mark.parametrize("code", [-99, -99.0, "-99", "-99,0"])
def test_codes_for_missing_hold_for_every_type_and_spelling(read, code):
    text = (
        "kg;n;flag;grade;town;kept;y\n60.5;1;yes;1;Ayr;-99;a\n-99,0;-99.0;-99;-99,00;-99;1;b\n"
        "0;0;Refused;2;refused;1;a\n70.5;2;no;2;Ely;1;-99.0\n"
    )
    features = {"kg": {"min": 30, "missing": [0]}, "n": {"type": "integer"}}
    features |= {"flag": {"type": "boolean"}, "grade": {"type": "ordinal"}}
    features |= {"town": {"type": "category"}, "kept": {"type": "category", "values": [-99, 1]}}
    data = read(text, features=features, missing=[code, "refused"])
    assert columns(data) == {
        "kg": [60.5, None, None],
        "n": [1, None, 0],
        "flag": [True, None, None],
        "grade": [1, None, 2],
        "town": ["Ayr", None, None],
        "kept": [-99, 1, 1],
    }
    assert (data.classes, data.unlabelled) == (["a", "b"], 1)
    assert [f.is_missing_code(-99) for f in data.schema] == [True] * 5 + [False]


def test_a_repeated_column_matters_only_if_it_is_used(read):
    text = "x,done,z,done,y\n1,a,3,b,0\n2,a,4,b,1\n"
    assert columns(read(text, features={"x": {}, "z": {}})) == {"x": [1, 2], "z": [3, 4]}
    with pytest.raises(nextbest.TableError, match="more than one column 'done'"):
        read(text, others={"type": "category"})


FRAME = pd.DataFrame(
    {"x": [0.1, nan, 0.0], "n": [1, 2, 3], "town": ["Zürich", "Ayr", None], "y": [0, 1, 0]}
)
FEATURES = {"x": {}, "n": {"type": "integer"}, "town": {"type": "category"}}
EXPECTED = {"x": [0.1, None, 0], "n": [1, 2, 3], "town": ["Zürich", "Ayr", None]}


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(town=FRAME.town.str.encode("utf-8")).rename(columns=str.encode),
        FRAME.astype("category"),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype({"x": "float32[pyarrow]"}),
        FRAME.astype({"x": "Float32"}),
        FRAME.astype({"x": "float32"}).astype({"x": "category"}),
        FRAME.set_index("n"),
        FRAME.set_index("n", drop=False),
        FRAME.set_index(["town", "y"]),
        pd.concat({"visit": FRAME}, axis=1),
        FRAME.assign(seen=pd.to_datetime(["2024-01-31", None, "2024-02-01"], utc=True)),
        FRAME.assign(stay=pd.to_timedelta([1, None, 2], "D"), scan=b"\xff", tags=[[], [1], [1, 2]]),
    ],
)
def test_a_dataframe_is_read_whatever_its_dtypes_and_axes(read, frame):
    assert columns(read(frame, features=FEATURES)) == EXPECTED


def test_a_dataframe_from_arff_or_with_numbered_columns(read):
    text = "@relation r\n@attribute x {a,b}\n@attribute y {0,1}\n@data\na,0\n?,1\nb,1\n"
    data = read(pd.DataFrame(arff.loadarff(io.StringIO(text))[0]), others={"type": "category"})
    assert (columns(data), data.classes) == ({"x": ["a", None, "b"]}, ["0", "1"])
    numbered = pd.DataFrame([[1.5, 0], [2.5, 1]]).rename_axis("id")
    assert columns(read(numbered, "1")) == {"0": [1.5, 2.5]}


def test_a_stata_file_is_read_with_its_labels(read, tmp_path):
    FRAME.astype({"x": "float32", "town": "category"}).to_stata(tmp_path / "t.dta", version=118)
    data = read(tmp_path / "t.dta", features=FEATURES)
    assert (columns(data), pandas_view(data)["x"].dtype) == (EXPECTED, "float32")


@pytest.mark.parametrize("name", ["t.sav", "t.xpt"])
def test_spss_and_sas_files_are_read(read, tmp_path, name):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pd.concat([FRAME] * 10)
    if name == "t.sav":
        pyreadstat.write_sav(frame, tmp_path / name)
    else:
        pyreadstat.write_xport(frame, tmp_path / name, file_format_version=5)
    data = read(tmp_path / name, features=FEATURES)
    assert columns(data) == {name: cells * 10 for name, cells in EXPECTED.items()}


@pytest.mark.parametrize(
    ("suffix", "kind"),
    {
        "arff": "arff files",
        "RData": "rdata files",
        "json": "json files",
        "sas7bdat": "SAS",
        "sav": "SPSS",
    }.items(),
)
def test_a_file_that_cannot_be_read_is_refused_by_its_format(read, tmp_path, suffix, kind):
    (tmp_path / f"t.{suffix}").write_text("x,y\n1,a\n2,b\n")
    with pytest.raises(nextbest.TableError, match=kind):
        read(tmp_path / f"t.{suffix}")


def test_columns_that_are_one_category_are_grouped(read):
    rng = np.random.default_rng(0)

    def spread(levels, **options):
        return pd.get_dummies(rng.choice(levels, 400), dtype=int, **options)

    male = rng.random(400) < 0.5
    table = pd.concat(
        [
            spread(["bike", "bus", "car"], prefix="trip"),
            spread(["a", "b", "c", "d"], prefix="blood_type", drop_first=True),
            spread(["east", "north", "south"]),
            spread(["never", "past", "present"], drop_first=True),
            pd.DataFrame({"male": male}),
            pd.DataFrame(rng.random((400, 20)) < 0.02).add_prefix("dx_"),
            pd.DataFrame({"pregnant": ~male & (rng.random(400) < 0.2), "y": np.arange(400) % 2}),
        ],
        axis=1,
    ).astype(float)
    table.loc[0, "trip_bus"] = nan
    assert one_hot_groups(read(table)) == [
        ["trip_bike", "trip_bus", "trip_car"],
        ["blood_type_b", "blood_type_c", "blood_type_d"],
        ["east", "north", "south"],
        ["past", "present"],
    ]
