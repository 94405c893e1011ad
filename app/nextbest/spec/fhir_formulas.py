"""Checking a spec's FHIR mappings against its features, and parsing their formulas."""

from nextbest.errors import SpecError
from nextbest.spec.features import Feature, FeatureSpec
from nextbest.spec.fhir import KINDS, FhirMapping
from nextbest.spec.formula_parser import parse
from nextbest.spec.formulas import Formula
from nextbest.spec.schema import Schema


def unit_formula(text: str, key: str = "") -> Formula:
    """It reads one column, `value`."""
    return parse(text, key, {"value": FeatureSpec()}, is_condition=False)


def value_formula(feature: Feature, mapping: FhirMapping, schema: Schema) -> Formula:
    """It reads the features' columns, and after them a column for each of the mapping's inputs."""
    readable: dict[str, FeatureSpec] = {each.name: each for each in schema}
    key = f"features.{feature.name}.fhir"
    for name in mapping.inputs.keys() & readable.keys():
        raise SpecError(f"{key}.inputs.{name}: a feature has this name too; rename one of them")
    readable |= dict.fromkeys(mapping.inputs, FeatureSpec())
    is_condition = feature.type == "boolean"
    formula = parse(str(mapping.formula), f"{key}.formula", readable, is_condition=is_condition)
    for source in (schema[column] for column in formula.columns if column < len(schema)):
        if source.fhir is None or source.fhir.formula is not None:
            raise SpecError(f"{key}.formula: {source.name!r} must be mapped, and without a formula")
    return formula


def check_mappings(schema: Schema) -> None:
    for feature in schema:
        if (mapping := feature.fhir) is None:
            continue
        key = f"features.{feature.name}.fhir"
        if fault := _misfit(feature, mapping):
            raise SpecError(f"{key}: {fault}")
        if mapping.formula is not None:
            value_formula(feature, mapping, schema)
        for each in (mapping, *mapping.inputs.values()):
            for unit, text in each.other_units.items():
                unit_formula(text, f"{key}.other_units.{unit}")
        for answer in mapping.answers:
            try:
                feature.encode(answer.value)
            except ValueError as error:
                raise SpecError(f"{key}.answers: each value {error}") from None


def _misfit(feature: Feature, mapping: FhirMapping) -> str | None:
    if feature.role == "derived":
        return "a derived feature follows from others, so map those"
    if any(getattr(mapping, key) for key in KINDS) and feature.type != "boolean":
        return "an entry such as a condition is there or not, so the feature must be a boolean"
    if mapping.observation and feature.is_numeric and not (mapping.unit or mapping.answers):
        return 'needs the unit of its numbers; write "1" for a plain count'
    if mapping.patient == "age" and not feature.is_numeric:
        return "an age is a number"
    sexes = [feature.choices.find(sex) for sex in ("female", "male")]
    if mapping.patient == "sex" and None in sexes:
        return 'the values must include "female" and "male"'
    return None
