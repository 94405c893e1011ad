"""`auto` through HTTP beside plain HC+LS, and a 15-budget frontier beside one call, on NHANES."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import data, plain
from benchmarks.timing import people_argument, print_table, timed
from tests.service.running import running

BUDGETS = np.linspace(1 / 3, 5, 15).tolist()


def measure(at_most: int, home: Path) -> list[list[str]]:
    split = data.nhanes()
    model = split.fit()
    model.save(home / "nhanes")
    people = split.positives(model, at_most)
    problems = plain.problems(plain.PlainModel(split, model.describe()), people, budget=2)
    figures = []
    with running(home, "--models", str(home)) as client:
        # Person by person, so that a change in the machine's speed touches all alike.
        for person, problem in zip(people, problems, strict=True):
            (plain_drop,), plain_time = timed(plain.hc_ls, [problem])
            single = [{"instance": person, "budget": 2}] * 5
            replies, single_time = timed(lambda body: client.post("/recommend", json=body), single)
            curve = [{"instance": person, "budgets": BUDGETS}] * 2
            curves, curve_time = timed(
                lambda body: client.post("/recommend/frontier", json=body), curve
            )
            plans = replies[0].json(), curves[0].json()["plans"][5]
            drops = [plan["risk_before"] - plan["risk_after"] for plan in plans]
            figures.append([[plain_drop, *drops], [plain_time, single_time, curve_time]])
    drops, times = np.mean(figures, axis=0)
    names = ["plain HC+LS", "`auto`, through HTTP", "15-budget frontier, through HTTP"]
    ratios = [
        "",
        f"{times[0] / times[1]:.0f} times faster",
        f"{times[2] / times[1]:.1f} single calls",
    ]
    return [
        [name, f"{100 * drop:.2f}", f"{drop / drops[0]:.3f}", f"{1000 * seconds:.1f}", ratio]
        for name, drop, seconds, ratio in zip(names, drops, times, ratios, strict=True)
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        print_table(
            ["", "Mean drop at budget 2, points", "Against plain", "ms a person", "Time"],
            measure(people_argument(__doc__, default=20), Path(home)),
        )
