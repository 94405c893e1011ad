// A plan's steps, those that it leaves out and why, and the person's marks on either.

import { bar, button, fill, h, paragraph } from "../dom.js";
import { withKey } from "../patient.js";
import * as words from "../words.js";
import { rangeWith, riskWith } from "./figures.js";

const REASONS = {
  refused: "Refused.",
  rule: "Not advised for this person.",
  unknown_value: "It cannot be judged until more is known.",
  no_overlap: "The model's data cannot show what it does for someone like this.",
  budget: "It would help, but takes more effort or more changes than are allowed.",
  not_best: "Beside this plan, it would not lower the risk any further. It may still matter for health.",
};

/** By name, all that can be marked: direct features, actions, and the tags that name a kind of action. */
export function leversOf({ features, actions }) {
  const own = Object.entries(actions).map(([name, action]) => ({ ...action, name, label: action.label ?? name, role: "action" }));
  const kinds = [...new Set(own.flatMap(({ tags }) => tags))].map((name) => ({ name, label: `Any ${name.replaceAll("_", " ")}`, role: "kind", tags: [] }));
  const direct = features.filter(({ role }) => role === "direct").map((feature) => ({ ...feature, label: `Any change to ${words.lowered(feature.label)}`, tags: [] }));
  return new Map([...direct, ...own, ...kinds].map((each) => [each.name, each]));
}

/** A plan's changes and actions in one form, the largest first. */
export const stepsOf = (plan, features) =>
  [
    ...plan.changes.map((change) => ({ ...change, name: change.feature, text: words.advice(features.get(change.feature), change) })),
    ...plan.actions.map((action) => ({ ...action, name: action.action, text: action.label })),
  ].sort((a, b) => b.contribution - a.contribution);

const aside = (text) => text && h("p", { class: "quiet small" }, text);

export class Steps {
  element = h("div", { class: "plan-changes", tabindex: -1 });
  #marked = h("div");
  #rest = h("div");
  #folded = h("details", { class: "left-out" }, h("summary", {}, "Other steps, and why they are not in the plan"), this.#rest);
  others = h("div", { class: "other-steps", tabindex: -1 }, this.#marked, this.#folded);
  #rules;
  #features;
  #levers;
  #desk;

  constructor({ rules, features }, levers, desk) {
    [this.#rules, this.#features, this.#levers, this.#desk] = [rules, features, levers, desk];
  }

  show(plan, features, hasFigures) {
    const { marks = new Map(), without = [], withoutWhy = "You chose a way that leaves out" } = this.#desk.patient;
    const steps = stepsOf(plan, features);
    const isOut = (name) => this.#levers.has(name) && !steps.some((step) => step.name === name);
    const marked = [...marks.keys()].filter(isOut);
    const reasons = new Map(plan.not_taken.map(({ action, reason }) => [action, reason]));
    const rest = [...this.#levers].filter(([name, { role }]) => isOut(name) && role !== "kind" && !marks.has(name)).map(([name]) => name);
    const [closed, open] = [true, false].map((wanted) => rest.filter((name) => (reasons.get(name) === "not_eligible") === wanted));
    const labels = (names) => names.filter((name) => this.#levers.has(name)).map((name) => this.#levers.get(name).label);
    const line = (name) => h("li", {}, h("p", {}, this.#levers.get(name).label), aside(this.#why(name, reasons.get(name), plan)), this.#marks(name, reasons.get(name)));
    const notFor = (name) => {
      const { label, when } = this.#levers.get(name);
      return h("details", {}, h("summary", {}, label), aside(when ? `It is offered only when: ${words.condition(when, this.#features)}.` : "It cannot be weighed without a risk."));
    };
    const takeBack = () => this.#desk.change({ without: [], withoutWhy: undefined }, { focus: true });

    // A step that is marked moves between these lists, and the keyboard must go with it.
    const focused = document.activeElement.dataset.key;
    fill(this.element, steps.length > 0 && [h("h3", {}, words.count(steps.length, "step")), h("ol", { class: "changes" }, this.#lines(steps, hasFigures))]);
    fill(
      this.#marked,
      without.length > 0 && h("div", { class: "aside" }, paragraph(withoutWhy, labels(without)), button("Back to the first plan", takeBack)),
      marked.length > 0 && h("div", { class: "aside" }, h("h3", {}, "Marked, and not in this plan"), h("ul", { class: "changes" }, marked.map(line))),
      h("div", { class: "print-only" }, paragraph("Refused, or not possible", labels(marked.filter((name) => marks.get(name) === "impossible"))), paragraph(withoutWhy, labels(without))),
    );
    fill(this.#rest, h("ul", { class: "changes" }, open.map(line)), closed.length > 0 && [h("h3", {}, "Not indicated for this person"), closed.map(notFor)]);
    this.#folded.hidden = !rest.length;
    const successor = [this.element, this.others].flatMap((part) => [...part.querySelectorAll("[data-key]")]).find(({ dataset }) => dataset.key === focused);
    if (successor) (successor.checkVisibility() ? successor : this.#folded.firstChild).focus();
  }

  #lines(steps, hasFigures) {
    const shares = words.shares(steps.map(({ contribution }) => Math.max(contribution, 0)));
    const share = (at) => (steps[at].contribution <= 0 ? "Advised for its own sake" : `${shares[at] === 100 ? "All" : shares[at] ? `${shares[at]}%` : "Under 1%"} of the benefit`);
    return steps.map(({ name, text, source, contribution }, at) =>
      h(
        "li",
        {},
        h("div", {}, h("p", { class: "what" }, text), aside(this.#levers.get(name).note), source && h("p", { class: "quiet small source" }, `Source: ${source}`)),
        hasFigures && h("p", { class: "share" }, contribution > 0 && bar(shares[at] / 100), share(at)),
        this.#marks(name),
      ),
    );
  }

  #why(name, reason, { warnings, actions, not_taken: notTaken }) {
    const { marks = new Map(), without = [] } = this.#desk.patient;
    const names = [name, ...this.#levers.get(name).tags];
    if (marks.get(name) === "impossible") return null;
    if (names.some((each) => marks.get(each) === "impossible")) return "Its whole kind is refused.";
    if (names.some((each) => without.includes(each))) return "It is left out, as is said above.";
    const { rule } = notTaken.find(({ action }) => action === name) ?? {};
    const locks = warnings.filter((each) => each.rule && this.#rules[each.rule].lock.some((locked) => names.includes(locked)));
    if (locks.length) return `${REASONS.rule} ${locks.map(({ message }) => message).join(" ")}`;
    if (rule) return `${REASONS.rule} A rule bars it when: ${words.condition(this.#rules[rule].when ?? "always", this.#features)}.`;
    const own = warnings.find(({ code, action, feature }) => code === "imputed_not_advised" && (action ?? feature) === name);
    if (own) return words.sentence(own.message.slice(own.message.lastIndexOf(": ") + 2));
    if (warnings.some(({ code, features }) => code === "not_supported" && features.includes(name))) return "The model's data do not show that it would lower the risk.";
    const { group } = this.#levers.get(name);
    const rival = reason === "not_best" && group && actions.find(({ action }) => this.#levers.get(action).group === group);
    if (rival) return `The plan has this in its place: “${rival.label}”.`;
    return REASONS[reason] ?? "Within this effort, other steps gain more, or it is as good as it can be.";
  }

  /** Whoever refuses one action may mean all of its kind, so that is offered next. */
  #marks(name, reason) {
    const { marks = new Map(), without = [] } = this.#desk.patient;
    const { label, role, tags } = this.#levers.get(name);
    const toggle = (lever, kind, text) => {
      const isSet = marks.get(lever) === kind;
      const mark = () => {
        const { marks: now = new Map() } = this.#desk.patient;
        this.#desk.change({ marks: withKey(now, lever, now.get(lever) === kind ? undefined : kind), without: without.filter((each) => each !== lever) });
      };
      return button(text, mark, { "aria-pressed": String(isSet), "data-key": `${kind} ${lever}` });
    };
    const kinds = marks.get(name) === "impossible" ? tags.filter((tag) => !marks.has(tag)) : [];
    if (reason === "rule" && !marks.has(name)) return null;
    return h(
      "div",
      { class: "marks", role: "group", "aria-label": `How hard: ${label}` },
      role !== "kind" && [toggle(name, "easier", "Easier"), toggle(name, "harder", "Harder")],
      toggle(name, "impossible", role === "direct" ? "Not possible" : "Refuse"),
      kinds.map((tag) => toggle(tag, "impossible", `Refuse ${this.#levers.get(tag).label.toLowerCase()}`)),
    );
  }
}

/** The first plan for each set of steps. */
export function distinct(plans) {
  const keys = plans.map((plan) => JSON.stringify([...plan.changes, ...plan.actions].map((each) => each.feature ?? each.action).sort()));
  return plans.filter((plan, at) => keys[at] !== "[]" && keys.indexOf(keys[at]) === at);
}

/** `shown` is the plan that these are other ways to. */
export function alternatives(plans, shown, features, choose) {
  const line = (plan) => {
    const [own, risk] = [stepsOf(plan, features), words.percent(riskWith(plan))];
    const lacking = stepsOf(shown, features).filter((step) => !own.some(({ name }) => name === step.name));
    const leftOut = ({ feature, text }) => (feature ? `“${features.get(feature).label}” stays as it is.` : `It leaves out the step “${text}”.`);
    return h(
      "li",
      {},
      aside(lacking.map(leftOut).join(" ")),
      h("ul", {}, own.map((step) => h("li", {}, step.text))),
      plan.applies && h("p", { class: "outcome" }, plan.benefit ? `The risk would be ${[risk, rangeWith(plan)].filter(Boolean).join(", ")}.` : `The model's own figure is ${risk}.`),
      button("Use this plan", () => choose(plan)),
    );
  };
  return plans.length ? h("ul", { class: "alternatives" }, plans.map(line)) : h("p", { class: "quiet" }, "None was found at this effort.");
}
