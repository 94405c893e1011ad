"""Recalibrating a model, comparing two versions, and rolling back."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import nextbest
from nextbest.fitted.recalibration import Recalibration
from tests.cli.in_process import run
from tests.cohort import cohort, people
from tests.cohorts.panel import panel
from tests.fhir.records import INSTANCE
from tests.oversight.clinic import followed
from tests.service.running import running, wait_for

LINE = Recalibration(intercept=0.4, slope=0.8, rows=1, events=1, from_version="")
RELEASED = sorted((Path(__file__).parents[1] / "released").glob("format-*/trained/*"))


def risks_of(model, table):
    return model.recommend_table(table, max_changes=0).risk_before.to_numpy(float)


def recalibrated(model, table, home, *options):
    model.save(home / "old")
    table.to_csv(home / "local.csv", index=False)
    done = run(home, "recalibrate", "old", "local.csv", "--out", "new", *options)
    return done.stderr if done.returncode else nextbest.load(home / "new")


@pytest.fixture(scope="module")
def local(ascvd):
    table = panel(6000).query("30 <= age <= 79 and not known_cvd").reset_index(drop=True)
    before = risks_of(ascvd, table)
    true, outcomes = followed(before, odds=1.8)
    return table.join(outcomes), before, true


@pytest.mark.slow
def test_a_formula_comes_near_the_truth_under_censoring(ascvd, local, tmp_path):
    table, before, true = local
    in_days = table.assign(years=table.years * 365.25).rename(columns={"years": "fu_days"})
    new = recalibrated(ascvd, in_days, tmp_path)
    after, applies = risks_of(new, table), ~np.isnan(before)
    assert np.array_equal(np.isnan(after), ~applies)
    assert after[applies].mean() == pytest.approx(true[applies].mean(), rel=0.1)
    old_plan, plan = ascvd.recommend(INSTANCE), new.recommend(INSTANCE)
    assert plan.risk_before == new.predict(INSTANCE).risk > old_plan.risk_before
    assert plan.risk_after == pytest.approx(1 - (1 - plan.risk_before) ** plan.hazard_ratio)
    assert plan.years_gained.estimate > old_plan.years_gained.estimate
    # The same rows have nothing more to teach it.
    again = recalibrated(new, table, tmp_path, "--time", "years")
    assert again.predict(INSTANCE).risk == pytest.approx(plan.risk_before, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t[:300].drop(columns="years"), "too few events"),
        (lambda t: t.assign(time=t.years * 12).drop(columns="years"), "--horizon"),
        (lambda t: t[:1500].assign(event=1 - t.event).drop(columns="years"), "do not tell"),
        (lambda t: t.rename(columns={"event": "mi"}), "--target"),
        (lambda t: t.assign(a="2020-01-01", b="2024-01-01").drop(columns="years"), "has the dates"),
        (lambda t: t.assign(event=t.event + 2 * (t.index % 9 == 0) * (1 - t.event)), "--competing"),
    ],
)
def test_outcomes_that_cannot_bear_it_are_refused(ascvd, local, tmp_path, change, words):
    assert words in recalibrated(ascvd, change(local[0]), tmp_path)
    assert not (tmp_path / "new").exists()


def test_a_forests_line_is_that_of_logistic_regression(model, tmp_path):
    table = cohort(1500, seed=5)
    log_odds = logit([model.predict(p).risk for p in table.drop(columns="ill").to_dict("records")])
    table["ill"] = 1 * (np.random.default_rng(0).random(1500) < expit(0.5 * log_odds - 1))
    line = recalibrated(model, table, tmp_path).describe().recalibration
    oracle = LogisticRegression(tol=1e-8).fit(log_odds[:, None], table.ill, np.full(1500, 1e9))
    expected = *oracle.intercept_, *oracle.coef_[0]
    assert (line.intercept, line.slope) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["model", "ruled"])
def test_plans_and_proofs_follow_the_new_risk(name, request):
    old = request.getfixturevalue(name)
    new = old.recalibrated(LINE)
    for person in people(3):
        before, after = (m.recommend(person, solver="exact", max_changes=2) for m in (old, new))
        assert after.optimal
        assert after.risk_after == pytest.approx(expit(0.4 + 0.8 * logit(before.risk_after)))
        assert after.risk_after == pytest.approx(new.predict(after.instance_after).risk)
        assert after.benefit.low <= after.benefit.estimate <= after.benefit.high
        target = (after.risk_before + after.risk_after) / 2
        cheapest = new.recommend(person, solver="exact", max_changes=2, target_risk=target)
        same = old.recommend(person, solver="exact", max_changes=2, target_risk=LINE.undone(target))
        assert (cheapest.risk_after <= target, cheapest.cost) == (True, pytest.approx(same.cost))


@pytest.mark.parametrize("place", RELEASED, ids=lambda p: f"{p.parts[-3]}-{p.name}")
def test_a_released_model_is_recalibrated_and_rolled_back_whole(place, tmp_path):
    folder = shutil.copytree(place, tmp_path / place.name)
    old = nextbest.load(folder, trust_code=True)
    old.recalibrated(LINE).save(folder)
    new, person = nextbest.load(folder, trust_code=True), old.describe().example
    chances = new.predict(person).probabilities
    assert sum(chances.values()) == pytest.approx(1)
    assert new.recommend(person).risk_before == pytest.approx(
        expit(0.4 + 0.8 * logit(old.predict(person).risk))
    )
    assert run(tmp_path, "rollback", folder).returncode == 0
    assert nextbest.load(folder, trust_code=True).predict(person) == old.predict(person)


def test_each_rollback_goes_further_back_and_loses_nothing(ascvd, tmp_path):
    models = [ascvd, *(ascvd.recalibrated(LINE.model_copy(update={"rows": n})) for n in (1, 2))]

    def after(*options):
        done = run(tmp_path, "rollback", "m", *options)
        return done.stderr if done.returncode else nextbest.load(tmp_path / "m").version

    ascvd.save(tmp_path / "m")
    assert "no earlier version" in after()
    for each in models:
        each.save(tmp_path / "m")
    assert [after(), after()] == [models[1].version, ascvd.version]
    assert "no earlier version" in after()
    assert after("--to", models[2].version) == models[2].version
    (tmp_path / "m" / "manifest.json").write_text("{")
    assert after() == ascvd.version
    assert "no version '..'" in after("--to", "..")


@pytest.mark.slow
def test_a_server_drops_no_call_and_each_answer_replays_on_its_version(ascvd, tmp_path):
    place, trail, new = (
        tmp_path / "models/ascvd",
        tmp_path / "audit.jsonl",
        ascvd.recalibrated(LINE),
    )
    ascvd.save(place)
    settings = {"NEXTBEST_AUDIT_FILE": str(trail), "NEXTBEST_RELOAD_SECONDS": "0.05"}
    with (
        running(tmp_path, "--models", "models", **settings) as client,
        ThreadPoolExecutor() as pool,
    ):

        def served():
            reply = client.post("/recommend", json={"instance": INSTANCE, "subject": "a"})
            return reply.raise_for_status().json()["model_version"]

        assert served() == ascvd.version
        pool.submit(new.save, place)
        wait_for(lambda: served() == new.version, 30)
        pool.submit(run, tmp_path, "rollback", place)
        wait_for(lambda: served() == ascvd.version, 30)
    lines = {
        line["model_version"]: line for line in map(json.loads, trail.read_text().splitlines())
    }
    for version, line in lines.items():
        kept = nextbest.load(place / "versions" / version / "ascvd")
        assert kept.recommend(**line["request"]).model_dump() == line["answer"]


@pytest.mark.slow
def test_compare_lists_exactly_those_who_change(ascvd, tmp_path):
    new, table = ascvd.recalibrated(LINE), panel(300).assign(name="=cmd()")
    ascvd.save(tmp_path / "old")
    new.save(tmp_path / "new")
    table.to_csv(tmp_path / "people.csv", index=False)
    assert run(tmp_path, "compare", "old", "new", "people.csv", "--out", "c.csv").returncode == 0
    before, after, found = (
        ascvd.recommend_table(table),
        new.recommend_table(table),
        pd.read_csv(tmp_path / "c.csv"),
    )
    moved = (after.risk_before - before.risk_before).abs() >= 0.001
    assert (found.row - 2).tolist() == table.index[
        moved | (before.actions != after.actions)
    ].tolist()
    replanned = found.steps_added.notna() | found.steps_dropped.notna()
    assert 0 < replanned.sum() == (before.actions != after.actions).sum()
    assert set(found.name) == {"'=cmd()"}
    assert "0 (0%)" in run(tmp_path, "compare", "old", "old", "people.csv").stdout
    assert (
        "replace"
        in run(tmp_path, "compare", "old", "new", "people.csv", "--out", "people.html").stderr
    )
