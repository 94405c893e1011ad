"""Exports as they really come: the clean table's result, or a stop that names the cause."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import nextbest
from nextbest.spec.model_toml import Spec, TableSpec
from nextbest.training.data.reading import read_dataset
from nextbest.training.drafting.draft import draft
from nextbest.training.drafting.toml_text import as_toml

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame({"kg": RNG.integers(50, 120, 200), "hours": RNG.integers(0, 12, 200)})
CLEAN["y"] = RNG.integers(2, size=200)
HEAD, *BODY = CLEAN.to_csv(index=False).splitlines(keepends=True)
ALL = {"name": "m", "data": "t.csv", "target": {"column": "y"}, "diagnose": {}}


def saved(home, table):
    text = table.to_csv(index=False) if isinstance(table, pd.DataFrame) else "".join(table)
    (home / "t.csv").write_text(text)
    return home


def drafted(home):
    return tomllib.loads(as_toml(draft(home / "t.csv", "y", TableSpec()), home))


def read(home, keys):
    return read_dataset(Spec.model_validate(keys), home)


@pytest.mark.parametrize(
    "lines",
    [
        ["# Exported on Monday\n", "# Ward 3, all beds\n", HEAD, *BODY],
        [HEAD, "Weight,Hours of TV,Ill?\n", *BODY],
        [HEAD, *BODY, ",".join(map(str, CLEAN.sum())) + "\n"],
    ],
)
def test_what_is_no_patient_is_left_out(tmp_path, lines):
    data = read(tmp_path, drafted(saved(tmp_path, lines)))
    assert data.rows.tolist() == CLEAN[["kg", "hours"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("table", "keys", "cause"),
    [
        ([HEAD, *BODY, "Total,,\n"], {}, r"skip_rows = \[202\]"),
        (CLEAN.assign(hours=[-3, -1, -3, *CLEAN.hours[3:]]), {}, "holds -3, -1"),
        (CLEAN.assign(futime=RNG.integers(1, 900, 200)), {}, "follow-up time"),
        (CLEAN.assign(wtmec=RNG.lognormal(9, 0.7, 200)), {}, "survey's weight"),
        (CLEAN.assign(tstart=CLEAN.hours, tstop=CLEAN.hours + 1), {}, "interval of follow-up"),
        (CLEAN.assign(ticked=RNG.choice(["1", "1,4", "2,3"], 200)), {}, "list of answers"),
        (CLEAN, {"table": {"missing": [7]}}, "would erase 7"),
    ],
)
def test_training_stops_and_names_the_cause(tmp_path, table, keys, cause):
    with pytest.raises(nextbest.TableError, match=cause):
        read(saved(tmp_path, table), ALL | {"other_features": {}} | keys)


def test_a_code_belongs_to_its_column(tmp_path):
    table = CLEAN.assign(hours=CLEAN.hours.replace(0, 88), y=[7, *CLEAN.y[1:]])
    keys = {"target": {"column": "y", "missing": [7]}, "features": {"hours": {"recode": {"88": 0}}}}
    assert read(saved(tmp_path, table), ALL | keys).rows[:, 0].tolist() == CLEAN.hours[1:].tolist()


@pytest.mark.parametrize("has_ids", [True, False])
def test_an_outcome_of_pure_chance_stays_so_with_several_rows_a_person(has_ids):
    rng = np.random.default_rng(1)
    people = pd.DataFrame(rng.normal(size=(120, 5)).round(2)).add_prefix("x")
    table = pd.concat([people.assign(y=rng.integers(2, size=120), who=range(120))] * 6)
    table = table.assign(x0=rng.normal(size=720))
    table = table.assign(x1=rng.normal(size=720)) if has_ids else table.drop(columns="who")
    target = {"column": "y", "avoid": 1} | ({"person": "who"} if has_ids else {})
    spec = {"name": "m", "target": target, "recommend": {"forest": {"n_estimators": 40}}}
    model = nextbest.train(spec | {"other_features": {}}, data=table.reset_index(drop=True))
    assert model.describe().quality.risk.auc < 0.62


def test_a_total_under_the_header_and_a_spread_at_the_end_are_no_patients(tmp_path):
    named = [f"p{i},{line}" for i, line in enumerate(BODY)]
    lines = [f"who,{HEAD}", "Total,16000,1100,99\n", *named, "Mean,80,5.5,0.5\n", "SD,20,3.4,0.5\n"]
    assert drafted(saved(tmp_path, lines))["table"]["skip_rows"] == [2, 203, 204]


@pytest.mark.parametrize("name", ["dtime", "tte", "PFS", "TimeToRecurrence"])
def test_a_follow_up_time_of_any_usual_name_is_no_feature(tmp_path, name):
    times = RNG.integers(1, 900, 200) // (1 + CLEAN.y)
    table = CLEAN.assign(**{name: times}, other=times - RNG.integers(2, size=200))
    assert list(drafted(saved(tmp_path, table))["features"]) == ["kg", "hours"]


def test_a_rare_minus_one_is_no_outcome(tmp_path):
    target = drafted(saved(tmp_path, CLEAN.assign(y=[-1] * 9 + [*CLEAN.y[9:]])))["target"]
    assert (target["missing"], target["avoid"]) == ([-1], 1)
