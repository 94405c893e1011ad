"""Advice in a made-up world whose true risk is known, and where half of the levers do nothing."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import data
from benchmarks.judged_advice import SET_UPS
from benchmarks.timing import people_argument, print_table
from nextbest.evaluate.advice import judge_plan
from nextbest.recommend.judge import fit_judge

EFFECTS = {"smoking": 0.12, "sitting": 0.08, "salt": 0.0, "sugar": 0.05}  # Salt acts on pressure.
DUDS = [f"dud{i}" for i in range(4)]
SALT_ON_PRESSURE = 2.0


def true_risk(people: pd.DataFrame) -> np.ndarray:
    levers = sum(effect * (people[name] - 5) for name, effect in EFFECTS.items())
    score = -1.5 + 0.04 * (people.age - 55) + 0.03 * (people.pressure - 130) + levers
    return (1 / (1 + np.exp(-score))).to_numpy()


def world(rows: int) -> data.Split:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.uniform(0, 10, rows).round(1) for name in [*EFFECTS, *DUDS]})
    table["age"] = rng.integers(30, 80, rows)
    table["pressure"] = (
        104 + 0.3 * table.age + SALT_ON_PRESSURE * table.salt + rng.normal(0, 10, rows)
    ).round()
    table["ill"] = (rng.random(rows) < true_risk(table)).astype(int)
    features = {name: {"role": "direct", "cost_down": 6, "scale": 10} for name in [*EFFECTS, *DUDS]}
    features |= {"age": {}, "pressure": {"role": "indirect"}}
    spec = {
        "name": "world",
        "target": {"column": "ill", "avoid": 1},
        "recommend": {},
        "features": features,
    }
    return data.halves(spec, table)


def compare(rows: int, at_most: int) -> Iterator[list]:
    split = world(2 * rows)
    held_out = split.both_parts()[1]
    is_advised = np.arange(rows) < rows // 5
    judge = fit_judge(held_out.subset(~is_advised), 1, split.parsed()[0].recommend)
    chosen = np.flatnonzero(is_advised & (held_out.labels == 1))[:at_most]
    before = split.test.iloc[chosen].drop(columns="ill").reset_index(drop=True)
    for name, (settings, solver) in SET_UPS.items():
        model = split.with_settings("recommend", **settings).fit()
        plans = [model.recommend(person, solver=solver) for person in before.to_dict("records")]
        after = pd.DataFrame([plan.instance_after for plan in plans])
        after["pressure"] = before.pressure + SALT_ON_PRESSURE * (after.salt - before.salt)
        judged = [
            -np.diff(judge_plan(judge, row, plan, "anchored"))[0]
            for row, plan in zip(held_out.rows[chosen], plans, strict=True)
        ]
        checks = [plan.cross_checked_drop for plan in plans]
        drops = [
            [plan.risk_before - plan.risk_after for plan in plans],
            judged,
            [check.estimate for check in checks],
            true_risk(before) - true_risk(after),
        ]
        covers = np.mean([c.low <= drop <= c.high for c, drop in zip(checks, judged, strict=True)])
        wasted = sum(c.cost for plan in plans for c in plan.changes if c.feature in DUDS) / sum(
            p.budget for p in plans
        )
        yield [
            rows,
            name,
            *(f"{100 * np.mean(d):.1f}" for d in drops),
            f"{covers:.0%}",
            f"{wasted:.0%}",
        ]


if __name__ == "__main__":
    at_most = people_argument(__doc__, default=150)
    header = [
        "Training rows",
        "Set-up",
        "Claimed",
        "Judged",
        "Cross-checked",
        "True benefit",
        "Interval covers",
        "Budget on duds",
    ]
    print_table(header, (line for rows in (1000, 5000) for line in compare(rows, at_most)))
