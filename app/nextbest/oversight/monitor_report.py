"""The page and the JSON file of `nextbest monitor`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from nextbest.errors import NextbestError
from nextbest.fhir.wording import percent
from nextbest.model import Model
from nextbest.oversight.monitor import EVERYONE, Monitoring, ObservedOutcomes, monitor
from nextbest.oversight.outcomes import Outcomes
from nextbest.oversight.trail import Trail
from nextbest.report import Chart, Section, Series, Table, figure, page
from nextbest.system import write_output
from nextbest.training.evaluate.intervals import shown
from nextbest.training.evaluate.risk_sections import validation_sections

_MOST_STEPS, _MOST_GROUPS_A_TABLE, _MOST_FILES = 30, 8, 8


def write_report(
    model: Model, places: Sequence[Path], outcomes: Outcomes | None, out: Path
) -> list[str]:
    """It writes `out`, and the JSON beside it. Returns the report's first lines."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise NextbestError(f"the name {out} must end in .html")
    with closing((trail := Trail(model)).db):
        trail.read(places)
        for path in (out, out.with_suffix(".json")):
            if path.exists() and any(map(path.samefile, trail.files)):
                raise NextbestError(f"{path} is an audit trail; name another file with --out")
        found = monitor(model, trail, outcomes)
    heading = "Action is needed" if found.needs_action else "Nothing needs action"
    said = [*found.findings, *found.remarks]
    if found.outcomes is None and outcomes is None:
        said.append("Without outcomes, this cannot say whether the risks are right.")
    sections = [Section(heading, "", points=said), _what_was_read(found), _use(found)]
    sections += [*_inputs(found), *_advice(found)]
    sections += _outcomes(found.outcomes) if found.outcomes else []
    files = {out: page(f"In use: {model.manifest.spec.heading}", sections)}
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_output(files | {out.with_suffix(".json"): found.model_dump_json(indent=1)})
    except OSError as error:
        raise NextbestError(f"cannot write {out}: {error.strerror}") from None
    return [f"{heading}.", *said]


def _what_was_read(found: Monitoring) -> Section:
    names, more = [path.name for path in found.files], len(found.files) - _MOST_FILES
    facts = {
        "Version": found.model_version,
        "Calls": f"{found.calls:,}, from {found.first_call:%Y-%m-%d %H:%M} to "
        f"{found.last_call:%Y-%m-%d %H:%M} UTC",
        "Files": ", ".join(names[:_MOST_FILES]) + f" and {more:,} more" * (more > 0),
    }
    by_kind: dict[str, Mapping[Any, int]] = {
        "route": found.routes,
        "version": found.versions,
        "status": found.statuses,
    }
    counts = {f"Calls by {kind}": each for kind, each in by_kind.items()}
    for name, each in (counts | {"Feedback on cards": found.feedback}).items():
        facts[name] = "; ".join(f"{key}: {count:,}" for key, count in each.items())
    stated = {name: text for name, text in facts.items() if text}
    return Section("What was read", "", Table.of_facts(found.model, stated))


def _use(found: Monitoring) -> Section:
    periods, rows = found.periods, []
    for p in periods:
        shares = (f"{n:,} ({n / p.people:.0%})" if p.people else "" for n in (p.refusals, p.gaps))
        risk = "" if p.mean_risk is None else percent(p.mean_risk)
        rows.append([p.start, f"{p.calls:,}", f"{p.errors:,}", f"{p.people:,}", *shares, risk])
    x, axis = range(len(periods)), f"{found.period.capitalize()}s from {periods[0].start}"
    used = [Series(name, x, [getattr(p, name) for p in periods]) for name in ("calls", "errors")]
    seen = [(at, p) for at, p in enumerate(periods) if p.people]
    shares_of = {
        "no figure": [(at, p.refusals / p.people) for at, p in seen],
        "with gaps": [(at, p.gaps / p.people) for at, p in seen],
        "mean risk": [(at, p.mean_risk) for at, p in seen if p.mean_risk is not None],
    }
    lines = [Series(name, [x for x, _ in p], [y for _, y in p]) for name, p in shares_of.items()]
    charts = [
        Chart("Use", axis, "Count", used, percent=False),
        Chart("People", axis, "Share", lines),
    ]
    header = [found.period.capitalize(), "Calls", "Errors", "People", "No figure", "With gaps"]
    text = "A run of calls about one person counts as one. Errors include bad rows in batches."
    table = Table([*header, "Mean risk"], rows)
    return Section("Use over time", text, table, figure(charts) if len(periods) > 1 else "")


def _inputs(found: Monitoring) -> list[Section]:
    header = ["Input", "In the model", "Earlier half", "Later half", "Missing", "Drift"]
    rows = [
        [i.label, i.in_the_model, i.earlier, i.later, f"{i.missing:.0%}", "yes" * i.has_drifted]
        for i in found.inputs
    ]
    text = (
        "Medians, or else shares. Drift is a change within the trail that is large and beyond "
        "chance, or a median outside all that the model knows."
    )
    return [Section("Inputs", text, Table(header, rows))] if rows else []


def _advice(found: Monitoring) -> list[Section]:
    """Subgroups go in tables that are narrow enough to print."""
    by_feature: dict[str, list[str]] = {}
    for name in found.advice:
        by_feature.setdefault(name.rpartition(": ")[0], []).append(name)
    sections = []
    for label, names in by_feature.items():
        for start in range(0, len(names), _MOST_GROUPS_A_TABLE):
            part = names[start : start + _MOST_GROUPS_A_TABLE]
            groups = [found.advice[name] for name in part]
            rows = [["People", *(f"{group.people:,}" for group in groups)]]
            rows += [
                [step, *(f"{group.steps.get(step, 0) / group.people:.0%}" for group in groups)]
                for step in list(found.advice[EVERYONE].steps)[:_MOST_STEPS]
            ]
            header = ["Step", *(name.rpartition(": ")[2] for name in part)]
            heading = f"What is advised, by {label}" if label else "What is advised"
            sections.append(Section(heading, "", Table(header, rows)))
    return sections


def _outcomes(found: ObservedOutcomes) -> list[Section]:
    notes = [
        "Each person counts once, with the first risk that they got. That is the risk without a "
        f"plan. Had all followed theirs, its mean would be {percent(found.mean_risk_with_plans)}."
    ]
    if found.time:
        notes.append(
            f"Follow-up is in {found.time}, to {found.horizon:g}. {found.censored:,} people left "
            "before then, and the figures allow for that."
        )
    if found.unmatched:
        notes.append(f"{found.unmatched:,} more rows have no outcome, or no risk in the trail.")
    rows = [
        [
            name,
            percent(p.mean_risk),
            shown(p.observed),
            shown(p.observed_over_expected, ".2f"),
            shown(p.auc, ".2f"),
        ]
        for name, p in found.subgroups.items()
    ]
    table = Table(["Subgroup", "Mean risk", "Observed", "Over expected", "AUC"], rows)
    text = "With this many subgroups, chance alone may put an interval or two off the ideal."
    subgroups = [Section("The risk, by subgroup", text, table)] if rows else []
    return validation_sections(found.validation, found.calibration, notes) + subgroups
