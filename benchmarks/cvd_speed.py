"""cvd's plans through HTTP, beside one prediction by scikit-learn and beside an earlier release."""

import argparse
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks import data
from benchmarks.timing import print_table, timed
from tests.service.running import running

BUDGETS = [stop / 2 for stop in range(13)]


def plan(client: httpx.Client, person: dict, **fields: object) -> dict:
    return client.post("/recommend", json={"instance": person} | fields).raise_for_status().json()


def frontier(client: httpx.Client, person: dict, **fields: object) -> None:
    body = {"instance": person, "budgets": BUDGETS} | fields
    client.post("/recommend/frontier", json=body).raise_for_status()


def dashboard(client: httpx.Client, person: dict) -> None:
    """What the page asks for: a frontier, and then other ways at the usual budget."""
    frontier(client, person)
    plan(client, person, max_alternatives=2)


everything = partial(frontier, max_alternatives=2)


def measure(home: Path, at_most: int, release: Path | None) -> None:
    spec, table = data.bundled("cvd")
    split = data.Split(spec, table, table)
    fixed = {
        name: feature | {"role": "fixed", "moves_with": None}
        for name, feature in spec["features"].items()
        if feature["role"] == "indirect"
    }
    variant = spec | {"name": "direct", "features": spec["features"] | fixed}
    for each in (
        split,
        data.Split(variant, table, table).with_settings("recommend", default=False),
    ):
        (model := each.fit()).save(home / "models" / model.name)
    people = [person for person, _ in split.cases(model) if len(person) == len(spec["features"])]
    people = people[:: len(people) // at_most][:at_most]
    rows = pd.get_dummies(table.drop(columns="event")).astype(float).fillna(0).to_numpy()
    forest = RandomForestClassifier(500, min_samples_leaf=5, random_state=0).fit(rows, table.event)

    with ExitStack() as stack:
        now = stack.enter_context(running(home, "--models", str(home / "models")))
        calls = {
            "One row through a 500-tree scikit-learn forest": lambda _: forest.predict_proba(
                rows[:1]
            ),
            "A plan": lambda person: plan(now, person, model="cvd"),
            "A plan, with no indirect features": lambda person: plan(now, person, model="direct"),
            "The dashboard's frontier and alternatives": partial(dashboard, now),
            "A frontier with alternatives at every budget": partial(everything, now),
        }
        if release:
            paths = {"PYTHONPATH": str(release / "app"), "NEXTBEST_CACHE_DIR": str(home / "cache")}
            earlier = stack.enter_context(running(home, **paths))
            calls["The dashboard's, from the earlier release"] = partial(dashboard, earlier)
            calls["At every budget, from the earlier release"] = partial(everything, earlier)
        for call in calls.values():  # A model's first answer also maps its arrays.
            call(people[0])
        # Person by person, so that a change in the machine's speed touches all alike.
        times = np.mean([[timed(call, [p])[1] for call in calls.values()] for p in people], axis=0)
        print_table(
            ["", "ms", "Against the forest"],
            (
                [n, f"{1000 * t:.1f}", f"{t / times[0]:.2f}"]
                for n, t in zip(calls, times, strict=True)
            ),
        )
        proofs, seconds = timed(
            lambda person: plan(now, person, model="cvd", solver="exact"), people
        )
        found = [plan(now, person, model="cvd") for person in people]
    best, ours = (sum(p["risk_before"] - p["risk_after"] for p in ps) for ps in (proofs, found))
    print_table(
        ["People", "Proved by `exact`", "ms a person", "`auto`'s share of its drop"],
        [
            [
                len(people),
                sum(p["optimal"] for p in proofs),
                f"{1000 * seconds:.0f}",
                f"{ours / best:.1%}",
            ]
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        measure(Path(home), arguments.people, arguments.release and arguments.release.resolve())
