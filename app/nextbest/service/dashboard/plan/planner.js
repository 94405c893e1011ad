// The plan view. One frontier call gives a plan for every stop of the slider, so it never waits.

import { Latest } from "../api.js";
import { button, fill, h, rescueFocus } from "../dom.js";
import { failure, limits, notes, warnings } from "../notices.js";
import { instanceOf } from "../patient.js";
import { doubtsOf } from "../record.js";
import { CriticalRules, Status } from "../status.js";
import { featuresOf, inChosenUnits, isSuspect, restated } from "../values.js";
import { Chart } from "./chart.js";
import { EffortControls, effortInWords, effortOf, overrides } from "./effort.js";
import { drivers, effects, headline, isUrgent, ownFigure, tradeOff } from "./figures.js";
import { assumed, gaps, valuesUsed } from "./gaps.js";
import { PersonForm } from "./person.js";
import { alternatives, distinct, leversOf, Steps, stepsOf } from "./steps.js";

const PAUSE_MS = 300; // Typing or sliding must rest this long before it is sent.
const ALTERNATIVES = 2;

export class Planner {
  #info;
  #desk;
  #reopen;
  #features;
  #entered;
  #levers;
  #form;
  #effort;
  #steps;
  #calls;
  #asked = null; // The request that was last sent, or is about to be, as JSON.
  #plans = null; // Its plans, once they have come.
  #drawn = null; // The patient whom the page shows those plans for.
  #judged = {}; // The values that the critical rules on show were set off by.
  #timer;

  #status = new Status();
  #critical = new CriticalRules();
  #chart = new Chart();
  #message = h("div");
  #title = h("h2", { tabindex: -1 }, "The plan");
  #name = h("p", { class: "print-only name-line" });
  #headline = h("div", { "aria-live": "polite", "aria-atomic": "true" });
  #tradeOff = h("div");
  #warnings = h("div");
  #gaps = h("div", { class: "gaps", tabindex: -1 });
  #effects = h("div", { class: "plan-effects" });
  #drivers = h("div", { class: "plan-drivers" });
  #foot = h("div", { class: "plan-foot" });
  #alternatives = h("div");
  #otherWays = h("section", { class: "card other-ways" }, h("h2", {}, "Other ways, for the same effort"), this.#alternatives);
  #result;

  constructor(info, desk, { reopen }) {
    [this.#info, this.#desk, this.#reopen] = [info, desk, reopen];
    this.#features = featuresOf(info);
    this.#entered = new Map([...this.#features].filter(([, { role }]) => role !== "derived"));
    this.#levers = leversOf(info);
    this.#calls = { frontier: new Latest(info), others: new Latest(info), drivers: new Latest(info) };
    [this.#form, this.#effort, this.#steps] = [new PersonForm(info, this.#entered, desk), new EffortControls(info, desk), new Steps(info, this.#levers, desk)];
    const plan = h(
      "section",
      { class: "card" },
      h("div", { class: "card-head" }, this.#title, button("Print", () => print())),
      [this.#name, this.#headline, this.#tradeOff, this.#warnings, this.#gaps, this.#effort.element],
      h("div", { class: "plan-body" }, this.#steps.element, this.#chart.element),
      this.#steps.others,
      h("div", { class: "side-by-side" }, this.#drivers, this.#effects),
      this.#foot,
    );
    this.#result = h("div", { class: "result" }, plan, this.#otherWays);
    const right = h("div", { class: "stack" }, this.#message, this.#result, limits(info, "recommend"));
    this.element = h("div", {}, this.#critical.element, h("div", { class: "planner" }, this.#form.element, right), this.#status.element);
  }

  /** Asks the service if the patient's request has changed, and otherwise draws the plans that it has. */
  show(patient, how) {
    this.#form.show(patient, how);
    this.#effort.show(effortOf(this.#info, patient));
    if (how.isNew) {
      this.#critical.show([]);
      this.#outdate(null);
      this.#instead("No plan yet", "Fill in what you know, or try the example person.");
    }
    if (!patient.isSubmitted) return;
    const asked = JSON.stringify(this.#request);
    if (asked === this.#asked && (this.#plans || !how.again)) return this.#plans && this.#draw(how);
    this.#outdate(asked);
    if (how.soon) this.#timer = setTimeout(() => this.#ask(how), PAUSE_MS);
    else this.#ask(how);
  }

  close() {
    this.#outdate(null);
  }

  get #request() {
    const { patient } = this.#desk;
    const instance = instanceOf(patient.entries, this.#entered);
    const unavailable = (patient.unavailable ?? []).filter((name) => this.#entered.has(name) && !Object.hasOwn(instance, name));
    const settings = { max_changes: effortOf(this.#info, patient).maxChanges, ...overrides(this.#info, this.#levers, patient) };
    return { instance, subject: patient.subject, impute: true, unavailable, ...settings };
  }

  /** From here on, nothing that was asked for earlier may be shown as current. */
  #outdate(asked) {
    clearTimeout(this.#timer);
    for (const each of Object.values(this.#calls)) each.cancel();
    this.#status.done();
    [this.#asked, this.#plans, this.#drawn] = [asked, null, null];
    this.#result.setAttribute("aria-busy", "true");
  }

  #instead(title, text) {
    this.#result.hidden = true;
    this.#form.showRemarks();
    // A slip in another field, or an outage, does not make a blood pressure any less urgent.
    const { instance } = this.#request;
    const isUnchanged = (name) => instance[name] === this.#judged[name];
    const stillHolds = ({ features }) => (features.every((name) => this.#entered.has(name)) ? features : Object.keys(this.#judged)).every(isUnchanged);
    this.#critical.show(this.#critical.shown.filter(stillHolds));
    fill(this.#message, h("div", { class: "card placeholder", role: "status" }, h("h2", {}, title), h("p", {}, text)));
  }

  /** `chosen` has the names of the steps that the plan must keep to. */
  #ask({ focus = false, chosen }) {
    const [request, { budgets, stop }] = [this.#request, effortOf(this.#info, this.#desk.patient)];
    if (!Object.keys(request.instance).length) {
      this.#form.showFaults(new Map(), { focus, summary: "Enter at least one value." });
      return this.#instead("No plan yet", "Nothing is known of this person, so there is no risk to show.");
    }
    if (this.#result.hidden) this.#instead("Working…", "Looking for the changes that help most.");
    const onReply = ({ plans }) => {
      const rival = chosen && this.#namesIn(plans[stop]).find((name) => !chosen.includes(name) && !this.#desk.patient.without.includes(name));
      if (rival) return this.#choose(chosen, [rival]);
      [this.#plans, this.#judged, this.#result.hidden] = [plans, request.instance, false];
      this.#status.done();
      this.#form.showFaults(new Map());
      this.#result.setAttribute("aria-busy", "false");
      for (const part of [this.#message, this.#drivers]) fill(part);
      this.#draw({ focus });
      if (plans[stop].applies && !isUrgent(plans[stop])) this.#explain(request);
    };
    const onProblem = (problem) => {
      const faults = problem.faultsIn("instance");
      const isAboutThePerson = problem.errors.some(({ pointer }) => pointer === "/instance");
      this.#status.done();
      this.#form.showFaults(faults, { focus });
      const reason = isAboutThePerson ? problem.errors.map(({ detail }) => detail).join(" ") : "Your values are kept.";
      this.#instead("No plan yet", faults.size && !isAboutThePerson ? "Some fields need attention first." : reason);
      if (problem.warnings.length) (this.#judged = request.instance), this.#critical.show(problem.warnings);
      if (!faults.size && !isAboutThePerson) rescueFocus(this.#status.failed(problem, () => this.#ask({ focus: true, chosen }), this.#reopen));
    };
    this.#status.waiting();
    // A frontier searches each budget briefly, and someone from a worklist must get the very plan that it gave.
    const { budget } = this.#desk.patient;
    const withListed = ({ plans }) => this.#calls.frontier.ask("recommend", { ...request, budget }, (own) => onReply({ plans: plans.map((each) => (each.budget === budget ? own : each)) }), onProblem);
    this.#calls.frontier.ask("recommend/frontier", { ...request, budgets }, budget === undefined ? onReply : withListed, onProblem);
  }

  #explain({ instance, subject }) {
    const onReply = (found) => fill(this.#drivers, drivers(found, instance, this.#shownFeatures));
    const onProblem = (problem) => fill(this.#drivers, failure(problem, () => this.#explain({ instance, subject }), this.#reopen));
    this.#calls.drivers.ask("predict", { instance, subject, impute: true, explain: true }, onReply, onProblem);
  }

  get #shownFeatures() {
    return inChosenUnits(this.#features, this.#desk.patient.entries);
  }

  #draw({ focus }) {
    const { patient } = this.#desk;
    const { stop } = effortOf(this.#info, patient);
    if (patient !== this.#drawn) this.#drawPlan(patient, this.#plans[stop], stop);
    this.#drawn = patient;
    if (!focus) return;
    this.#title.focus({ preventScroll: true });
    for (const element of [this.#headline, this.#title]) element.scrollIntoView({ block: "nearest" });
  }

  #drawPlan(patient, found, stop) {
    const [features, { instance, unavailable }] = [this.#shownFeatures, this.#request];
    const inUnits = (notice) => (notice.features ?? [notice.feature]).reduce((text, name) => restated(text, features.get(name)), notice.message);
    const plan = { ...found, warnings: found.warnings.map((notice) => ({ ...notice, message: inUnits(notice) })) };
    const hasFigures = plan.applies && !isUrgent(plan);
    const suspects = Object.keys(instance).filter((name) => isSuspect(features.get(name), instance[name]));
    const today = new Date().toLocaleDateString("en-GB", { dateStyle: "long" });
    this.#name.textContent = `Name: ${patient.name}`.trim();
    this.#form.showRemarks(plan, unavailable);
    this.#critical.show(plan.warnings);
    this.#steps.show(plan, features, hasFigures);
    this.#chart.show(this.#plans, stop, hasFigures && plan);
    this.#effort.element.hidden = isUrgent(plan) && !stepsOf(plan, features).length && plan.budget > 0;
    fill(this.#headline, headline(plan));
    fill(this.#tradeOff, hasFigures && tradeOff(plan, this.#info));
    fill(this.#warnings, warnings([...doubtsOf(patient), ...suspects.map((feature) => ({ code: "suspect", feature })), ...plan.warnings], features));
    fill(this.#gaps, gaps(plan, unavailable, features, this.#levers, this.#desk, (name) => this.#form.focus(name)));
    fill(this.#effects, !isUrgent(plan) && effects(plan, features));
    const forPaper = [valuesUsed(instance, patient.entries, features), h("p", { class: "quiet small" }, `${effortInWords(stop)}. Made on ${today}. ${patient.origin}`)];
    fill(this.#foot, notes(plan.warnings), assumed(plan, features), hasFigures && ownFigure(plan), h("div", { class: "print-only" }, forPaper));
    this.#lookForOtherWays(plan);
  }

  #lookForOtherWays(shown) {
    clearTimeout(this.#timer);
    this.#calls.others.cancel();
    this.#otherWays.hidden = isUrgent(shown) || !this.#namesIn(shown).length;
    if (this.#otherWays.hidden) return;
    fill(this.#alternatives, h("p", { class: "quiet" }, "Looking…"));
    const onReply = (best) => {
      const plans = distinct([shown, best, ...best.alternatives]);
      const choose = (plan) => {
        const chosen = this.#namesIn(plan);
        const better = plans.filter((each) => each === shown || each.risk_after < plan.risk_after || (!plan.applies && each.hazard_ratio < plan.hazard_ratio));
        if (this.#plans) this.#choose(chosen, better.map((each) => this.#namesIn(each).find((name) => !chosen.includes(name))).filter(Boolean));
      };
      fill(this.#alternatives, alternatives(plans.slice(1), shown, this.#shownFeatures, choose));
    };
    const onProblem = (problem) => fill(this.#alternatives, failure(problem, () => this.#lookForOtherWays(shown), this.#reopen));
    const request = { ...this.#request, budget: shown.budget, max_alternatives: ALTERNATIVES };
    this.#timer = setTimeout(() => this.#calls.others.ask("recommend", request, onReply, onProblem), PAUSE_MS);
  }

  #namesIn(plan) {
    return stepsOf(plan, this.#features).map(({ name }) => name);
  }

  /** Another way is the best plan without its rivals. Locking those makes the chart and the marks follow it. */
  #choose(chosen, rivals) {
    this.#desk.change({ without: [...new Set([...(this.#desk.patient.without ?? []), ...rivals])] }, { focus: true, chosen });
  }
}
