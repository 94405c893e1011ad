// What stays in sight however far the page is scrolled: critical rules at the top, and the status at the foot.

import { fill, h } from "./dom.js";
import { failure } from "./notices.js";

const PATIENCE_MS = 1500; // Most answers come sooner, and a message would only flicker.

/** Keeps the element from covering the focus. Its height goes into a CSS variable, for the page's scroll padding. */
function keepClear(element, variable) {
  new ResizeObserver(() => {
    if (!element.checkVisibility()) return;
    document.documentElement.style.setProperty(variable, `${element.offsetHeight}px`);
    const focused = document.activeElement;
    if (focused === document.body || element.contains(focused)) return;
    const [own, other] = [element, focused].map((each) => each.getBoundingClientRect());
    if (other.top < own.bottom && other.bottom > own.top) focused.scrollIntoView({ block: "nearest" });
  }).observe(element);
  return element;
}

export class CriticalRules {
  element = keepClear(h("div", { class: "above", role: "alert" }), "--above-height");
  shown = [];

  show(notices) {
    const critical = notices.filter(({ severity }) => severity === "critical");
    // A screen reader would repeat an alert that is set again.
    if (JSON.stringify(critical) === JSON.stringify(this.shown)) return;
    this.shown = critical;
    const lines = critical.map(({ message }) => h("p", {}, `Urgent: ${message}`));
    fill(this.element, lines.length > 0 && h("div", { class: "notice urgent", tabindex: 0 }, lines));
  }
}

/** What a view is waiting for, or what failed. */
export class Status {
  #call = h("div");
  #timer;
  element = keepClear(h("div", { class: "status", "aria-live": "polite" }, this.#call), "--status-height");

  waiting() {
    this.done();
    this.#timer = setTimeout(() => fill(this.#call, h("p", { class: "notice" }, "Waiting for the service…")), PATIENCE_MS);
  }

  done() {
    clearTimeout(this.#timer);
    fill(this.#call);
  }

  /** Returns the button that leads on. */
  failed(problem, retry, reopen) {
    this.done();
    fill(this.#call, failure(problem, retry, reopen));
    return this.#call.querySelector("button");
  }
}
