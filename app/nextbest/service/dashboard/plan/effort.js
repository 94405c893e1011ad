// How hard the person is willing to try: overall, and for each change.

import { fill, h, labelled, newId } from "../dom.js";

const STOPS = 12;
const USUAL = 4; // The stop that is the model's own budget.
const LEVELS = [
  [0, "No effort"],
  [2, "A small effort"],
  [5, "A moderate effort"],
  [8, "A big effort"],
  [STOPS, "An all-out effort"],
];
const COST_FACTORS = { easier: 0.5, harder: 2 };

export const effortInWords = (stop) => LEVELS.find(([last]) => stop <= last)[1];

/** What a patient has not set is the model's own. A worklist may have given them a `budget` between two stops. */
export function effortOf({ recommend }, { stop, budget, maxChanges = recommend.max_changes }) {
  const step = (recommend.budget || 1) / USUAL;
  const nearest = budget === undefined ? USUAL : Math.min(Math.round(budget / step), STOPS);
  const budgets = Array.from({ length: STOPS + 1 }, (_, at) => (at === nearest ? (budget ?? step * at) : step * at));
  return { stop: stop ?? nearest, budgets, maxChanges };
}

/** The `features` and `actions` of a request, for a patient's `marks` and the steps that they go `without`. */
export function overrides({ recommend }, levers, { marks = new Map(), without = [] }) {
  const found = { features: [], actions: [] };
  for (const [name, lever] of levers) {
    const [factor, isLocked] = [COST_FACTORS[marks.get(name)], marks.get(name) === "impossible" || without.includes(name)];
    if (!factor && !isLocked) continue;
    const keys = ["cost", "cost_up", "cost_down", "cost_switch"].filter((key) => typeof lever[key] === "number");
    // Doubling a zero cost changes nothing, so use half the budget.
    const costs = keys.map((key) => [key, lever[key] * factor || (factor > 1 ? (recommend.budget || 1) / 2 : 0)]);
    const own = isLocked ? { locked: true } : keys.length ? Object.fromEntries(costs) : { cost_factor: factor };
    found[lever.role === "direct" ? "features" : "actions"].push([name, own]);
  }
  return { features: Object.fromEntries(found.features), actions: Object.fromEntries(found.actions) };
}

export class EffortControls {
  #slider = h("input", { type: "range", id: newId(), min: 0, max: STOPS });
  #level = h("strong", { "aria-hidden": "true" });
  #most = h("select");

  constructor(info, desk) {
    const levers = info.features.filter((feature) => feature.role === "direct").length + Object.keys(info.actions).length;
    const counts = new Set([...[1, 2, 3, 4, 5, 6, 8, 10].filter((count) => count < levers), info.recommend.max_changes ?? 1]);
    fill(this.#most, [...counts].sort((a, b) => a - b).map((count) => h("option", { value: count }, `Up to ${count}`)), h("option", { value: "" }, "Any number"));
    this.#most.addEventListener("change", () => desk.change({ maxChanges: this.#most.value === "" ? null : Number(this.#most.value) }));
    this.#slider.addEventListener("input", () => desk.change({ stop: this.#slider.valueAsNumber }));
    const slider = h("div", { class: "field" }, h("span", {}, h("label", { for: this.#slider.id }, "Willing to make"), " ", this.#level), this.#slider);
    this.element = h("div", { class: "effort" }, slider, labelled("Changes allowed", this.#most));
  }

  show({ stop, maxChanges }) {
    [this.#slider.value, this.#most.value] = [stop, maxChanges ?? ""];
    this.#level.textContent = effortInWords(stop).toLowerCase();
    this.#slider.setAttribute("aria-valuetext", `${effortInWords(stop)}, ${stop} of ${STOPS}`);
  }
}
