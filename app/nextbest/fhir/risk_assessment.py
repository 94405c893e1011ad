"""A model's answer for a record, as a FHIR R4 RiskAssessment."""

import re

from nextbest.errors import Fault, RequestError
from nextbest.fhir import wording
from nextbest.fhir.elements import Json, text
from nextbest.fhir.extract import Extractor
from nextbest.fhir.messages import Extraction
from nextbest.fhir.record import Record, reference_to
from nextbest.model import Model

_REFERENCE = re.compile(r"\w+/[\w.-]+|urn:\S+", re.ASCII)


def risk_assessment(model: Model, extractor: Extractor, record: Record) -> Json:
    """Raises RequestError if the record lacks what the answer needs. Nothing is imputed."""
    info, found = extractor.info, extractor.extract(record)
    _refuse_gaps(record, found, needs_all=info.recommend is not None)
    assessment: Json = {
        "resourceType": "RiskAssessment",
        "status": "final",
        "method": {"text": f"nextbest model {info.name}, version {info.model_version}"},
        "subject": {"reference": reference_to(record.patient)},
        "occurrenceDateTime": str(record.as_of),
    }
    sources = [s for source in found.sources.values() for s in source.inputs or [source]]
    if basis := dict.fromkeys(s.resource for s in sources if _REFERENCE.fullmatch(s.resource)):
        assessment["basis"] = [{"reference": reference} for reference in basis]
    notes, no_risk = [], "No risk is given, because this model does not apply to this patient."
    if info.recommend:
        plan = model.recommend(found.instance)
        warnings, risks = plan.warnings, wording.risks(plan)
        chances = {plan.outcome: risks[0]} if risks else None
        if steps := wording.steps(plan, extractor.schema):
            assessment["mitigation"] = f"{'; '.join(label for label, _ in steps)}."
        if steps and risks:
            after = f" The risk would be {wording.percent(risks[1])}. {wording.benefit(plan)}"
            assessment["mitigation"] += f"{after} {wording.outlook(plan)}".rstrip()
    else:
        step = model.diagnose(found.instance)
        warnings, chances = step.warnings, step.posterior
        if step.applies and chances is None:
            no_risk = f"No risk is given. {step.reason}"
        if step.question or not extractor.covers_most_findings:
            assessment["status"] = "preliminary"
            counts = f"{len(found.instance)} of {len(found.instance) + len(found.missing)}"
            notes.append(f"This is no diagnosis. It rests on {counts} findings.")
    if chances is None:
        notes.insert(0, no_risk)
    else:
        assessment["prediction"] = [
            # FHIR R4 wants a percentage here.
            {"outcome": {"text": outcome}, "probabilityDecimal": round(100 * chance, 4)}
            for outcome, chance in chances.items()
        ]
    notes += [warning.message for warning in wording.shown(warnings + found.warnings)] + info.limits
    if notes:
        assessment["note"] = [{"text": wording.plain(note)} for note in notes]
    return assessment


def _refuse_gaps(record: Record, found: Extraction, needs_all: bool) -> None:
    faults = []
    if text(record.patient, "id", "fullUrl") is None:
        faults.append("names no patient")
    if record.is_deceased:
        faults.append("is of a patient who has died")
    if needs_all or not found.instance:
        reasons = {warning.feature: f" ({warning.message})" for warning in found.warnings}
        faults += [f"has no usable {name!r}{reasons.get(name, '')}" for name in found.missing]
    if faults:
        raise RequestError([Fault("/bundle", detail) for detail in faults])
