"""A made-up clinic that uses `ascvd`: its audit trail, and what became of its patients."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from nextbest.oversight.trail import Sample

START = datetime(2026, 1, 1, tzinfo=UTC)


def trail_lines(model, people, days=90):
    """A /recommend call for each, as the service writes it. Subjects are MRN-0, MRN-1 and so on."""
    records, lines = people.to_dict("records"), []
    parts = (records[at : at + 1000] for at in range(0, len(records), 1000))
    results = (result for part in parts for result in model.recommend_batch(part).results)
    for at, (person, result) in enumerate(zip(records, results, strict=True)):
        line = {"time": (START + timedelta(days * at / len(records))).isoformat(), "caller": None}
        line |= {"path": "/recommend", "model": model.name, "model_version": model.version}
        if result.plan:
            line |= {"subject": f"MRN-{at}", "request": {"instance": person}}
            line["answer"] = result.plan.model_dump()
        else:
            line |= {"status": 422, "features": [e.pointer.split("/")[-1] for e in result.errors]}
        lines.append(json.dumps(line) + "\n")
    return lines


def followed(risks, odds=1.0, seed=0, longest=25):
    """The true risks, and outcomes with a constant hazard. People leave at any time."""
    rng, true = (
        np.random.default_rng(seed),
        expit(logit(np.nan_to_num(risks, nan=0.1)) + np.log(odds)),
    )
    onset = rng.exponential(-10 / np.log1p(-true))
    leaves = rng.uniform(0, longest, len(true))
    years = np.minimum(onset, leaves).round(3)
    return true, pd.DataFrame({"event": 1 * (onset <= leaves), "years": years})


def sample_of(model, people, risks):
    """As `Trail.sample` gives it, without the seconds that a trail takes."""
    rows = np.full((len(people), len(model.schema)), np.nan)
    for name, values in people.items():
        at = model.schema.columns[name]
        rows[:, at] = values.map({"female": 0, "male": 1}) if name == "sex" else values
    times = START.timestamp() + 3600 * np.arange(len(rows))
    is_read = np.ones(len(rows), bool)
    return Sample(times, rows, np.zeros(rows.shape, bool), is_read, np.isnan(risks), risks)
