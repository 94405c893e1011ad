// The plan view. One frontier call gives a plan for every stop of the slider, so it never waits.

import { Latest } from "../api.js";
import { button, fill, h, rescueFocus } from "../dom.js";
import { failure, limits, notes, warnings } from "../notices.js";
import { CriticalRules, Status } from "../status.js";
import { Chart } from "./chart.js";
import { EffortControls, effortInWords } from "./effort.js";
import * as parts from "./parts.js";
import { PersonForm } from "./person.js";
import { headline, ownFigure } from "./risk.js";

const PAUSE_MS = 300; // Typing or sliding must rest this long before it is sent.
const ALTERNATIVES = 2;

export class Planner {
  #features;
  #form;
  #effort;
  #reopen;
  #frontier;
  #others;
  #chart = new Chart();
  #marks = new Map();
  #setAside = []; // What is locked because another way was chosen.
  #unavailable = [];
  #isFollowing = false; // Whether edits are sent without being submitted.
  #plans = null; // Null while they do not match the form.
  #judged = {}; // The values that the critical rules on show were set off by.
  #timer;

  status = new Status();
  #critical = new CriticalRules();
  #message = h("div");
  #headline = h("div", { "aria-live": "polite", "aria-atomic": "true" });
  #warnings = h("div");
  #gaps = h("div", { class: "gaps" });
  #changes = h("div", { class: "plan-changes", tabindex: -1 });
  #effects = h("div", { class: "plan-effects" });
  #notes = h("div");
  #assumed = h("div");
  #details = h("div");
  #printed = h("div", { class: "print-only" });
  #alternatives = h("div");
  #title = h("h2", { tabindex: -1 }, "The plan");
  #name = h("p", { class: "print-only name-line" });
  #result;

  constructor(info, reopen, entered) {
    [this.name, this.#reopen] = [info.name, reopen];
    const actions = Object.entries(info.actions).map(([name, action]) => ({ ...action, name, label: action.label ?? name, role: "action" }));
    this.#features = new Map([...info.features, ...actions].map((each) => [each.name, each]));
    [this.#frontier, this.#others] = [new Latest(info), new Latest(info)];
    this.#effort = new EffortControls(info, { slide: () => this.#slide(), limit: () => this.#ask() });
    this.#form = new PersonForm(info, {
      edit: () => this.#isFollowing && this.#askSoon(),
      submit: () => (this.#plans ? this.#goToPlan() : this.#ask({ focus: true })),
      replace: (person) => this.#replace({ person }),
    });
    this.#result = h(
      "div",
      { class: "result" },
      h(
        "section",
        { class: "card" },
        h("div", { class: "card-head" }, this.#title, button("Print", () => print())),
        this.#name,
        this.#headline,
        this.#warnings,
        this.#gaps,
        this.#effort.element,
        h("div", { class: "plan-body" }, this.#changes, this.#chart.element),
        this.#effects,
        this.#notes,
        this.#assumed,
        this.#details,
        this.#printed,
      ),
      h("section", { class: "card other-ways" }, h("h2", {}, "Other ways, for the same effort"), this.#alternatives),
    );
    const right = h("div", { class: "stack" }, this.#message, this.#result, limits(info, "recommend"));
    this.element = h("div", {}, this.#critical.element, h("div", { class: "planner" }, this.#form.element, right), this.status.element);
    this.#enter(entered ?? {}, { focus: false });
  }

  get hasPatient() {
    return this.#form.hasPatient;
  }

  get entered() {
    const { stop, maxChanges } = this.#effort;
    return { person: this.#form.person, stop, maxChanges, marks: [...this.#marks], setAside: this.#setAside, unavailable: this.#unavailable };
  }

  /** Everything that belongs to a patient is set here, so none of it can outlast them. */
  #enter({ person = {}, marks = [], setAside = [], unavailable = [], ...effort }, { focus }) {
    const canMove = (name) => ["direct", "action"].includes(this.#features.get(name)?.role);
    this.#form.person = person;
    this.#name.textContent = `Name: ${this.#form.patient}`.trim();
    this.#critical.show([]);
    this.#effort.set(effort);
    this.#marks = new Map(marks.filter(([name]) => canMove(name)));
    [this.#setAside, this.#unavailable] = [setAside.filter(canMove), unavailable.filter((name) => this.#features.has(name))];
    this.#isFollowing = false;
    this.#outdate();
    this.#instead("No plan yet", "Fill in what you know, or try the example person.");
    if (Object.keys(this.#form.instance).length) this.#ask({ focus });
  }

  #replace(next) {
    const earlier = this.hasPatient && this.entered;
    scrollTo(0, 0);
    this.#enter(next, { focus: true });
    if (earlier) this.status.offerUndo("The earlier person's values were cleared.", () => this.#replace(earlier));
  }

  get #request() {
    const marks = new Map([...this.#setAside.map((name) => [name, "impossible"]), ...this.#marks]);
    const marked = [...marks].map(([name, mark]) => [this.#features.get(name), mark]);
    const overrides = (role) =>
      Object.fromEntries(marked.filter(([each]) => each.role === role).map(([each, mark]) => [each.name, this.#effort.override(each, mark)]));
    const { instance } = this.#form;
    const gaps = { impute: true, unavailable: this.#unavailable.filter((name) => !Object.hasOwn(instance, name)) };
    return { instance, ...gaps, max_changes: this.#effort.maxChanges, features: overrides("direct"), actions: overrides("action") };
  }

  /** From here on, nothing that was asked for the earlier values may be shown as current. */
  #outdate() {
    clearTimeout(this.#timer);
    this.#frontier.cancel();
    this.#others.cancel();
    this.status.done();
    this.#plans = null;
    this.#result.setAttribute("aria-busy", "true");
  }

  #instead(title, text) {
    this.#result.hidden = true;
    this.#form.showRemarks(null);
    // A slip in another field, or an outage, does not make a blood pressure any less urgent.
    const { instance } = this.#form;
    const isUnchanged = (name) => instance[name] === this.#judged[name];
    const stillHolds = ({ features }) => (features.some((name) => this.#features.get(name).role === "derived") ? Object.keys(this.#judged) : features).every(isUnchanged);
    this.#critical.show(this.#critical.shown.filter(stillHolds));
    fill(this.#message, h("div", { class: "card placeholder", role: "status" }, h("h2", {}, title), h("p", {}, text)));
  }

  #askSoon() {
    this.#outdate();
    this.#timer = setTimeout(() => this.#ask(), PAUSE_MS);
  }

  #goToPlan() {
    this.#title.focus({ preventScroll: true });
    for (const element of [this.#headline, this.#title]) element.scrollIntoView({ block: "nearest" });
  }

  /** `chosen` has the names of the steps that the plan must keep to. */
  #ask({ focus = false, chosen } = {}) {
    this.#isFollowing = true;
    this.#outdate();
    if (!Object.keys(this.#form.instance).length) {
      this.#form.showFaults(new Map(), { focus, summary: "Enter at least one value." });
      return this.#instead("No plan yet", "Nothing is known of this person, so there is no risk to show.");
    }
    if (this.#result.hidden) this.#instead("Working…", "Looking for the changes that help most.");
    const { stop } = this.#effort;
    const onReply = ({ plans }) => {
      const rival = chosen && this.#namesIn(plans[stop]).find((name) => !chosen.includes(name));
      if (rival) return this.#choose(chosen, [rival]);
      [this.#plans, this.#judged] = [plans, this.#form.instance];
      this.status.done();
      this.#form.showFaults(new Map());
      this.#result.hidden = false;
      this.#result.setAttribute("aria-busy", "false");
      fill(this.#message);
      this.#slide();
      if (focus) this.#goToPlan();
    };
    const onProblem = (problem) => {
      const faults = problem.faultsIn("instance");
      this.status.done();
      this.#form.showFaults(faults, { focus });
      this.#instead("No plan yet", faults.size ? "Some fields need attention first." : "Your values are kept.");
      if (!faults.size) rescueFocus(this.status.failed(problem, () => this.#ask({ focus: true, chosen }), this.#reopen));
    };
    this.status.waiting();
    this.#frontier.ask("recommend/frontier", { ...this.#request, budgets: this.#effort.budgets }, onReply, onProblem);
  }

  #slide() {
    if (!this.#plans) return;
    const plan = this.#plans[this.#effort.stop];
    this.#show(plan);
    clearTimeout(this.#timer);
    this.#others.cancel();
    fill(this.#alternatives, h("p", { class: "quiet" }, "Looking…"));
    const onReply = (best) => this.#offer(distinct([plan, best, ...best.alternatives]), plan);
    const onProblem = (problem) => fill(this.#alternatives, failure(problem, () => this.#slide(), this.#reopen));
    const request = { ...this.#request, budget: plan.budget, max_alternatives: ALTERNATIVES };
    this.#timer = setTimeout(() => this.#others.ask("recommend", request, onReply, onProblem), PAUSE_MS);
  }

  #namesIn(plan) {
    return parts.steps(plan, this.#features).map(({ name }) => name);
  }

  #offer(plans, shown) {
    const choose = (plan) => {
      const [chosen, better] = [this.#namesIn(plan), plans.filter((each) => each === shown || each.risk_after < plan.risk_after || (!plan.applies && each.hazard_ratio < plan.hazard_ratio))];
      const rivals = better.map((each) => this.#namesIn(each).find((name) => !chosen.includes(name)));
      if (this.#plans) this.#choose(chosen, rivals.filter(Boolean));
    };
    fill(this.#alternatives, parts.alternatives(plans.filter((plan) => plan !== shown), shown, this.#features, choose));
  }

  /** Another way is the best plan without its rivals. Locking those makes the chart and the marks follow it. */
  #choose(chosen, rivals) {
    this.#setAside = [...new Set([...this.#setAside, ...rivals])];
    for (const name of rivals) this.#marks.delete(name);
    this.#ask({ focus: true, chosen });
  }

  #show(plan) {
    const features = this.#features;
    const mark = (name, kind) => {
      if (this.#marks.get(name) === kind) this.#marks.delete(name);
      else this.#marks.set(name, kind);
      this.#ask();
    };
    const takeBack = () => ((this.#setAside = []), this.#ask({ focus: true }));
    const skip = (name) => ((this.#unavailable = [...this.#unavailable, name]), this.#ask({ focus: true }));
    const refused = [...this.#marks].filter(([, kind]) => kind === "impossible").map(([name]) => name);
    const today = new Date().toLocaleDateString("en-GB", { dateStyle: "long" });
    const remark = `${effortInWords(this.#effort.stop)}. Made on ${today}. ${this.#form.origin}`;
    this.#form.showRemarks(plan);
    this.#critical.show(plan.warnings);
    fill(this.#headline, headline(plan));
    fill(this.#warnings, warnings([...this.#form.warnings, ...plan.warnings], features));
    fill(this.#gaps, parts.askNext(plan, (name) => this.#form.focus(name), skip), parts.heldBack(plan, features));
    fill(this.#changes, parts.changes(plan, features, this.#marks, mark), parts.setAside(this.#setAside, features, takeBack));
    fill(this.#effects, parts.effects(plan, features, this.#form.otherUnits));
    fill(this.#notes, notes(plan.warnings));
    fill(this.#assumed, parts.assumed(plan, features));
    fill(this.#details, ownFigure(plan));
    fill(this.#printed, parts.forPaper({ values: this.#form.valuesInWords, refused, setAside: this.#setAside, remark }, features));
    this.#chart.show(this.#plans, this.#effort.stop, plan);
  }
}

/** The first plan for each set of features. */
function distinct(plans) {
  const keys = plans.map((plan) => JSON.stringify([...plan.changes, ...plan.actions].map((each) => each.feature ?? each.action).sort()));
  return plans.filter((plan, at) => keys[at] !== "[]" && keys.indexOf(keys[at]) === at);
}
