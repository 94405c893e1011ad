"""A plan and the values that it rests on, in words for a clinician."""

import re

from nextbest.api import Notice, Value
from nextbest.diagnose.explain import in_words
from nextbest.plan.replies import Plan
from nextbest.spec.features import Feature
from nextbest.spec.schema import Schema

# The text of a plan says these itself.
_NOT_SHOWN = {"no_gain", "nothing_can_change"}
_NOTICEABLE = 0.005
_MARKUP = re.compile(r"[\\`*_\[\]|~$]|^[#+=-]")
_ADDRESS = re.compile(r":(?=//)|\bwww(?=\.)|@", re.IGNORECASE)


def percent(risk: float) -> str:
    return "under 0.1%" if risk < 0.001 else f"{100 * risk:.1f}%"


def clipped(text: str, longest: int) -> str:
    """One line of at most that length. It ends after a whole sentence or else a whole word."""
    if len(line := " ".join(text.split())) <= longest:
        return line
    if (end := line.rfind(". ", longest // 2, longest + 1)) > 0:
        return line[: end + 1]
    return f"{line[: longest - 1].rsplit(' ', 1)[0].rstrip(',;:')}…"


def amount(feature: Feature, value: Value) -> str:
    shown = f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else in_words(value)
    return f"{shown} {feature.unit}" if feature.unit else shown


def steps(plan: Plan, schema: Schema) -> list[tuple[str, str | None]]:
    """Each part of the plan with its source, from the one that does most."""
    parts = [(a.contribution, a.label, a.source) for a in plan.actions]
    for change in plan.changes:
        feature = schema[schema.columns[change.feature]]
        after, before = (amount(feature, value) for value in (change.after, change.before))
        parts.append(
            (change.contribution, f"{feature.label}: aim for {after} (now {before})", None)
        )
    return [part[1:] for part in sorted(parts, key=lambda part: -(part[0] or 0))]


def risks(plan: Plan) -> tuple[float, float] | None:
    """The risk today and with the plan, or None if the model does not apply."""
    if plan.risk_before is None or plan.risk_after is None:
        return None
    after = plan.risk_before - plan.benefit.estimate if plan.benefit else plan.risk_after
    return plan.risk_before, after


def benefit(plan: Plan) -> str:
    if plan.benefit is None or (both := risks(plan)) is None:
        return "That is the model's own figure, and its true benefit could not be estimated."
    low, best, high = (
        100 * x for x in (plan.benefit.low, plan.benefit.estimate, plan.benefit.high)
    )
    basis = {
        "trials": "published studies",
        "data": "associations in the model's data",
        "mixed": "published studies and associations in the model's data",
    }[plan.benefit.basis]
    # The two risks are shown rounded, and a reader who subtracts them must get the same drop.
    before, after = (round(100 * risk, 1) for risk in both)
    drop = before - after
    if min(drop, best) < 0.05:
        return f"That is less than 0.1 points lower, from {basis}."
    span = f"{min(low, drop):z.1f} to {max(high, drop):.1f}"
    return f"That is {drop:.1f} points lower (80% range {span}), from {basis}."


def outlook(plan: Plan) -> str:
    """The years that a plan gains, and the harms that it makes noticeably likelier."""
    sentences = []
    if plan.years_gained and (years := plan.years_gained.estimate) >= 0.05:
        sentences.append(f"Kept up for life, it adds about {years:.1f} years free of this outcome.")
    harms = (o for o in plan.outcomes or () if o.after - o.before >= _NOTICEABLE)
    if listed := "; ".join(f"{o.label}, {percent(o.before)} to {percent(o.after)}" for o in harms):
        sentences.append(f"These become likelier: {listed}.")
    return " ".join(sentences)


def shown(warnings: list[Notice]) -> list[Notice]:
    return [warning for warning in warnings if warning.code not in _NOT_SHOWN]


def plain(text: str) -> str:
    """Markdown that shows the text as it is, with no markup, HTML or link."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(text.split())).replace("&", "&amp;")
    escaped = escaped.replace("<", "&lt;").replace(">", "&gt;")
    # GitHub's flavour makes a link of a bare address, unless an invisible word joiner breaks it.
    return _ADDRESS.sub("\\g<0>\u2060", escaped)
