// The parts of an interview, as elements. `view` has the `currency`, the classes' `labels`, the `watched` class, and whether anything `isKnown`.

import { bar, button, formOf, h } from "../dom.js";
import { choicesOf } from "../values.js";
import * as words from "../words.js";
import { NOT_AVAILABLE } from "./findings.js";

const CLASSES_SHOWN = 6;
const NOT_ENOUGH = "Not enough to go on";
const NOT_FOR_THEM = "The model does not apply";
const REFER = "Refer this case";
const URGENT = "Care is needed now";
const STOPS = ["nothing_available", "locked"]; // Those that a finding could undo.

const likeliest = (posterior) => Object.entries(posterior).sort((a, b) => b[1] - a[1]);
const note = (text) => text && h("p", { class: "quiet small note" }, text);

/** The question's `element`, and the `fields` in it. */
export function answerForm(step, features, findings) {
  const asked = (step.panel?.features ?? [step.feature]).map((name) => features.get(name));
  const reply = (given) => findings.enter(asked.map(({ name }) => [name, { given }]));
  const none = button("Not available", () => reply(null), { class: "subtle" });
  const choices = !step.panel && choicesOf(asked[0]);
  if (choices) {
    const buttons = choices.map((choice) => button(words.value(choice), () => reply(choice), { class: "choice" }));
    return { fields: [], element: h("div", { class: "answers" }, buttons, none) };
  }
  const fields = asked.map((feature) => findings.fieldFor(feature));
  const results = () => fields.map(({ feature, value, entry }) => [feature.name, value === null ? NOT_AVAILABLE : entry]);
  const submit = () => (fields.some(({ value }) => value !== null) ? findings.enter(results()) : (fields[0].error = "is missing"));
  const enter = h("button", { class: "primary" }, "Enter");
  if (!step.panel) return { fields, element: formOf({ class: "answers single" }, submit, fields[0].element, enter, none) };
  for (const field of fields) field.remarks = field.feature.note ? [{ text: field.feature.note, kind: "quiet" }] : [];
  const grid = h("div", { class: "grid" }, fields.map(({ element }) => element));
  const hint = h("p", { class: "quiet small" }, "These come as one order, for one price. Leave out any result that is not available.");
  return { fields, element: formOf({ class: "panel" }, submit, hint, grid, h("div", { class: "answers" }, enter, none)) };
}

export function question(step, form, { currency, labels, watched }) {
  const price = (amount) => words.money(amount, currency);
  const others = step.runners_up.map((other) => `${other.label} (${price(other.price)})`);
  const title = h("h2", { tabindex: -1 }, (step.panel ?? step.question).label);
  return [
    h("p", { class: "lead" }, "Next question"),
    h("div", { class: "card-head" }, title, step.price > 0 && h("p", { class: "price" }, `Price: ${price(step.price)}`)),
    !step.panel && note(step.question.note),
    form,
    h("h3", {}, "Why this question"),
    h("p", {}, step.reason),
    !step.panel && step.question.answers[0].probability !== null && outcomes(step, watched, labels[watched]),
    others.length > 0 && h("p", { class: "quiet small" }, `Also considered: ${words.list(others)}.`),
  ];
}

function outcomes({ question: { answers, unit }, posterior: now }, watched, label) {
  const heads = [`If the answer is${unit ? ` (${unit})` : ""}`, "How often", `Chance of “${label}”${now ? `, now ${words.percent(now[watched], 0)}` : ""}`];
  const row = ({ label: answer, probability, posterior }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, answer),
      h("td", { "data-head": heads[1] }, words.percent(probability, 0)),
      h("td", { "data-head": heads[2] }, posterior ? h("span", { class: "share" }, bar(posterior[watched]), words.percent(posterior[watched], 0)) : NOT_FOR_THEM),
    );
  const head = h("thead", {}, h("tr", {}, heads.map((text) => h("th", { scope: "col" }, text))));
  return h("table", {}, head, h("tbody", {}, answers.map(row)));
}

export function conclusion(step, features, { isKnown, hasGaps, labels, watched }) {
  const head = (verdict, ...rest) => [h("p", { class: "lead" }, "Result"), h("h2", { class: "verdict", tabindex: -1 }, verdict), rest.map((text) => text && h("p", {}, text))];
  const chance = (name) => words.percent(step.posterior[name], 0);
  const isReferred = step.action === "refer";
  const why = [step.reason, hasGaps && STOPS.includes(step.stop_reason) && "If a finding that was not available turns up, edit it in the list."];
  if (!step.applies) return head(step.stop_reason === "red_flag" ? URGENT : `${REFER}: ${NOT_FOR_THEM.toLowerCase()}`, step.reason);
  if (step.diagnosis === null) return head(isKnown ? REFER : NOT_ENOUGH, ...why);
  const strongest = Math.max(...[...step.evidence_for, ...step.evidence_against].map(({ weight }) => Math.abs(weight)));
  const side = (kind, evidence) => {
    const line = (each) =>
      h("li", {}, h("span", {}, words.finding(features.get(each.feature), each.value)), bar(Math.abs(each.weight) / strongest, kind), note(each.note));
    const body = evidence.length ? h("ol", {}, evidence.map(line)) : h("p", { class: "quiet" }, "Nothing.");
    return h("div", { class: kind }, h("h3", {}, `Evidence ${kind} “${labels[step.diagnosis]}”`), body);
  };
  return [
    // A bare "healthy" would be heard as certain.
    head(
      isReferred ? REFER : words.capitalised(`${chance(step.diagnosis)} chance of “${labels[step.diagnosis]}”`),
      (isReferred || watched !== step.diagnosis) && h("strong", {}, `The chance of “${labels[watched]}” is ${chance(watched)}.`),
      step.advice && h("strong", {}, step.advice),
      ...why,
      step.pretest && `Before any test, the chance of “${labels[watched]}” was ${words.percent(step.pretest[watched], 0)}.`,
    ),
    strongest > 0 && h("div", { class: "evidence" }, side("for", step.evidence_for), side("against", step.evidence_against)),
  ];
}

/** A few classes keep their places from step to step. Of many, only the likeliest are shown. */
function chances(posterior, classes, labels) {
  const rows = classes.length <= CLASSES_SHOWN ? classes.map((name) => [name, posterior[name]]) : likeliest(posterior);
  const rest = rows.splice(CLASSES_SHOWN);
  if (rest.length) rows.push([words.count(rest.length, "other"), rest.reduce((sum, [, chance]) => sum + chance, 0)]);
  const line = ([name, chance]) => h("li", {}, h("span", {}, Object.hasOwn(labels, name) ? labels[name] : name), " ", h("strong", {}, words.percent(chance, 0)), bar(chance));
  return h("ul", { class: "posterior" }, rows.map(line));
}

export function standing(step, classes, settings, { currency, isKnown, labels }) {
  return [
    isKnown && step.posterior ? chances(step.posterior, classes, labels) : h("p", { class: "quiet" }, step.applies ? "No chance can be given yet." : "No chances are given."),
    settings.map(note),
    h("p", { class: "spent" }, "Price of the findings ", h("strong", {}, words.money(step.spent, currency))),
  ];
}

/** By name, what each finding did to the chance. `steps` has the one before the first finding, and then the one after each. */
export function moves(names, steps, { labels, watched }) {
  const chances = steps.map((step, at) => at > 0 && step?.posterior && words.percent(step.posterior[watched], 0));
  const move = (name, at) => {
    const [before, after] = chances.slice(at, at + 2);
    return after && after !== before && [name, before ? `Chance of “${labels[watched]}”: ${before} before, ${after} after` : `The findings so far give a ${after} chance of “${labels[watched]}”`];
  };
  return new Map(names.map(move).filter(Boolean));
}
