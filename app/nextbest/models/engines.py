"""Building a model's working objects from its stored parts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Floats, Part
from nextbest.diagnose.beliefs import Beliefs
from nextbest.diagnose.error_costs import cost_matrix
from nextbest.diagnose.interviewer import Interviewer
from nextbest.diagnose.policy import EFFORTS, Policy
from nextbest.diagnose.price_list import PriceList
from nextbest.features.schema import Schema
from nextbest.features.typicality import Typicality
from nextbest.features.values import Choices
from nextbest.messages import Faults
from nextbest.models.manifest import Manifest
from nextbest.predict import stored
from nextbest.predict.kernel import KernelRegression
from nextbest.predict.predictor import Predictor
from nextbest.recommend.cross_check import CrossCheck
from nextbest.recommend.levers import LeverSet
from nextbest.recommend.recommender import Recommender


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
        kernel=KernelRegression.from_part(parts["kernel"], schema) if "kernel" in parts else None,
        typicality=Typicality(**parts["typicality"]),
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
        beliefs = Beliefs.from_part(parts[f"{name}_beliefs"], len(schema), len(manifest.classes))
        policies[name] = Policy(beliefs, PriceList(schema, beliefs), effort)
    return Interviewer(
        schema=schema,
        classes=manifest.classes,
        policies=policies,
        error_cost=cost_matrix(manifest.spec.diagnose.error_cost, manifest.classes, Faults()),
        heading=_heading(manifest),
    )
