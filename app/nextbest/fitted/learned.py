"""A treatment's effect as it was learned from a table, and whom the table can speak for."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from nextbest.arrays import Floats, Ints, Part
from nextbest.fitted.evidence import TAIL
from nextbest.fitted.smooth import SmoothModel
from nextbest.fitted.trees import BoostedTrees
from nextbest.spec.schema import Instance, Schema

LEARNED_EFFECTS = "learned_effects"
"""The name of the part that holds one for each such action, by the action's name."""
_LIKELY = 0.75
_EDGE = 1e-9


class PersonalEffect(NamedTuple):
    log_ratio: float
    """The log of the hazard ratio that has the same effect on this person's risk."""
    error: float
    is_supported: bool
    """Whether it is likely to help at all."""
    has_overlap: bool
    needs: list[int]
    """The imputed columns on which either of those rests."""


@dataclass(frozen=True)
class LearnedEffect:
    log_odds_ratio: SmoothModel
    modifiers: Ints
    """The columns with which it varies."""
    typical_risk: float
    """It stands in for the risk of someone who gets none."""
    propensity: BoostedTrees | None
    """The chance of having been treated. It is None for a randomised trial."""
    overlap: Floats
    """The least and the greatest such chance at which both arms have people."""

    def for_person(self, person: Instance, risk: float | None) -> PersonalEffect:
        draws = self.log_odds_ratio.log_odds(person.row[None])[0]
        before = np.clip(self.typical_risk if risk is None else risk, _EDGE, 1 - _EDGE)
        after = expit(logit(before) + np.append(draws.mean(), draws)).clip(_EDGE, 1 - _EDGE)
        logs = np.log(np.log1p(-after) / np.log1p(-before))
        needs, has_overlap = person.imputed_sources(self.modifiers.tolist()), True
        if self.propensity:
            rows = (
                person.row[None] if person.draws is None else np.vstack([person.row, person.draws])
            )
            chances = self.propensity.risk(rows)
            is_within = (self.overlap[0] <= chances) & (chances <= self.overlap[1])
            has_overlap = bool(is_within.mean() >= TAIL)
            if has_overlap and is_within.mean() < 1 - TAIL:
                read = self.propensity.nodes["column"]
                needs = sorted({*needs, *person.imputed_sources(set(read[read >= 0].tolist()))})
        is_supported = bool(np.mean(draws < 0) >= _LIKELY)
        return PersonalEffect(logs[0], float(logs[1:].std()), is_supported, has_overlap, needs)

    def to_part(self) -> Part:
        return {
            "log_odds_ratio": self.log_odds_ratio.to_part(),
            "modifiers": self.modifiers,
            "typical_risk": self.typical_risk,
            "overlap": self.overlap,
        } | ({"propensity": self.propensity.to_part()} if self.propensity else {})

    @classmethod
    def from_part(cls, part: Part, schema: Schema) -> Self:
        trees = part.get("propensity")
        return cls(
            SmoothModel.from_part(part["log_odds_ratio"], len(schema)),
            part["modifiers"],
            part["typical_risk"],
            BoostedTrees.from_part(trees, schema, 2, 1) if trees else None,
            part["overlap"],
        )
