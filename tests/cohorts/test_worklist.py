"""Many people at once: the same plans as one call each, and a worklist against a MILP."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import nextbest
from nextbest.cohort.run import Cohort
from nextbest.cohort.worklist import write_worklist
from nextbest.plan.allocation import Options, allocate, prices_of
from nextbest.spec.model_toml import TableSpec
from tests.cohorts.panel import panel
from tests.fhir import records


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"budget": 1.5, "impute": True},
        {"max_changes": 2, "min_benefit": 0.01},
        {"actions": {"statin": {"locked": True}, "diet": {"cost": 0}}},
    ],
)
def test_people_who_are_planned_together_get_their_own_plans(ascvd, fields):
    few = panel(40)
    people = pd.concat([few.assign(hdl=few.hdl - k, ldl=few.ldl - k) for k in range(4)])
    batch = ascvd.recommend_batch(people, **fields)
    for person, result in zip(people.to_dict("records"), batch.results, strict=True):
        assert result.plan == ascvd.recommend(person, **fields)


def best_total(person, gain, uses, room):
    rows = np.vstack([np.unique(person)[:, None] == person, uses.T])
    limits = LinearConstraint(rows, ub=[*[1] * len(np.unique(person)), *room])
    return -milp(-gain, constraints=limits, integrality=1, bounds=Bounds(0, 1)).fun


@pytest.mark.parametrize("copies", [1, 40])
def test_the_allocation_is_nearly_the_milps_and_its_bound_holds(copies):
    rng, count = np.random.default_rng(0), 2400 // copies
    uses = np.column_stack(
        [np.ones(count), rng.random((count, 2)) < 0.4, rng.integers(1, 5, count)]
    )
    gain = -np.sort(-rng.exponential(uses.sum(axis=1)).reshape(-1, 3)).ravel()
    options = Options(np.arange(2400) // 3, np.tile(gain, copies), np.tile(uses, (copies, 1)))
    prices, bound = prices_of(options, room := np.array([300, 40, 90, 650.0]))
    taken, best = options.only(allocate(options, room, prices)[0]), best_total(*options, room)
    assert 0.995 * best <= taken.gain.sum() <= bound * (1 + 1e-9)
    assert best <= bound <= 1.005 * best
    assert np.all(taken.uses.sum(axis=0) <= room)
    assert len(set(taken.person)) == len(taken.person)


def has_statin(plan):
    return any(action.action.startswith("statin") for action in plan.actions)


def test_a_worklist_is_the_best_choice_among_single_calls(ascvd):
    people = (
        panel(60).query("systolic_bp < 180 and age < 80 and not known_cvd").reset_index(drop=True)
    )
    found, options = ascvd.worklist(people, capacity=9, limits={"statin": 3}, total_cost=14), []
    for at, person in enumerate(people.to_dict("records")):
        for actions in ({}, {"statin": {"locked": True}}):
            plans = ascvd.frontier(
                person, budgets=np.arange(0, 5.1, 0.5).tolist(), actions=actions
            ).plans
            options += [
                (at, p.benefit.estimate, 1, has_statin(p), p.cost) for p in plans if p.applies
            ]
    table, plans = np.array(options), [each.plan for each in found.chosen]
    best = best_total(table[:, 0], table[:, 1], table[:, 2:], [9, 3, 14])
    assert found.total_by_risk < best <= found.total * 1.001
    assert found.total <= found.upper_bound <= found.total * 1.01
    gains = [plan.benefit.estimate for plan in plans]
    assert (sum(gains), gains) == (pytest.approx(found.total), sorted(gains, reverse=True))
    assert np.all(np.sum([(1, has_statin(p), p.cost) for p in plans], axis=0) <= [9, 3, 14 + 1e-9])
    assert all(each.reason != "refused" for plan in plans for each in plan.not_taken)


def test_a_forest_shares_its_cost_too(cvd):
    people = [
        cvd.describe().example | {"ever_smoked": True, "cigarettes_per_day": 20, "age": a}
        for a in (50, 60, 70)
    ]
    found = cvd.worklist(people, total_cost=2.5)
    assert sum(each.plan.cost for each in found.chosen) <= 2.5
    assert found.total >= max(cvd.recommend(person).benefit.estimate for person in people)


def test_the_urgent_come_first_and_nobody_is_dropped(ascvd):
    example = ascvd.describe().example
    changes = [{}, {"systolic_bp": 210}, {"systolic_bp": 185, "hdl": None}, {"known_cvd": True}]
    changes += [{"age": -1}, {"age": 25, "systolic_bp": 110, "smoker": False, "ldl": 90}]
    found = ascvd.worklist(
        [example | c | {"id": k} for k, c in enumerate(changes)], capacity=1, identifiers=["id"]
    )
    assert [(each.identifiers["id"], each.urgent) for each in found.chosen] == [
        (1, True),
        (2, True),
    ]
    assert [warning.code for warning in found.warnings] == ["urgent_over_capacity"]
    assert [(each.index, "first event" in each.reason) for each in found.unranked] == [(3, True)]
    assert [(each.index, bool(each.errors)) for each in found.left_out] == [(4, True), (5, False)]


@pytest.mark.parametrize("limits", [{"statn": 1}, {"statin": -1}, {"statin": 1.5}])
def test_a_bad_limit_is_refused(ascvd, limits):
    with pytest.raises(nextbest.RequestError, match="/limits/stat"):
        ascvd.worklist(panel(2), limits=limits)


def test_the_table_and_the_report_are_safe_to_open(ascvd, tmp_path):
    panel(30).assign(name="=1+1 <b>é").to_csv(tmp_path / "p.csv", index=False)
    cohort = Cohort(tmp_path / "p.csv", TableSpec())
    found = write_worklist(ascvd, {"capacity": 5}, cohort, tmp_path / "w.csv", print)
    table = pd.read_csv(tmp_path / "w.csv")
    assert table.row[:5].tolist() == [each.index + 2 for each in found.chosen]
    assert set(table.name) == {"'=1+1 <b>é"}
    assert "Who is chosen, by Sex" in (tmp_path / "w.html").read_text()


def test_a_bulk_export_is_read_as_a_card_reads_it(ascvd, tmp_path):
    doubt = records.allergy({"text": "Statins"})
    first = records.resources(doubt)
    second = json.loads(json.dumps(records.resources(records.pressure(185))).replace("p1", "p2"))
    dead = records.PATIENT | {"id": "p3", "deceasedBoolean": True}
    (tmp_path / "bulk").mkdir()
    for resource in [*first, *second, dead]:
        with gzip.open(tmp_path / "bulk" / f"{resource['resourceType']}.ndjson.gz", "at") as file:
            print(json.dumps(resource), file=file)
    cohort = Cohort(tmp_path / "bulk", TableSpec(), records.AS_OF)
    found = write_worklist(ascvd, {}, cohort, tmp_path / "w.json", print)
    assert [(e.identifiers["id"], e.urgent) for e in found.chosen] == [("p2", True), ("p1", False)]
    assert found.chosen[1].plan == ascvd.recommend(
        records.INSTANCE | {"statin_intolerant": "unknown"}
    )
    assert "has died" in found.left_out[0].reason
    (tmp_path / "bulk" / "Condition.2.ndjson").write_text('\n{"resourceType": "Cond')
    with pytest.raises(nextbest.TableError, match=r"Condition.2.ndjson, line 2"):
        cohort.open(ascvd)


def test_the_gravest_come_first_and_no_warning_or_gap_is_dropped(ascvd):
    person = ascvd.describe().example
    changes = [
        {"systolic_bp": 185},
        {"systolic_bp": 230},
        {"systolic_bp": None, "ldl": None, "smoker": False, "bmi": 22},
    ]
    changes += [{"age": 85, "systolic_bp": 85, "smoker": False, "ldl": 60, "bmi": 22}]
    found = ascvd.worklist([person | each for each in changes], impute=True)
    assert [each.index for each in found.chosen] == [1, 0]
    gaps, low = (each.reason for each in found.left_out)
    assert "Obtain: " in gaps
    assert "needs assessment today" in low
