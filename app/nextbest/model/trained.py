"""Building a model's working objects from its stored parts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Part
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.interviewer import Interviewer
from nextbest.diagnose.policy import EFFORTS, Policy, PriceList, cost_matrix
from nextbest.effects.joint import JointKernelRegression
from nextbest.messages import Faults
from nextbest.recommend.cross_check import CrossCheck
from nextbest.recommend.levers import LeverSet
from nextbest.recommend.predictor import Predictor
from nextbest.recommend.recommender import Recommender
from nextbest.risk import stored
from nextbest.risk.outliers import OutlierDetector
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.storage.manifest import Manifest, Probes


@dataclass(frozen=True)
class Engines:
    schema: Schema
    recommender: Recommender | None
    interviewer: Interviewer | None

    @classmethod
    def build(cls, manifest: Manifest, parts: Mapping[str, Part]) -> "Engines":
        schema = Schema(manifest.features)
        return cls(
            schema, _recommender(manifest, parts, schema), _interviewer(manifest, parts, schema)
        )

    def probe(self, rows: Floats) -> dict[str, Floats]:
        """What each part says of the rows."""
        results = {}
        if self.recommender:
            predictor = self.recommender.predictor
            results["risk"] = predictor.risk_model.probabilities(rows)
            if predictor.kernel:
                results["kernel"] = predictor.kernel.around(rows[0]).expect(rows)
        if self.interviewer:
            for name, policy in self.interviewer.policies.items():
                beliefs = policy.beliefs
                weights = [beliefs.weights(row) for row in beliefs.bins.answers(rows).tolist()]
                results[name] = beliefs.posterior(np.array(weights))
        return results


def _heading(manifest: Manifest) -> dict[str, str]:
    return {"model": manifest.spec.name, "model_version": manifest.model_version}


def _recommender(
    manifest: Manifest, parts: Mapping[str, Part], schema: Schema
) -> Recommender | None:
    spec = manifest.spec
    if spec.recommend is None:
        return None
    predictor = Predictor(
        schema=schema,
        classes=manifest.classes,
        risk_model=stored.from_parts(parts, schema, len(manifest.classes)),
        avoid=Choices(manifest.classes).position(spec.target.avoid),
        kernel=JointKernelRegression.from_part(parts["kernel"], schema)
        if "kernel" in parts
        else None,
        typicality=OutlierDetector(**parts["typicality"]),
        heading=_heading(manifest)
        | {
            "outcome": spec.title or spec.target.outcome,
            "interpretation": spec.recommend.interpretation,
        },
    )
    cross_check = None
    if "cross_check" in parts:
        cross_check = CrossCheck.from_part(parts["cross_check"], schema, len(manifest.classes))
    lever_set = LeverSet(schema, parts["levers"]["spreads"])
    return Recommender(predictor, lever_set, spec.recommend, cross_check)


def _interviewer(
    manifest: Manifest, parts: Mapping[str, Part], schema: Schema
) -> Interviewer | None:
    if manifest.spec.diagnose is None:
        return None
    policies = {}
    for name, effort in EFFORTS.items():
        beliefs = LatentClassModel.from_part(
            parts[f"{name}_beliefs"], len(schema), len(manifest.classes)
        )
        policies[name] = Policy(beliefs, PriceList(schema, beliefs), effort)
    return Interviewer(
        schema=schema,
        classes=manifest.classes,
        policies=policies,
        error_cost=cost_matrix(manifest.spec.diagnose.error_cost, manifest.classes, Faults()),
        heading=_heading(manifest),
    )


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
