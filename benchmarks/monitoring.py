"""How often `nextbest monitor` raises an alarm, on steady streams and on changed ones.

The streams are of a made-up panel for `ascvd`. People who come again are seen up to six times
running, and the monitor is not told. Outcomes are censored at random, by half within the horizon.
Last come the time and the peak memory of the command, at two lengths of trail.
"""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import nextbest
from benchmarks.timing import print_table, run_to_its_end
from nextbest.errors import FollowUpError
from nextbest.oversight import drift
from nextbest.oversight.monitor import miscalibration
from nextbest.oversight.outcomes import Outcomes
from nextbest.system import shipped
from nextbest.training.evaluate.validation import performance
from tests.cohorts.panel import panel
from tests.oversight.clinic import followed, sample_of, trail_lines

SIZES, REPORTS = (100, 1000, 10_000), 200
STREAMS = {
    "Steady": {},
    "Steady, and people come again": {"repeats": 6},
    "The last tenth of HDL is in other units": {"factor": 2},
    "So is a fifth of the last half": {"factor": 2, "since": 0.5, "share": 0.2},
    "The last half is a fifth higher": {"factor": 1.2, "since": 0.5},
}


def drifts(rng, size, repeats=1, factor=1, since=0.9, share=1):
    drawn = rng.integers(len(everyone), size=size)
    drawn = drawn.repeat(rng.integers(1, repeats + 1, size))[:size]
    people = everyone.iloc[drawn].copy()
    is_changed = (np.arange(size) >= since * size) & (rng.random(size) < share)
    people["hdl"] *= np.where(is_changed, factor, 1)
    return bool(drift.changes(sample_of(model, people, risks[drawn]), model))


def is_miscalibrated(rng, size, odds):
    own = rng.choice(risks[~np.isnan(risks)], size)
    followed(own, odds, rng, longest=20)[1].to_csv(home / "outcomes.csv", index_label="subject")
    trail = SimpleNamespace(model=model, first_risks=lambda _: (own, 0 * own, own))
    trail.count_strangers = lambda _: 0
    try:
        scored = Outcomes(home / "outcomes.csv", time="years").joined(trail).scored
    except FollowUpError:
        return False
    return bool(miscalibration(performance(scored), own.mean()))


def shares(alarm, **settings):
    rng = np.random.default_rng(1)
    return [f"{np.mean([alarm(rng, n, **settings) for _ in range(REPORTS)]):.1%}" for n in SIZES]


def cost(copies):
    with (home / "audit.jsonl").open("w") as file:
        for copy in range(copies):
            file.writelines(line.replace("MRN-", f"MRN-{copy}-") for line in lines)
    command = [sys.executable, "-m", "nextbest", "monitor", "audit.jsonl", "--model", "model"]
    seconds, peak = run_to_its_end(command, home)
    return [f"{copies * len(lines):,}", f"{seconds:.0f}", f"{peak / 1e6:.0f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        home, everyone = Path(folder), panel(20_000, seed=1)
        model = nextbest.train(shipped("models") / "ascvd" / "model.toml", home / "model")
        risks = model.recommend_table(everyone, max_changes=0).risk_before.to_numpy(float)
        rows = [[name, *shares(drifts, **settings)] for name, settings in STREAMS.items()]
        rows += [
            [f"True odds are {x} times ours", *shares(is_miscalibrated, odds=x)] for x in (1, 1.8)
        ]
        print_table(["Stream", *(f"{size:,} people" for size in SIZES)], rows)
        lines = trail_lines(model, everyone)
        print_table(["Lines", "Seconds", "Peak memory, MB"], map(cost, (3, 30)))
