// A worklist's reply, joined to the table's rows: a line for each person who is listed.

import { entriesOf } from "../patient.js";
import { riskWith } from "../plan/figures.js";
import { stepsOf } from "../plan/steps.js";
import * as words from "../words.js";

const NAMED_BY = 3;
const FORMULA_START = /^[=+\-@\t\r]/;

/** In the order of the file that `nextbest worklist` writes. */
export function linesOf({ chosen, unranked, left_out: leftOut }, table, limits, features, levers) {
  const uses = (name) => chosen.filter(({ plan }) => plan?.actions.some(({ action }) => [action, ...levers.get(action).tags].includes(name))).length;
  const usedUp = Object.keys(limits).filter((name) => uses(name) >= limits[name]);
  const line = (status, { index, plan = null, reason, errors, limited_by: limitedBy = [] }, position) => {
    const { row, identifiers, instance, errors: ofTheRow } = table[index];
    // The table's reader knows what was in a bad cell, and the plan only that it was bad.
    const faults = new Map([...(instance ? errors : []), ...ofTheRow].map(({ pointer, detail }) => [features.get(pointer.split("/").at(-1))?.label ?? "", detail]));
    const said = [...faults].map(([label, detail]) => words.sentence(`${label} ${detail.replace(/^is missing.*/, "is missing")}`.trim())).join(" ");
    const why = !faults.size ? reason : status === "urgent" ? `${reason.split(" There is no plan")[0]} There is no plan. ${said}` : said;
    const isAssumed = plan && Object.keys(plan.imputed).some((name) => features.get(name).default === null);
    const steps = plan ? stepsOf(plan, features).map(({ text }) => text) : [];
    const limitLabels = limitedBy.map((name) => levers.get(name)?.label ?? "Total effort");
    const cautions = plan?.warnings.filter(({ severity, message }) => severity === "warning" && !reason?.includes(message)).map(({ message }) => message) ?? [];
    return { status, position, row, identifiers, instance, name: nameOf(row, identifiers), plan, steps, reason: why ?? "", cautions, limitedBy, limits: status === "not chosen" ? [] : limitLabels, isAssumed };
  };
  return [
    ...chosen.map((each, at) => line(each.urgent ? "urgent" : "chosen", each, at + 1)),
    ...leftOut.filter(({ errors }) => errors.length).map((each) => line("error", each)),
    ...unranked.map((each) => line("unranked", each)),
    ...leftOut.filter(({ errors }) => !errors.length).map((each) => line("no plan", each)),
    ...notChosen([...chosen, ...unranked, ...leftOut], table).map((index) => line("not chosen", { index, errors: [], limited_by: usedUp })),
  ];
}

function notChosen(listed, table) {
  const taken = new Set(listed.map(({ index }) => index));
  return [...table.keys()].filter((index) => !taken.has(index));
}

function nameOf(row, identifiers) {
  const filled = Object.entries(identifiers).filter(([, cell]) => cell !== "");
  const known = filled.filter(([column]) => /name|patient|subject|mrn|(\b|_)id\b/i.test(column));
  return [...(known.length ? known : filled).slice(0, NAMED_BY).map(([, cell]) => words.value(cell)), `row ${row}`].join(", ").replace(/^row/, "Row");
}

/** The same person for the plan view, under the same limits. */
export function patientOf({ instance, identifiers, name, plan, limitedBy }, levers) {
  const without = limitedBy.filter((each) => levers.has(each));
  const subject = identifiers.subject ? String(identifiers.subject) : undefined;
  return { entries: entriesOf(instance), row: instance, isUntouched: true, name, subject, isSubmitted: true, budget: plan?.budget, without, withoutWhy: "The worklist's limits leave out" };
}

/** A spreadsheet takes every cell for data. Without the first mark, Excel would take the file for a Western code page. */
export function download(lines, { model, model_version: version }) {
  const columns = Object.keys(lines[0].identifiers);
  const cell = (value) => (typeof value === "string" ? `"${(FORMULA_START.test(value) ? `'${value}` : value).replaceAll('"', '""')}"` : (value ?? ""));
  const row = ({ position, status, row, identifiers, reason, steps, plan, cautions, limits, isAssumed }) => {
    const figures = plan?.applies && status !== "urgent" ? [plan.risk_before, plan.risk_before - riskWith(plan)].map((each) => +each.toFixed(5)) : [null, null];
    const assumed = isAssumed ? Object.keys(plan.imputed).join("; ") : "";
    return [position, status, row, ...columns.map((name) => identifiers[name]), reason, steps.join("; "), ...figures, limits.join("; "), cautions.join(" "), assumed, version];
  };
  const header = ["position", "status", "row", ...columns, "reason", "actions", "risk_before", "benefit", "limited_by", "warnings", "assumed", "model_version"];
  const text = [header, ...lines.filter(({ status }) => status !== "not chosen").map(row)].map((cells) => `${cells.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `worklist-${model}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
