"""A model's answer for a record, as a FHIR R4 RiskAssessment."""

import re

from nextbest.errors import Fault, RequestError
from nextbest.fhir import wording
from nextbest.fhir.elements import Json, text
from nextbest.fhir.estimate import Review
from nextbest.fhir.messages import Extraction
from nextbest.fhir.record import Record, reference_to

_REFERENCE = re.compile(r"\w+/[\w.-]+|urn:\S+", re.ASCII)


def risk_assessment(review: Review, impute: bool) -> Json:
    """Raises RequestError if the record lacks what the answer needs."""
    extractor, record, found = review.extractor, review.record, review.found
    info = extractor.info
    _refuse_gaps(record, found, needs_all=info.recommend is not None and not impute)
    is_final = not (found.doubtful or record.incomplete or (found.missing and info.recommend))
    assessment: Json = {
        "resourceType": "RiskAssessment",
        "status": "final" if is_final else "preliminary",
        "method": {"text": f"nextbest model {info.name}, version {info.model_version}"},
        "subject": {"reference": reference_to(record.patient)},
        "occurrenceDateTime": str(record.as_of),
    }
    sources = [s for source in found.sources.values() for s in source.inputs or [source]]
    if basis := dict.fromkeys(s.resource for s in sources if _REFERENCE.fullmatch(s.resource)):
        assessment["basis"] = [{"reference": reference} for reference in basis]
    notes, no_risk = [], "No risk is given, because this model does not apply to this patient."
    if info.recommend:
        plan, span = estimated = review.estimate()
        warnings, risks = plan.warnings, wording.risks(plan)
        chances = {plan.outcome: span} if span else None
        if found.missing:
            labels = "; ".join(
                info.features[extractor.schema.columns[n]].label for n in found.missing
            )
            notes.append(
                f"These are not known, so the risk is a range if they bear on it: {labels}."
            )
            no_risk = (
                "No risk is given, because too little is known."
                if estimated.is_too_wide
                else no_risk
            )
        if steps := wording.steps(plan, extractor.schema):
            assessment["mitigation"] = f"{'; '.join(label for label, _ in steps)}."
        if steps and risks and span and not estimated.is_a_range:
            after = f" The risk would be {wording.percent(risks[1])}. {wording.benefit(plan)}"
            assessment["mitigation"] += f"{after} {wording.outlook(plan)}".rstrip()
    else:
        step = review.step()
        warnings = step.warnings
        chances = {name: (p, p) for name, p in step.posterior.items()} if step.posterior else None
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
            {"outcome": {"text": outcome}} | _probability(*ends)
            for outcome, ends in chances.items()
        ]
    notes += [warning.message for warning in wording.shown(warnings + found.warnings)] + info.limits
    if notes:
        assessment["note"] = [{"text": wording.plain(note)} for note in notes]
    return assessment


def _probability(low: float, high: float) -> Json:
    """FHIR R4 wants percentages here."""
    least, most = round(100 * low, 4), round(100 * high, 4)
    if least == most:
        return {"probabilityDecimal": least}
    unit = {"unit": "%", "system": "http://unitsofmeasure.org", "code": "%"}
    return {"probabilityRange": {"low": {"value": least} | unit, "high": {"value": most} | unit}}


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
