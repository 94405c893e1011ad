"""One step of `auto` beside a one-row `predict_proba` of a 100-tree forest, and training time.

It also times the steps of `chest_pain` against those of `heart`, for the Cleveland patients with
pain. Their risk factors and scans, which that table lacks, are drawn at random.
"""

import time

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import nextbest
from benchmarks import data
from benchmarks.diagnosis import SETS
from benchmarks.timing import print_table, timed
from nextbest.service.warmup import warm_up
from nextbest.system import shipped


def measure(name: str, split: data.Split, error_cost: float) -> list[str]:
    (model,), training = timed(data.Split.fit, [split])
    warm_up(model)
    seen, unseen = split.both_parts()
    forest = RandomForestClassifier(100, random_state=0).fit(seen.rows, seen.labels)
    cases = split.cases(model)
    names, steps, predictions = list(model.describe().example), [], []
    for row in np.linspace(0, len(cases) - 1, 15).astype(int):
        patient, observed = cases[row][0], {}
        unavailable = [feature for feature in names if feature not in patient]
        error_cost *= 1 + 1e-12  # So that no step is cached from another patient.
        while True:
            started = time.perf_counter()
            step = model.diagnose(observed, unavailable=unavailable, error_cost=error_cost)
            steps.append(time.perf_counter() - started)
            predictions.append(timed(forest.predict_proba, [unseen.rows[[row]]])[1])
            if step.feature is None:
                break
            observed[step.feature] = patient[step.feature]
    ratios = np.array([np.mean(steps), np.quantile(steps, 0.95)]) / np.mean(predictions)
    return [name, f"{1000 * np.mean(steps):.1f}", *(f"{r:.2f}" for r in ratios), f"{training:.0f}"]


def bundled_steps() -> None:
    rng, home = np.random.default_rng(0), shipped("models")
    rows = pd.read_csv(home / "heart" / "data.csv").dropna().query("chest_pain != 'asymptomatic'")
    lines = []
    for name in ("heart", "chest_pain"):
        model, seconds = nextbest.train(home / name / "model.toml"), []
        warm_up(model)
        example = model.describe().example
        for row in rows.to_dict("records"):
            drawn = {n: rng.random() < 0.4 for n, v in example.items() if isinstance(v, bool)}
            patient, observed = example | drawn | row | {"acute": False}, {}
            while True:
                (step,), taken = timed(model.diagnose, [observed])
                seconds.append(taken)
                if step.feature is None:
                    break
                observed[step.feature] = patient[step.feature]
        lines.append([name, *(f"{1000 * f(seconds):.2f}" for f in (np.mean, np.median, np.max))])
    print_table(["Model", "Mean ms a step", "Median", "Longest"], lines)


if __name__ == "__main__":
    bundled_steps()
    print_table(
        ["Data", "ms a step", "Against the forest: mean", "95th percentile", "Training, s"],
        (
            measure(name, load()[0], costs[-1])
            for name, (load, costs) in SETS.items()
            if name != "mll-folds"
        ),
    )
