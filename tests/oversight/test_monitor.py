"""What `nextbest monitor` finds in a trail, and what it must never show or change."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from nextbest.oversight import drift
from tests.cli.in_process import run
from tests.cohorts.panel import panel
from tests.fhir.records import INSTANCE, hook_call, resources
from tests.oversight.clinic import followed, sample_of, trail_lines
from tests.service.running import running

PEOPLE = panel(3000)


@pytest.fixture(scope="module")
def lines(ascvd):
    return trail_lines(ascvd, PEOPLE)


@pytest.fixture(scope="module")
def risks(lines):
    return np.array(
        [json.loads(line).get("answer", {}).get("risk_before") for line in lines], float
    )


@pytest.fixture
def monitor(ascvd, tmp_path):
    ascvd.save(tmp_path / "model")

    def report(lines, *options, trail="audit.jsonl"):
        if lines:
            (tmp_path / trail).write_text("".join(lines))
        done = run(tmp_path, "monitor", trail, "--model", "model", *options)
        if done.returncode:
            return done.stderr
        texts = [(tmp_path / f"report.{kind}").read_text() for kind in ("json", "html")]
        assert "MRN" not in "".join(texts) + done.stdout + done.stderr
        return json.loads(texts[0])

    return report


def test_rotated_copied_and_damaged_trails_count_each_call_once(monitor, lines, tmp_path):
    files = {
        "a/audit.jsonl.2.gz": gzip.compress("".join(lines[:300:2]).encode()),
        "a/audit.jsonl.1": "".join([*lines[300:500:2], '{"time": "2026', "\n[1]\n"]).encode(),
        "a/audit.jsonl": "".join(lines[480:600:2]).encode() + b"\xff\x00\n",
        "b/audit.jsonl": "".join(lines[1:600:2]).replace("\n", "\r\n").encode(),
        "b/notes.txt": b"No trail.",
    }
    for name, content in files.items():
        (path := tmp_path / "trails" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    found = monitor(None, trail="trails")
    assert (found["calls"], found["damaged_lines"], found["needs_action"]) == (600, 3, False)
    answers = [json.loads(line)["answer"] for line in lines[:600] if "answer" in line]
    assert sum(p["refusals"] for p in found["periods"]) == sum(not a["applies"] for a in answers)
    stopping = sum("Stop smoking" in [a["label"] for a in each["actions"]] for each in answers)
    by_sex = [found["advice"][f"Sex: {sex}"]["steps"]["Stop smoking"] for sex in ("female", "male")]
    assert found["advice"]["Everyone"]["steps"]["Stop smoking"] == stopping == sum(by_sex)
    assert monitor(None, trail="trails/a/audit.jsonl")["calls"] == 300
    assert files == {name: (tmp_path / "trails" / name).read_bytes() for name in files}


def test_a_report_never_replaces_a_trail(monitor, lines, tmp_path):
    assert "is an audit trail" in monitor(lines[:5], trail="report.json")
    assert (tmp_path / "report.json").read_text() == "".join(lines[:5])
    assert "only to 'other'" in monitor([lines[0].replace('"ascvd"', '"other"')])


@pytest.mark.parametrize(
    ("name", "factor", "share", "words"),
    [
        ("total_cholesterol", 1 / 38.67, 1, "get an error for it"),
        ("egfr", 1 / 60, 0.3, "get an error for it"),
        ("ldl", 1 / 2, 1, "Its units may have changed"),
    ],
)
def test_a_lab_that_changed_its_units_is_found(monitor, ascvd, name, factor, share, words):
    people = PEOPLE[:600].copy()
    people.loc[people[450:].sample(frac=share, random_state=0).index, name] *= factor
    found = monitor(trail_lines(ascvd, people))
    label = ascvd.schema[ascvd.schema.columns[name]].label
    said = next(each for each in found["findings"] if each.startswith(label))
    assert words in said
    assert "since about 2026-03-" in said


def test_failures_are_found_however_long_the_trail_and_however_old(monitor, ascvd, lines):
    outage = [
        json.dumps(json.loads(line) | {"status": 500, "features": []}) + "\n"
        for line in lines[-30:]
    ]
    assert "failed in the service" in monitor([*lines[:1000], *outage])["findings"][0]
    people = PEOPLE[:300].assign(hdl=lambda t: t.hdl.where(t.index % 5 > 0, 1.2))
    assert "get one for HDL cholesterol" in monitor(trail_lines(ascvd, people))["findings"][0]


def test_a_what_if_never_replaces_the_first_risk(monitor, lines, risks, tmp_path):
    both = []
    for line in (line for line in map(json.loads, lines[:200]) if line.get("answer")):
        after = {"instance": line["answer"]["instance_after"] | {"hdl": 99}}
        later = {"time": line["time"].replace("+00:00", "-00:01"), "path": "/predict"}
        both += [line, line | later | {"request": after, "answer": {"applies": True, "risk": 0.01}}]
    pd.DataFrame({"subject": [f"MRN-{at}" for at in range(200)], "event": 1}).to_csv(
        tmp_path / "o.csv"
    )
    found = monitor([json.dumps(line) + "\n" for line in both], "--outcomes", "o.csv")
    given = found["outcomes"]["validation"]["model"]["mean_risk"]
    assert given == pytest.approx(
        np.where(np.isnan(risks[:200]), 0.01, risks[:200])[
            ["answer" in x for x in lines[:200]]
        ].mean()
    )
    assert "Check that the table has everyone" in found["findings"][0]


@pytest.mark.parametrize("has_subjects", [True, False])
def test_overlapping_interviews_count_once_each(heart, tmp_path, has_subjects):
    patients = [heart.describe().example | {"age": 40 + at} for at in range(4)]
    observed, lines, chances = [{"age": each["age"]} for each in patients], [], {}
    while len(chances) < 4:
        for at in sorted({0, 1, 2, 3} - chances.keys()):
            step = heart.diagnose(observed[at])
            line = {
                "time": f"2026-01-01T00:00:{len(lines):02}Z",
                "caller": "ward",
                "path": "/diagnose",
            }
            line |= {"model": "heart", "model_version": heart.version, "answer": step.model_dump()}
            request = {"observed": observed[at], "subject": at if has_subjects else None}
            lines.append(json.dumps(line | {"request": request}) + "\n")
            if step.question:
                observed[at][step.feature] = patients[at][step.feature]
            else:
                chances[at] = step.posterior["disease"]
    heart.save(tmp_path / "model")
    (tmp_path / "audit").write_text("".join(lines))
    run(tmp_path, "monitor", "audit", "--model", "model")
    (period,) = json.loads((tmp_path / "report.json").read_text())["periods"]
    assert (period["people"], period["mean_risk"]) == (
        4,
        pytest.approx(np.mean([*chances.values()])),
    )


def test_a_steady_stream_seldom_raises_an_alarm(ascvd, risks):
    rng, alarms = np.random.default_rng(0), 0
    for seed in range(60):
        drawn = rng.integers(len(PEOPLE), size=[60, 400, 2000][seed % 3])
        drawn = drawn.repeat(rng.integers(1, 2 + seed % 2 * 6, len(drawn)))  # Some come again.
        alarms += bool(drift.changes(sample_of(ascvd, PEOPLE.iloc[drawn], risks[drawn]), ascvd))
    assert alarms <= 3


@pytest.mark.parametrize("odds", [1, 1.8])
def test_outcomes_allow_for_censoring(monitor, lines, risks, tmp_path, odds):
    true, table = followed(risks, odds)
    table.assign(subject="MRN-" + table.index.astype(str)).to_csv(tmp_path / "o.csv", index=False)
    found = monitor(lines, "--outcomes", "o.csv")
    observed = found["outcomes"]["validation"]["model"]["observed"]
    assert observed["low"] < true[~np.isnan(risks)].mean() < observed["high"]
    assert ["too low" in each for each in found["findings"]] == [True] * (odds > 1)


@pytest.mark.slow
def test_outcomes_without_times_match_scikit_learn(monitor, lines, risks, tmp_path):
    had = np.random.default_rng(0).random(len(risks)) < np.nan_to_num(risks)
    table = pd.DataFrame({"Subject": [f" MRN-{at}" for at in range(len(had))], "event": had})
    table.sample(frac=1, random_state=0).to_excel(tmp_path / "o.xlsx", index=False)
    auc = monitor(lines, "--outcomes", "o.xlsx")["outcomes"]["validation"]["model"]["auc"]
    assert auc["estimate"] == pytest.approx(roc_auc_score(had[risks > 0], risks[risks > 0]))
    pd.concat([table, table[:1].assign(event=~had[0])]).to_csv(tmp_path / "o.csv", index=False)
    message = monitor(None, "--outcomes", "o.csv")
    assert "a second, different outcome" in message
    assert "MRN" not in message


def test_follow_up_that_is_too_short_gives_no_figure(monitor, lines, risks, tmp_path):
    table = followed(risks[:500], longest=2)[1]
    table.assign(subject="MRN-" + table.index.astype(str)).to_csv(tmp_path / "o.csv", index=False)
    found = monitor(lines[:500], "--outcomes", "o.csv")
    assert found["outcomes"] is None
    assert "cannot be judged yet" in found["remarks"][0]


@pytest.mark.slow
def test_a_real_servers_trail_is_strict_and_alone_holds_the_subject(monitor, tmp_path):
    trail = tmp_path / "audit.jsonl"
    odd = json.dumps({"instances": [INSTANCE | {"subject": "MRN-2", "age": "ODD"}] * 2})
    with running(tmp_path, "--models", ".", NEXTBEST_AUDIT_FILE=str(trail)) as client:
        replies = [
            client.post(path, json={"instance": INSTANCE, "subject": "MRN-1"} | more)
            for path, more in {"/recommend/frontier": {"budgets": [1, 5]}, "/predict": {}}.items()
        ]
        replies += [
            client.post(
                "/recommend/batch", content=odd.replace('"ODD"', "1e999", 1).replace('"ODD"', "60")
            ),
            client.post("/recommend/worklist", json={"instances": [INSTANCE], "subject": 7}),
            client.post("/cds-services/ascvd", json=hook_call(resources()) | {"subject": "MRN-3"}),
            client.post(
                "/predict", json={"instance": INSTANCE | {"hdl": 1, "MRN": 0}, "subject": "MRN-4"}
            ),
        ]
        assert [reply.status_code for reply in replies] == [200] * 5 + [422]
        elsewhere = client.log() + client.get("/metrics").text + "".join(r.text for r in replies)
        assert "MRN-" not in elsewhere
        for line in map(json.loads, (written := trail.read_text()).splitlines()):
            assert client.post(line["path"], json=line["request"]).json() == line["answer"]
    assert "MRN" not in (tmp_path / "audit.jsonl.errors").read_text()
    found = monitor([written])
    assert (found["statuses"], found["damaged_lines"]) == ({"200": 5, "422": 1}, 0)
    assert [sum(p[k] for p in found["periods"]) for k in ("people", "errors")] == [4, 2]
    assert found["advice"]["Everyone"]["people"] == 4
