// Risk against effort.

import { fill, h, svg } from "../dom.js";
import * as words from "../words.js";
import { riskWith } from "./figures.js";

const HEIGHT = 210;
const MARGIN = { top: 12, right: 14, bottom: 28, left: 46 };

export class Chart {
  #plot = h("div");
  #legend = h("figcaption");
  #shown = null;
  element = h("figure", { class: "chart" }, this.#plot, this.#legend);

  constructor() {
    // Drawn to size, so that its text is as large on a phone as anywhere.
    new ResizeObserver(() => this.#shown && this.#plot.clientWidth && this.#draw(...this.#shown)).observe(this.#legend);
  }

  /** `plans` are evenly spaced in effort, and `plan` is the one on show, at `stop`, or false. */
  show(plans, stop, plan) {
    this.element.hidden = !plan;
    this.#shown = plan && [plans, stop, plan];
    if (!plan) return [this.#legend, this.#plot].forEach((each) => fill(each));
    const key = (kind, text) => h("span", { class: `key ${kind}` }, text);
    fill(this.#legend, plans.some((each) => each.benefit) ? [key("checked", "Risk with the plan"), key("band", "80% range")] : key("own", "The model's own figure"));
    this.#draw(plans, stop, plan);
  }

  #draw(plans, stop, plan) {
    const width = this.#plot.clientWidth || 600;
    const [last, isChecked] = [plans.length - 1, plans.some((each) => each.benefit)];
    const [leading, worst, best] = ["estimate", "low", "high"].map((bound) => (each) => riskWith(each, bound));
    const ticks = ticksUpTo(Math.max(...plans.map(worst), plan.risk_before));
    const x = (at) => MARGIN.left + (at / last) * (width - MARGIN.left - MARGIN.right);
    const y = (risk) => HEIGHT - MARGIN.bottom - (risk / ticks.at(-1)) * (HEIGHT - MARGIN.bottom - MARGIN.top);
    const along = (risk) => plans.map((each, at) => `${x(at)},${y(risk(each))}`);
    const below = (at, anchor, text) => svg("text", { x: x(at), y: HEIGHT - 6, "text-anchor": anchor }, text);
    const label =
      `Risk against effort: ${words.percent(plan.risk_before)} with no effort, ` +
      `${words.percent(leading(plan))} with this plan, ${words.percent(leading(plans[last]))} with the most.`;
    const picture = svg(
      "svg",
      { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label },
      ticks.map((tick) => [
        svg("line", { class: "rule", x1: x(0), x2: x(last), y1: y(tick), y2: y(tick) }),
        svg("text", { x: x(0) - 8, y: y(tick) + 4, "text-anchor": "end" }, `${words.value(+(tick * 100).toPrecision(3))}%`),
      ]),
      below(0, "start", "No effort"),
      below(last, "end", "All-out effort"),
      isChecked && svg("polygon", { class: "band", points: [...along(worst), ...along(best).reverse()] }),
      svg("polyline", { class: isChecked ? "checked" : "own", points: along(leading) }),
      svg("line", { class: "here", x1: x(stop), x2: x(stop), y1: y(0), y2: MARGIN.top }),
      svg("circle", { cx: x(stop), cy: y(leading(plan)), r: 6 }),
    );
    fill(this.#plot, picture);
  }
}

/** From zero, so that a small drop looks small. */
function ticksUpTo(highest) {
  const rough = Math.max(highest, 0.01) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((size) => size >= rough);
  return Array.from({ length: Math.max(2, Math.ceil(highest / step)) + 1 }, (_, i) => i * step);
}
