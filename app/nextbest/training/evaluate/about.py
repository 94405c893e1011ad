"""What a report is about: the model, the data and the outcome, and then its ratios and limits."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from nextbest.report import Section, Table
from nextbest.spec.features import keyed_ratios
from nextbest.spec.model_toml import Spec
from nextbest.spec.values import tidy
from nextbest.training.data.dataset import Dataset

_NOT_A_VALIDATION = (
    "These are the rows that the model was trained on. Every figure below is its apparent "
    "performance, which flatters it, and none is a validation."
)
_LIMITS = (
    "The figures hold for people like these, and for the outcome as this table records it.",
    "What is learned from a table is an association, unless the treatment was randomised.",
    "The intervals allow for chance in these rows, but not for errors in them.",
)


@dataclass(frozen=True)
class About:
    spec: Spec
    version: str | None
    """None if the model was fitted only for this report."""
    data: Dataset | None
    is_split: bool

    def section(self, *, is_training: bool) -> Section:
        spec, target, data = self.spec, self.spec.target, self.data
        refitted = "None. The spec was trained again for this report, without the rows it measures."
        facts = {"Version": self.version or refitted, "Date": str(datetime.now(UTC).date())}
        if target.avoid is not None:
            facts["Outcome"] = spec.heading if spec.title else target.outcome(None)
            facts["Horizon"] = self._horizon()
        if data and data.origin:
            facts["Data"] = Path(data.origin[0].name).name + ", held-out half" * self.is_split
            facts["Rows"] = f"{len(data.rows):,}, of {data.persons.max() + 1:,} people"
            counts = np.bincount(data.labels, minlength=len(data.classes))
            named = zip(map(target.label, data.classes), counts, strict=True)
            facts["Events and others"] = "; ".join(f"{name}: {count:,}" for name, count in named)
            others = {
                "Censored before the horizon": data.censored if not self.is_split else 0,
                "Rows with an empty cell": int(np.isnan(data.rows).any(axis=1).sum()),
            }
            facts |= {name: f"{count:,}" for name, count in others.items() if count}
            if target.weight:
                facts["Weights"] = target.weight
        notes = [_NOT_A_VALIDATION] if is_training else []
        table = Table.of_facts(spec.name, facts, notes)
        heading = "Not a validation" if is_training else "What was measured"
        return Section(heading, "", table, is_printed=True)

    def _horizon(self) -> str:
        if (target := self.spec.target).horizon:
            return f"{tidy(target.horizon)} {target.time_unit or f'in the units of {target.time}'}"
        return f"{tidy(self.spec.lifetime.horizon)} years" if self.spec.lifetime else "Not stated"

    def appendix(self) -> list[Section]:
        ratios = [
            [
                owner.label or name,
                key.partition(".")[2] or "The outcome",
                f"{ratio.value}" + (f" ({ratio.low} to {ratio.high})" if ratio.low else ""),
                f"{tidy(ratio.per)}" if ratio.per else "",
                ratio.source or "Not stated",
            ]
            for owners in (self.spec.features, self.spec.actions)
            for name, owner in owners.items()
            for key, ratio in keyed_ratios(owner).items()
        ]
        header = ["Of", "On", "Hazard ratio", "For a change of", "Source"]
        text = "Plans take these from the spec. No figure in this report checks them."
        used = Section("Ratios used", text, Table(header, ratios, is_words=True))
        limits = Table(["Limit"], [[each] for each in (*self.spec.limits, *_LIMITS)], is_words=True)
        return [used] * bool(ratios) + [Section("Limits", "", limits)]
