// The form that describes the person.

import { button, fill, formOf, h, labelled } from "../dom.js";
import { Field } from "../field.js";
import { entriesOf, MADE_UP, withKey } from "../patient.js";
import { PasteBox } from "../record.js";
import { inChosenUnit } from "../values.js";
import * as words from "../words.js";

const GROUPS = { fixed: "Background", indirect: "Measurements", direct: "What can change" };
const MANY_FIELDS = 30;
const EDITED = "These values began as a made-up example.";

export class PersonForm {
  #fields;
  #derived;
  #filter = h("input", { type: "search", autocomplete: "off", oninput: () => this.#showMatches() });
  #summary = h("p", { class: "error", role: "alert" });
  #origin = h("p", { class: "quiet small" });
  #fromRecord = h("div");
  #paste;

  /** `features` are those that can be entered, by name. The service computes the derived ones. */
  constructor(info, features, desk) {
    this.#derived = info.features.filter(({ role }) => role === "derived");
    const edited = (name) => (entry) => {
      const { entries, origin } = desk.patient;
      desk.change({ entries: withKey(entries, name, entry), origin: origin && EDITED }, { soon: true });
    };
    this.#fields = new Map([...features].map(([name, feature]) => [name, new Field(feature, edited(name))]));
    this.#paste = new PasteBox(info, desk);
    const example = () => desk.replace({ entries: entriesOf(info.example), origin: MADE_UP, isSubmitted: true }, { focus: true });
    this.element = formOf(
      { class: "card person", "aria-label": "The person" },
      () => desk.change({ isSubmitted: true }, { focus: true, again: true }),
      h("h2", {}, "The person"),
      h("div", { class: "row" }, button("Example person", example), button("Clear", () => desk.replace())),
      this.#origin,
      this.#paste.element,
      this.#fromRecord,
      this.#fields.size > MANY_FIELDS && labelled("Find a field", this.#filter),
      h("div", { class: "fields" }, Object.entries(GROUPS).map((group) => this.#group(...group))),
      h("div", { class: "submit" }, this.#summary, h("button", { class: "primary" }, "Make a plan")),
    );
  }

  show({ entries, origin, recordNotes }, how) {
    for (const [name, field] of this.#fields) field.entry = entries.get(name);
    this.#origin.textContent = origin;
    this.#paste.show(how);
    if (!how.isNew) return;
    fill(this.#fromRecord, recordNotes.length > 0 && h("ul", { class: "notice" }, recordNotes.map((note) => h("li", {}, note))));
    this.showFaults(new Map());
    this.#filter.value = "";
    this.#showMatches();
  }

  focus(name) {
    this.#filter.value = "";
    this.#showMatches();
    this.#fields.get(name)?.input.focus();
  }

  showFaults(faults, { focus = false, summary = "" } = {}) {
    for (const [name, field] of this.#fields) field.error = faults.get(name) ?? "";
    const wrong = [...this.#fields.keys()].filter((name) => faults.has(name));
    const derived = this.#derived.filter(({ name }) => faults.has(name)).map(({ name, label }) => `${label} ${faults.get(name)}.`);
    const labels = wrong.map((name) => this.#fields.get(name).feature.label);
    this.#summary.textContent = [summary, wrong.length ? `Check ${words.list(labels)}.` : "", ...derived].join(" ").trim();
    if (focus && wrong.length) this.focus(wrong[0]);
  }

  /** Beside each field: where its value came from, what is assumed for it, and the rules that it sets off. */
  showRemarks({ imputed = {}, warnings = [] } = {}, unavailable = []) {
    const assumed = new Map(Object.entries(imputed));
    const rules = warnings.filter(({ code, severity }) => code === "rule" && severity !== "info");
    const isTold = (name) => this.#fields.has(name) && !assumed.has(name);
    // Age and sex are in many rules, and are seldom what a rule is about.
    const subjectOf = ({ features }) => features.find((name) => isTold(name) && !/^(age|sex)$/.test(name)) ?? features.find(isTold);
    for (const [name, field] of this.#fields) {
      const lead = unavailable.includes(name) ? "Not available. Assumed" : "Assumed";
      field.remarks = [
        field.entry?.source,
        assumed.has(name) && { text: `${lead}: ${words.amount(inChosenUnit(field.feature, field.entry), assumed.get(name))}`, kind: "assumed" },
        ...rules.filter((rule) => subjectOf(rule) === name).map(({ message, severity }) => ({ text: message, kind: `rule ${severity}` })),
      ].filter(Boolean);
    }
  }

  #group(role, legend) {
    const fields = [...this.#fields.values()].filter((field) => field.feature.role === role);
    const rows = h("div", { class: "rows" }, fields.map((field) => field.element));
    // A lone group needs no name, and "Background" would be the wrong one for a blood pressure.
    return fields.length === this.#fields.size ? rows : fields.length > 0 && h("fieldset", {}, h("legend", {}, legend), rows);
  }

  #showMatches() {
    const wanted = this.#filter.value.trim().toLowerCase();
    for (const { element, feature } of this.#fields.values()) {
      element.hidden = !`${feature.label} ${feature.name}`.toLowerCase().includes(wanted);
    }
  }
}
