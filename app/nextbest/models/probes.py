"""Made-up rows whose results are stored at training and replayed at load."""

import numpy as np

from nextbest.features.feature import Feature
from nextbest.models.engines import Engines
from nextbest.models.manifest import Probes

_ROWS = 4
_TOLERANCE = 1e-6  # Another processor may round differently, and some estimators use float32.


def record(engines: Engines) -> Probes:
    rng = np.random.default_rng(0)
    rows = np.array([[_made_up(feature, rng) for feature in engines.schema] for _ in range(_ROWS)])
    results = engines.probe(rows)
    return Probes(rows=rows.tolist(), expected={name: r.tolist() for name, r in results.items()})


def replay(engines: Engines, probes: Probes) -> None:
    rows = np.array(probes.rows)
    low, high = engines.schema.bounds
    if rows.shape[1:] != low.shape or not np.all((rows >= low) & (rows <= high)):
        raise ValueError("its probe rows do not fit its features")
    for name, result in engines.probe(rows).items():
        if not np.allclose(result, probes.expected[name], rtol=_TOLERANCE, atol=_TOLERANCE):
            raise ValueError(f"its {name} part no longer gives the results recorded at training")


def _made_up(feature: Feature, rng: np.random.Generator) -> float:
    if feature.levels:
        return float(rng.choice(feature.levels))
    value = rng.uniform(feature.training_min or 0.0, feature.training_max or 0.0)
    return float(np.clip(round(value) if feature.type == "integer" else value, *feature.bounds))
