// A worklist on the page. Each list shows its first lines, so that a thousand people stay quick.

import { button, fill, h, labelled } from "../dom.js";
import { riskWith } from "../plan/figures.js";
import * as words from "../words.js";

const AT_FIRST = 25;
const AT_A_TIME = 200;
const LISTS = {
  urgent: ["Urgent", "They need care now, whatever their gain."],
  chosen: ["Chosen, by gain", ""],
  error: ["Rows that could not be used", "Mend them in the table, and choose it again."],
  unranked: ["To review: a step to take, but no risk to rank by", "They are outside the capacity and the limits, and may need care as much as anyone."],
  "no plan": ["No step, and no risk or too few values", "Some may have a warning, or a value to obtain."],
  "not chosen": ["Not chosen", "They have less to gain, or the limits have no room for them."],
};

export function summary(found, lines) {
  const count = (status) => lines.filter((line) => line.status === status).length;
  const [total, byRisk] = [found.total, found.total_by_risk].map((events) => (events < 0.05 ? "under 0.1" : words.rounded(events, 1)));
  const others = [count("error") > 0 && `${words.count(count("error"), "row")} could not be used.`, count("unranked") > 0 && `${words.people(count("unranked"))} to review.`];
  return h(
    "div",
    { class: "statement headline" },
    h("p", { class: "value" }, h("strong", {}, words.people(found.chosen.length)), ` of ${words.rounded(found.people, 0)} to see, with ${count("urgent") || "none"} urgent.`),
    h("p", {}, `If all follow their plans, that should prevent ${total} events.`, total !== byRisk && ` Calling the highest risks first would prevent ${byRisk}.`),
    found.warnings.map(({ message }) => h("p", { class: "notice" }, message)),
    h("p", { class: "small" }, others.filter(Boolean).join(" ")),
  );
}

export class People {
  #search = h("input", { type: "search", autocomplete: "off", oninput: () => this.show(this.#lines) });
  #lists = h("div", { class: "stack", tabindex: -1 });
  #lines = [];
  #sizes = new Map();
  #open;
  element = h("div", { class: "stack" }, labelled("Find a person", this.#search, "find"), this.#lists);

  /** `open(line)` shows that person's plan. */
  constructor(open) {
    this.#open = open;
  }

  reset() {
    [this.#search.value, this.#sizes] = ["", new Map()];
  }

  show(lines) {
    const wanted = this.#search.value.trim().toLowerCase();
    const found = (this.#lines = lines).filter(({ name, identifiers }) => `${name} ${Object.values(identifiers).join(" ")}`.toLowerCase().includes(wanted));
    const lists = Object.keys(LISTS).map((status) => this.#list(status, found.filter((line) => line.status === status), Boolean(wanted)));
    fill(this.#lists, found.length ? lists : h("p", { class: "quiet" }, "Nobody matches."));
  }

  /** None of the urgent is ever behind a button. */
  #list(status, lines, isSearch) {
    const [title, note] = LISTS[status];
    const isFolded = status === "not chosen" && !isSearch;
    const size = status === "urgent" ? Infinity : (this.#sizes.get(status) ?? (isFolded ? 0 : AT_FIRST));
    const more = () => {
      this.#sizes.set(status, size + AT_A_TIME);
      this.show(this.#lines);
      this.#lists.querySelector(`[data-status="${status}"] li:nth-child(${size + 1}) button`)?.focus();
    };
    return (
      lines.length > 0 &&
      h(
        "section",
        { class: "listed", "data-status": status },
        h("h3", {}, `${title} (${words.rounded(lines.length, 0)})`),
        note && h("p", { class: "quiet small" }, note),
        h("ol", {}, lines.slice(0, size).map((line) => this.#line(line))),
        lines.length > size && [button(`Show ${Math.min(lines.length - size, AT_A_TIME)} more`, more), h("p", { class: "print-only" }, `And ${lines.length - size} more, who are in the download.`)],
      )
    );
  }

  #line(line) {
    const { status, position, name, plan, steps, reason, cautions, limits, isAssumed } = line;
    const small = (text) => text && h("p", { class: "quiet small" }, text);
    const risks = status === "chosen" && `Risk ${isAssumed ? "about " : ""}${words.percent(plan.risk_before)}, and ${words.percent(riskWith(plan))} with the plan`;
    return h(
      "li",
      {},
      h("div", {}, h("p", { class: "what" }, position && `${position}. `, name), risks && h("p", { class: "small" }, risks), small(isAssumed && "Some values are assumed.")),
      h(
        "div",
        {},
        reason && h("p", { class: "reason" }, reason),
        steps.length > 0 && h("p", {}, status === "urgent" && "To agree at that visit: ", `${steps.join("; ")}.`),
        small(limits.length > 0 && `A lesser plan, because of the limit on: ${limits.join("; ")}.`),
        status === "chosen" && cautions.map((text) => h("p", { class: "small caution" }, text)),
      ),
      line.instance && button("Open plan", () => this.#open(line), { "aria-label": `Open plan: ${name}`, "data-key": `open ${line.row}` }),
    );
  }
}
