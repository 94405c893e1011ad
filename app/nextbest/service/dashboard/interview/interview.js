// The interview view. An entry joins the list at once, and counts as saved when the service has accepted it.

import { Latest, Problem } from "../api.js";
import { button, fill, h, rescueFocus } from "../dom.js";
import { Field } from "../field.js";
import { limits, notes, warnings } from "../notices.js";
import { CriticalRules, Status } from "../status.js";
import * as words from "../words.js";
import { ClinicSettings } from "./clinic.js";
import { FindingList, KnownFindingForm } from "./findings.js";
import * as parts from "./parts.js";

export class Interview {
  #info;
  #features;
  #reopen;
  #steps;
  // By feature, {value, price, order}. A null value is "not available", and a null price is "already known".
  // The results of one panel share an `order`.
  #entries = new Map();
  #saved = new Map(); // The entries that the step on show was made from.
  #history = []; // Earlier values of #entries, for Undo.
  #boxes = new Map(); // By field, the value that it sent, for each box whose entry is not saved yet.
  #isWaiting = false;
  #step = null;
  #question = null;

  status = new Status();
  #critical = new CriticalRules();
  #card = h("section", { class: "card step" });
  #warnings = h("div");
  #standing = h("div", { "aria-live": "polite", "aria-atomic": "true" });
  #undo = button("Undo", () => this.#go(this.#history.pop()));
  #restart = button("Start again", () => this.#replace(new Map()));
  #patient = h("p", { class: "patient" });
  #list;
  #known;
  #clinic;

  constructor(info, reopen, { entries = new Map(), clinic = [], person = {} } = {}) {
    this.#patient.textContent = person.patient ?? "";
    [this.name, this.#info, this.#reopen, this.#steps] = [info.name, info, reopen, new Latest(info)];
    this.#features = new Map(info.features.map((feature) => [feature.name, feature]));
    const [newField, save] = [(feature) => this.#newField(feature), (field) => this.#enter([field], null)];
    const remove = (name) => this.#remove(name);
    this.#known = new KnownFindingForm(info.features, newField, save);
    this.#list = new FindingList(this.#features, info.diagnose.currency, { newField, save, remove });
    this.#clinic = new ClinicSettings(info, () => this.#go(this.#entries, { focus: false }));
    this.#clinic.entered = clinic;
    const findings = [h("h2", {}, "Findings"), this.#patient, this.#list.element, h("div", { class: "row" }, this.#undo, this.#restart)];
    const side = [h("section", { class: "card" }, h("h2", {}, "So far"), this.#standing), h("section", { class: "card" }, findings)];
    this.element = h(
      "div",
      {},
      this.#critical.element,
      h(
        "div",
        { class: "interview" },
        h("div", { class: "stack" }, this.#warnings, this.#card),
        h("div", { class: "stack side" }, side, this.#known.element, this.#clinic.element),
        limits(info, "diagnose"),
      ),
      this.status.element,
    );
    this.#go(new Map([...entries].filter(([name]) => this.#features.has(name))), { focus: false });
  }

  get hasPatient() {
    return this.#entries.size > 0;
  }

  get entered() {
    return { entries: this.#entries, clinic: this.#clinic.entered };
  }

  #newField(feature) {
    return new Field(feature, new Map(Object.entries(this.#info.other_units)).get(feature.name));
  }

  /** An order's `price` goes with the first of its results. What has been paid for a finding stays with it. */
  #enter(fields, price) {
    const entries = new Map(this.#entries);
    const paidFor = fields.find(({ value }) => value !== null);
    for (const field of fields) {
      const { name } = field.feature;
      const bought = field.value === null ? { price: null } : { price: field === paidFor ? price : 0, order: paidFor.feature.name };
      entries.set(name, { ...(price === null ? (entries.get(name) ?? { price }) : bought), value: field.value });
      if (field.input) this.#boxes.set(field, field.value);
    }
    this.#change(entries);
  }

  /** A panel has been paid for as long as one of its results is left. */
  #remove(name) {
    const [entries, { price, order }] = [new Map(this.#entries), this.#entries.get(name)];
    entries.delete(name);
    const [heir, entry] = [...entries].find(([, other]) => order && other.order === order) ?? [];
    if (heir) entries.set(heir, { ...entry, price: entry.price + price });
    this.#change(entries, { focus: false });
  }

  #change(entries, options) {
    if (JSON.stringify([...entries]) !== JSON.stringify([...this.#entries])) this.#history.push(this.#entries);
    this.#go(entries, options);
  }

  #replace(entries) {
    const earlier = this.#entries;
    this.#patient.textContent = "";
    [this.#history, this.#step, this.#question, this.#saved] = [[], null, null, new Map()];
    this.#boxes.clear();
    this.#known.reset();
    this.#critical.show([]);
    for (const part of [this.#card, this.#warnings, this.#standing]) fill(part);
    scrollTo(0, 0);
    this.#go(entries);
    if (earlier.size) this.status.offerUndo("The earlier patient's findings were cleared.", () => this.#replace(earlier));
  }

  /** The boxes that say something else now than they sent. */
  get #corrected() {
    return [...this.#boxes].filter(([field, sent]) => field.element.isConnected && ![null, sent].includes(field.value)).map(([field]) => field);
  }

  /** What a box says now is what is meant. */
  #retry() {
    this.#enter(this.#corrected, null);
  }

  #go(entries, { focus = true, remark } = {}) {
    const settings = this.#clinic.request;
    // A box that holds an entry which has since been replaced must not bring it back.
    for (const [field, sent] of this.#boxes) if (sent !== entries.get(field.feature.name)?.value) this.#boxes.delete(field);
    [this.#entries, this.#isWaiting] = [entries, true];
    this.#showEntries();
    this.#setBusy(true);
    this.status.waiting();
    const onReply = (step) => {
      [this.#saved, this.#isWaiting] = [entries, false];
      this.status.done();
      const corrected = this.#corrected;
      const isDone = (field) => this.#boxes.has(field) && !corrected.includes(field);
      if (isDone(this.#known.field)) this.#known.field.value = null;
      if (isDone(this.#list.field)) this.#list.field = null;
      this.#boxes.clear();
      const late = corrected.map(({ feature, value }) => `Not saved, since it was typed but not entered: ${words.finding(feature, value)}.`);
      this.#show(step, [remark, ...late].filter(Boolean));
      if (focus && !corrected.some(({ element }) => element.isConnected)) (this.#card.querySelector("input, select") ?? this.#card.querySelector("h2")).focus();
    };
    const onProblem = (problem) => {
      const faults = new Map([...problem.faultsIn("observed")].filter(([name]) => this.#unsaved.includes(name)));
      this.#isWaiting = false;
      if (faults.size) return this.#goWithout(faults);
      this.#showEntries();
      const unsaved = this.#unsaved.map((name) => words.finding(this.#features.get(name), entries.get(name).value));
      const kept = unsaved.length > 0 && `Not saved yet: ${unsaved.join("; ")}.`;
      rescueFocus(this.status.failed(problem, () => this.#retry(), this.#reopen, kept));
    };
    if (!settings) {
      this.#steps.cancel();
      return onProblem(new Problem({ status: 0, detail: "Check the settings of your clinic." }));
    }
    const observed = Object.fromEntries([...entries].map(([name, { value }]) => [name, value]));
    const unavailable = [...entries].filter(([, { value }]) => value === null).map(([name]) => name);
    this.#steps.ask("diagnose", { observed, unavailable, ...settings }, onReply, onProblem);
  }

  get #unsaved() {
    return [...this.#entries.keys()].filter((name) => this.#entries.get(name).value !== this.#saved.get(name)?.value);
  }

  /** A refused entry goes back to its box with the reason or, if the box has gone, is named. */
  #goWithout(faults) {
    const [entries, reasons] = [new Map(this.#entries), []];
    const revert = (name) => (this.#saved.has(name) ? entries.set(name, this.#saved.get(name)) : entries.delete(name));
    for (const [name, detail] of faults) {
      const box = [...this.#boxes.keys()].find((field) => field.feature.name === name && field.element.isConnected);
      if (box) box.error = detail;
      else reasons.push(`${this.#features.get(name).label} ${detail}`);
      box?.input.focus();
      // The results of one order stand or fall together, or its price would be lost.
      for (const { feature } of this.#question?.fields.includes(box) ? this.#question.fields : [{ feature: { name } }]) revert(feature.name);
    }
    this.#history = this.#history.filter((earlier) => [...faults.keys()].every((name) => earlier.get(name)?.value !== this.#entries.get(name).value));
    if (JSON.stringify([...(this.#history.at(-1) ?? [0])]) === JSON.stringify([...entries])) this.#history.pop();
    this.#go(entries, { focus: false, remark: reasons.length > 0 && `Not saved: ${words.sentence(reasons.join("; "))}` });
  }

  #showEntries() {
    this.#list.show(this.#entries, this.#unsaved, this.#isWaiting);
    [this.#undo.disabled, this.#restart.disabled] = [!this.#history.length, !this.#entries.size];
  }

  /** The step and the chances on show are those of other entries until the service has answered. */
  #setBusy(isBusy) {
    for (const part of [this.#card, this.#standing]) part.setAttribute("aria-busy", isBusy);
  }

  #show(step, remarks) {
    const { classes, diagnose } = this.#info;
    const isKnown = [...this.#saved.values()].some(({ value }) => value !== null);
    const order = (each) => JSON.stringify([each?.feature, each?.price, each?.panel]);
    // What has been typed for a question stays while that question does.
    if (order(step) !== order(this.#step)) {
      const answer = (fields) => this.#enter(fields, step.price);
      this.#question = step.question && parts.answerForm(step, this.#features, (feature) => this.#newField(feature), answer);
    }
    this.#step = step;
    const typing = this.#card.contains(document.activeElement) && document.activeElement;
    const view = { ...diagnose, watched: this.#clinic.watched, prevalence: this.#clinic.prevalence, isKnown };
    const body = step.question ? parts.question(step, this.#question.element, view) : parts.conclusion(step, this.#features, view);
    const unsaid = step.warnings.filter(({ message }) => !step.reason.includes(message));
    fill(this.#card, body, notes(unsaid));
    if (typing?.isConnected) typing.focus();
    this.#setBusy(false);
    this.#critical.show(step.warnings);
    fill(this.#warnings, warnings([...remarks.map((message) => ({ message })), ...unsaid], this.#features));
    const spent = [...this.#saved.values()].reduce((sum, { price }) => sum + price, 0);
    fill(this.#standing, parts.standing(step, classes, spent, view));
    this.#showEntries();
  }
}
