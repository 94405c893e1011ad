// What is known of a person, what is assumed, and what is worth finding out.

import { button, h, paragraph } from "../dom.js";
import * as words from "../words.js";

/** The value most worth asking for, those that are not available, and the steps that wait for any. `enter(name)` goes to a field. */
export function gaps({ ask_next: asked, warnings }, unavailable, features, levers, desk, enter) {
  const labelOf = (name) => features.get(name).label;
  const setUnavailable = (names) => desk.change({ unavailable: names });
  const next = ({ feature, label, reason }) =>
    h(
      "div",
      { class: "ask-next" },
      h("p", {}, h("strong", {}, `Most worth knowing next: ${label}.`), ` ${reason}`),
      h("div", { class: "row" }, button("Enter it", () => enter(feature), { class: "primary" }), button("Not available", () => setUnavailable([...unavailable, feature]), { "data-key": "skip" })),
    );
  const undo = (name) => button(`Undo: ${labelOf(name)}`, () => setUnavailable(unavailable.filter((each) => each !== name)), { "data-key": `undo ${name}` });
  const held = warnings.filter(({ code, action }) => code === "imputed_not_advised" && action);
  const needed = [...new Set(held.flatMap((each) => each.features))].filter((name) => features.get(name).role !== "derived");
  const text = `The plan may be incomplete: ${words.count(held.length, "possible step")} cannot be judged until these are known: ${needed.map(labelOf).join("; ")}.`;
  // The steps are folded away, since read aloud their labels would sound like advice.
  const waiting = h("details", { class: "held" }, h("summary", {}, text), h("ul", { class: "notes" }, held.map(({ action }) => h("li", {}, levers.get(action).label))));
  const ways = !asked?.length && h("div", { class: "marks" }, needed.map((name) => button(`Fill in: ${labelOf(name)}`, () => enter(name))));
  return [
    asked?.length > 0 && next(asked[0]),
    unavailable.length > 0 && h("div", { class: "unavailable" }, paragraph("Not available", unavailable.map(labelOf)), h("div", { class: "marks" }, unavailable.map(undo))),
    held.length > 0 && [waiting, ways, h("p", { class: "print-only" }, text)],
  ];
}

export const assumed = ({ imputed }, features) =>
  paragraph("Assumed", Object.entries(imputed).map(([name, value]) => words.finding(features.get(name), value)));

/** Each has its date, if it is from a record. */
export const valuesUsed = (instance, entries, features) =>
  paragraph("Values used", Object.entries(instance).map(([name, value]) => words.dated(words.finding(features.get(name), value), entries.get(name))));
