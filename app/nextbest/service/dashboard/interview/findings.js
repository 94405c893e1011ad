// The findings so far: adding one that was not asked for, and editing or removing any where it stands.

import { button, fill, formOf, h, labelled } from "../dom.js";
import { Field } from "../field.js";
import { withKey } from "../patient.js";
import { inChosenUnit, valueOf } from "../values.js";
import * as words from "../words.js";

export const NOT_AVAILABLE = { given: null };

/** What can be done to a patient's `entries`. Their `drafts` are typed but not entered, and `past` is for Undo. */
export class Findings {
  #desk;

  constructor(desk) {
    this.#desk = desk;
  }

  /** Each pair is a name and its entry, or undefined to remove it. */
  enter(pairs, how = { focus: true }) {
    const { entries, drafts = new Map(), past = [] } = this.#desk.patient;
    const without = (map, [name]) => withKey(map, name, undefined);
    const next = pairs.reduce((map, [name, entry]) => withKey(map, name, entry), entries);
    this.#desk.change({ entries: next, drafts: pairs.reduce(without, drafts), past: [...past, entries] }, how);
  }

  undo() {
    const { past } = this.#desk.patient;
    this.#desk.change({ entries: past.at(-1), past: past.slice(0, -1) }, { focus: true });
  }

  draft(name, entry) {
    this.#desk.change({ drafts: withKey(this.#desk.patient.drafts ?? new Map(), name, entry) });
  }

  /** A field whose text outlasts it, as a draft. */
  fieldFor(feature) {
    const field = new Field(feature, (entry) => this.draft(feature.name, entry));
    field.entry = this.#desk.patient.drafts?.get(feature.name);
    return field;
  }
}

const inWords = (feature, entry) => words.dated(words.finding(inChosenUnit(feature, entry), valueOf(feature, entry)), entry);

/** It offers only what has not been entered, so it can overwrite nothing. */
export class AddFinding {
  #picker = h("select", { onchange: () => this.#choose() });
  #slot = h("div");
  #loose = h("div", { class: "drafts" });
  #features;
  #findings;
  #field = null;
  #shown;

  constructor(features, findings) {
    [this.#features, this.#findings] = [features, findings];
    const add = () => (this.#field.value === null ? (this.#field.error = "is missing") : findings.enter([[this.#field.feature.name, this.#field.entry]]));
    this.element = formOf({ class: "card known", "aria-label": "Add a finding" }, add, h("h2", {}, "Add a finding"), labelled("Finding", this.#picker), this.#slot, h("button", {}, "Add"), this.#loose);
  }

  /** `asked` has the names whose fields are in the question. */
  show({ entries, drafts = new Map() }, asked) {
    this.#shown = [{ entries, drafts }, asked];
    const open = [...this.#features.values()].filter(({ name }) => !isFinding(entries.get(name)));
    this.element.hidden = !open.length;
    if (!open.length) return;
    const chosen = open.find(({ name }) => name === this.#picker.value) ?? open[0];
    if (open.map(({ name }) => name).join() !== [...this.#picker.options].map(({ value }) => value).join()) {
      fill(this.#picker, open.map(({ name, label }) => h("option", { value: name, selected: name === chosen.name }, label)));
    }
    if (this.#field?.feature !== chosen) fill(this.#slot, (this.#field = this.#findings.fieldFor(chosen)).element);
    this.#field.entry = drafts.get(chosen.name);
    const isLoose = ([name, entry]) => this.#features.has(name) && ![chosen.name, ...asked].includes(name) && valueOf(this.#features.get(name), entry) !== null;
    const line = ([name, entry]) => {
      const tools = [button("Enter it", () => this.#findings.enter([[name, entry]])), button("Discard it", () => (this.#findings.draft(name, undefined), this.#picker.focus()))];
      return h("div", { class: "notice" }, h("p", {}, `Typed, but not entered: ${inWords(this.#features.get(name), entry)}.`), h("div", { class: "marks" }, tools));
    };
    fill(this.#loose, [...drafts].filter(isLoose).map(line));
  }

  #choose() {
    this.show(...this.#shown);
  }
}

/** A record may have remarks on a feature for which it has no value. */
export const isFinding = (entry) => entry?.given !== undefined && entry.given !== "unknown";

export class FindingList {
  element = h("div", { tabindex: -1 });
  #features;
  #findings;
  #editing = null;
  #shown;

  constructor(features, findings) {
    [this.#features, this.#findings] = [features, findings];
  }

  /** `faults` has the service's complaints, and `moves` what each finding did to the chance, both by name. */
  show(entries, faults, moves) {
    this.#shown = [entries, faults, moves];
    if (this.#editing && entries.get(this.#editing.name) !== this.#editing.entry) this.#editing = null;
    const lines = [...entries].map(([name, entry]) => (name === this.#editing?.name ? this.#editing.element : this.#line(name, entry)));
    const typing = this.#editing?.element.contains(document.activeElement) && document.activeElement;
    fill(this.element, lines.length ? h("ol", { class: "findings" }, lines) : h("p", { class: "quiet" }, "None yet."));
    if (typing) typing.focus();
  }

  edit(name) {
    const [entry, field] = [this.#shown[0].get(name), new Field(this.#features.get(name))];
    const close = () => ((this.#editing = null), this.show(...this.#shown), this.element.querySelector(`[data-key="${CSS.escape(`edit ${name}`)}"]`).focus());
    const save = () => (field.value === null ? (field.error = "is missing") : field.entry === entry ? close() : this.#findings.enter([[name, field.entry]]));
    const tools = h("div", { class: "row" }, h("button", { class: "primary", "data-key": `edit ${name}` }, "Save"), button("Cancel", close));
    const onkeydown = ({ key }) => key === "Escape" && close();
    [field.entry, field.input.dataset.key] = [entry, `edit ${name}`];
    field.error = this.#shown[1].get(name) ?? "";
    this.#editing = { name, entry, element: h("li", {}, formOf({ class: "editor", onkeydown }, save, field.element, tools)) };
    this.show(...this.#shown);
    field.input.focus();
  }

  #line(name, entry) {
    const [feature, [, faults, moves]] = [this.#features.get(name), this.#shown];
    const tool = (verb, act) => button(verb, act, { "aria-label": `${verb} ${feature.label}`, "data-key": `${verb.toLowerCase()} ${name}` });
    return h(
      "li",
      {},
      h("span", { class: "finding" }, inWords(feature, entry)),
      h("span", { class: "marks" }, tool("Edit", () => this.edit(name)), tool("Remove", () => this.#findings.enter([[name, undefined]], {}))),
      faults.has(name) ? h("span", { class: "error move" }, "This cannot be used.") : moves.has(name) && h("span", { class: "quiet small move" }, moves.get(name)),
    );
  }
}
