// The interview view. A finding is the patient's as soon as it is entered, and the step follows from the findings.

import { Latest } from "../api.js";
import { button, fill, h, rescueFocus } from "../dom.js";
import { limits, notes, warnings } from "../notices.js";
import { instanceOf } from "../patient.js";
import { doubtsOf, PasteBox } from "../record.js";
import { CriticalRules, Status } from "../status.js";
import { featuresOf, inChosenUnits, restated } from "../values.js";
import { ClinicSettings } from "./clinic.js";
import { AddFinding, FindingList, Findings, isFinding } from "./findings.js";
import * as parts from "./parts.js";

export class Interview {
  #info;
  #desk;
  #reopen;
  #features;
  #calls;
  #findings;
  #add;
  #list;
  #paste;
  #clinic;
  #asked = null; // The request that was last sent, as JSON.
  #answers = new Map(); // By request, this patient's steps so far.
  #step = null; // The step for `#asked`, once it has come.
  #faults = new Map();
  #question = null;
  #judged = {}; // The findings that the critical rules on show were set off by.

  #status = new Status();
  #critical = new CriticalRules();
  #card = h("section", { class: "card step" });
  #warnings = h("div");
  #standing = h("div", { "aria-live": "polite", "aria-atomic": "true" });
  #undo = button("Undo", () => this.#findings.undo());
  #restart = button("Start again", () => this.#desk.replace({}, { focus: true }));

  constructor(info, desk, { reopen }) {
    [this.#info, this.#desk, this.#reopen, this.#features] = [info, desk, reopen, featuresOf(info)];
    [this.#calls, this.#findings, this.#paste] = [new Latest(info), new Findings(desk), new PasteBox(info, desk)];
    [this.#add, this.#list] = [new AddFinding(this.#features, this.#findings), new FindingList(this.#features, this.#findings)];
    this.#clinic = new ClinicSettings(info, () => this.show(desk.patient, { again: true }));
    const findings = [h("h2", {}, "Findings"), this.#list.element, h("div", { class: "row" }, this.#undo, this.#restart), this.#paste.element];
    const side = [h("section", { class: "card" }, h("h2", {}, "So far"), this.#standing), h("section", { class: "card" }, findings)];
    const columns = [h("div", { class: "stack" }, this.#warnings, this.#card), h("div", { class: "stack side" }, side, this.#add.element, this.#clinic.element)];
    this.element = h("div", {}, this.#critical.element, h("div", { class: "interview" }, columns, limits(info, "diagnose")), this.#status.element);
  }

  show(patient, how) {
    this.#paste.show(how);
    if (how.isNew) {
      [this.#answers, this.#asked, this.#question] = [new Map(), null, null];
      this.#critical.show([]);
      for (const part of [this.#card, this.#warnings, this.#standing]) fill(part);
    }
    const requests = this.#requests;
    const asked = JSON.stringify(requests.at(-1));
    if (asked !== this.#asked || how.again || how.focus) {
      [this.#asked, this.#step, this.#faults] = [asked, null, new Map()];
      this.#setBusy(true);
      this.#status.waiting();
      this.#ask(requests, how);
    }
    this.#drawFindings();
  }

  close() {
    this.#calls.cancel();
    this.#status.done();
  }

  /** In the order of entry, except that the history comes before any test, since it sets the chance that a test starts from. */
  get #entries() {
    const isTest = ([name]) => Boolean(this.#features.get(name).likelihood && this.#info.diagnose.pretest);
    return [...this.#desk.patient.entries].filter(([name, entry]) => this.#features.has(name) && isFinding(entry)).sort((a, b) => isTest(a) - isTest(b));
  }

  /** One for no findings, and one after each, so that each has the chance before and after it. */
  get #requests() {
    const [entries, { fields }] = [this.#entries, this.#clinic.read()];
    return Array.from({ length: entries.length + 1 }, (_, count) => {
      const known = entries.slice(0, count);
      const unavailable = known.filter(([, { given }]) => given === null).map(([name]) => name);
      return { observed: instanceOf(known, this.#features), unavailable, subject: this.#desk.patient.subject, ...fields };
    });
  }

  /** Most findings come one at a time, and then only the last request is new. */
  #ask(requests, how) {
    const next = requests.slice(1, -1).find((request) => !this.#answers.has(JSON.stringify(request))) ?? requests.at(-1);
    const isLast = next === requests.at(-1);
    const onReply = (step) => {
      this.#answers.set(JSON.stringify(next), step);
      if (isLast) this.#draw(step, next.observed, how);
      else this.#ask(requests, how);
    };
    this.#calls.ask("diagnose", next, onReply, (problem) => (!isLast && problem.status === 422 ? onReply(null) : this.#fail(problem, requests, how)));
  }

  #fail(problem, requests, { focus }) {
    const { observed } = requests.at(-1);
    this.#status.done();
    [this.#faults, this.#question] = [problem.faultsIn("observed"), null];
    const isRefused = problem.status === 422;
    const features = inChosenUnits(this.#features, this.#desk.patient.entries);
    const said = problem.errors.map(({ pointer, detail }) => {
      const feature = features.get(pointer.split("/")[2]);
      return `${feature?.label ?? ""} ${restated(detail, feature)}`.trim();
    });
    const text = isRefused ? `${said.map((each) => each.replace(/\.?$/, ".")).join(" ")} Mend or remove it to go on.` : "Every finding is kept.";
    if (problem.warnings.length) (this.#judged = observed), this.#critical.show(problem.warnings);
    else this.#critical.show(this.#critical.shown.filter((rule) => rule.features.every((name) => observed[name] === this.#judged[name])));
    fill(this.#card, h("h2", { tabindex: -1 }, "No next step yet"), h("p", {}, text));
    fill(this.#standing, h("p", { class: "quiet" }, "Not known for these findings."));
    fill(this.#warnings);
    this.#setBusy(false);
    this.#drawFindings();
    const wrong = [...this.#faults.keys()].find((name) => Object.hasOwn(observed, name));
    if (!isRefused) rescueFocus(this.#status.failed(problem, () => this.show(this.#desk.patient, { focus: true }), this.#reopen));
    else if (wrong && focus) this.#list.edit(wrong);
    else rescueFocus(this.#card.firstChild);
  }

  /** The step and the chances on show are those of other findings until the service has answered. */
  #setBusy(isBusy) {
    for (const part of [this.#card, this.#standing]) part.setAttribute("aria-busy", isBusy);
    this.#card.inert = isBusy;
  }

  #drawFindings() {
    const { patient } = this.#desk;
    const steps = this.#step ? this.#requests.map((request) => this.#answers.get(JSON.stringify(request))) : [];
    this.#list.show(new Map(this.#entries), this.#faults, parts.moves(this.#entries.map(([name]) => name), steps, this.#view));
    this.#add.show(patient, this.#question?.fields.map(({ feature }) => feature.name) ?? []);
    for (const field of this.#step ? (this.#question?.fields ?? []) : []) field.entry = patient.drafts?.get(field.feature.name);
    [this.#undo.disabled, this.#restart.disabled] = [!patient.past?.length, !patient.entries.size];
  }

  get #view() {
    const isKnown = this.#entries.some(([, { given }]) => given !== null);
    return { currency: this.#info.diagnose.currency, labels: this.#info.labels, watched: this.#clinic.watched, isKnown, hasGaps: this.#entries.some(([, { given }]) => given === null) };
  }

  #draw(step, observed, { focus }) {
    const [{ patient }, view, clinic] = [this.#desk, this.#view, this.#clinic.read()];
    const features = inChosenUnits(this.#features, patient.entries);
    // Someone who has gone on to type elsewhere keeps their place.
    const isTyping = document.activeElement.matches("input, textarea") && document.activeElement.value && !this.#card.contains(document.activeElement);
    [this.#step, this.#judged] = [step, observed];
    this.#question = step.question && parts.answerForm(step, this.#features, this.#findings);
    this.#status.done();
    const unsaid = step.warnings.filter(({ message }) => !step.reason.includes(message));
    fill(this.#card, step.question ? parts.question(step, this.#question.element, view) : parts.conclusion(step, features, view), notes(unsaid));
    fill(this.#warnings, warnings([...clinic.faults.map((message) => ({ message })), ...doubtsOf(patient), ...unsaid], features));
    fill(this.#standing, parts.standing(step, this.#info.classes, clinic.inUse, view));
    this.#critical.show(step.warnings);
    this.#setBusy(false);
    this.#drawFindings();
    const first = this.#card.querySelector("input, select") ?? this.#card.querySelector("h2");
    if (focus && !isTyping) first.focus();
  }
}
