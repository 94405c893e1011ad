// The interview view. The service keeps no state, so every step sends all the findings.

import { Latest } from "../api.js";
import { button, fill, h, rescueFocus } from "../dom.js";
import { failure, limits, warnings } from "../notices.js";
import { knownFindingForm } from "./known.js";
import * as parts from "./parts.js";

export class Interview {
  #info;
  #features;
  #reopen;
  #steps;
  // Each entry is {name, value, price}: a null value is "not available", a null price "already known".
  #accepted = [];
  #asked; // The feature of the step on show: null at the end, and undefined before the first.
  #pending = null; // The entries that are on their way to the service.

  #message = h("div");
  #warnings = h("div");
  #step = h("section", { class: "card step" });
  #standing = h("div", { "aria-live": "polite", "aria-atomic": "true" });
  #findings = h("div");
  #undo = button("Undo", () => this.#go(this.entered.slice(0, -1)));
  #restart = button("Start again", () => (this.#known.reset(), this.#go([])));
  #known;

  constructor(info, reopen, entered = []) {
    [this.#info, this.#reopen, this.#steps] = [info, reopen, new Latest(info)];
    this.#features = new Map(info.features.map((feature) => [feature.name, feature]));
    const addKnown = (name, value, field) => this.#go([...this.entered, { name, value, price: null }], { field });
    this.#known = knownFindingForm(this.#features, addKnown);
    this.element = h(
      "div",
      { class: "interview" },
      h("div", { class: "stack" }, this.#message, this.#step, this.#warnings),
      h(
        "div",
        { class: "stack side" },
        h("section", { class: "card" }, h("h2", {}, "So far"), this.#standing),
        h("section", { class: "card" }, h("h2", {}, "Findings"), this.#findings, h("div", { class: "row" }, this.#undo, this.#restart)),
        this.#known,
      ),
      limits(info, "diagnose"),
    );
    this.#go(entered.filter(({ name }) => this.#features.has(name)), { focus: false });
  }

  get entered() {
    return this.#pending ?? this.#accepted;
  }

  /** The page moves on only once the service has accepted the entries. */
  #go(entries, { field, focus = true, remark } = {}) {
    const current = corrected(entries);
    const request = {
      observed: Object.fromEntries(current.map(({ name, value }) => [name, value])),
      unavailable: current.filter(({ value }) => value === null).map(({ name }) => name),
    };
    const onReply = (step) => {
      this.#accepted = entries;
      this.#setPending(null);
      if (field) field.value = null;
      // What has been typed for a question stays while that question does.
      const typed = field && this.#asked === step.feature && this.#step.querySelector("input")?.value;
      this.#show(step, current, remark);
      if (typed) this.#step.querySelector("input").value = typed;
      if (focus) (this.#step.querySelector("input") ?? this.#step.querySelector("h2")).focus();
    };
    const onProblem = (problem) => {
      const faults = problem.faultsIn("observed");
      const fault = faults.get(field?.feature.name);
      if (faults.size && !fault) return this.#goWithout(faults, entries);
      if (problem.status !== 409 && this.#asked !== undefined) this.#setPending(null);
      if (fault) field.error = fault;
      else fill(this.#message, failure(problem, () => this.#go(entries, { field }), this.#reopen));
      rescueFocus(this.#message.querySelector("button"));
    };
    this.#setPending(entries);
    this.#steps.ask("diagnose", request, onReply, onProblem);
  }

  /** A retrained model may refuse a finding that the earlier one took. */
  #goWithout(faults, entries) {
    const reasons = [...faults].map(([name, detail]) => `${this.#features.get(name).label} ${detail}`);
    const remark = `The new model left out some findings: ${reasons.join("; ")}.`;
    this.#go(entries.filter(({ name }) => !faults.has(name)), { remark });
  }

  #setPending(entries) {
    this.#pending = entries;
    this.#step.setAttribute("aria-busy", entries !== null);
    this.#undo.disabled = this.#restart.disabled = !this.#accepted.length;
    fill(this.#message);
  }

  #show(step, current, remark) {
    this.#asked = step.feature;
    const { classes, diagnose } = this.#info;
    const answer = (value, field) => {
      // A second click would answer a question that is already on its way out.
      if (this.#pending) return;
      this.#go([...this.#accepted, { name: step.feature, value, price: value === null ? 0 : step.price }], { field });
    };
    const spent = this.#accepted.reduce((sum, { price }) => sum + price, 0);
    fill(
      this.#step,
      step.question
        ? parts.question(step, this.#features.get(step.feature), diagnose.currency, answer)
        : parts.conclusion(step, this.#features),
    );
    fill(this.#warnings, warnings(remark ? [{ message: remark }, ...step.warnings] : step.warnings, this.#features));
    fill(this.#standing, parts.standing(step, classes, spent, diagnose.currency));
    fill(this.#findings, parts.findings(current, this.#features, diagnose.currency));
  }
}

/** The latest entry for each feature, with all that was paid for it. */
function corrected(entries) {
  const latest = new Map();
  for (const entry of entries) latest.set(entry.name, { ...entry, price: latest.get(entry.name)?.price || entry.price });
  return [...latest.values()];
}
