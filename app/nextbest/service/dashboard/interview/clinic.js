// What differs from one clinic to the next. It is not the patient's, so it stays for the next one.

import { h, newId } from "../dom.js";
import { Field } from "../field.js";

export class ClinicSettings {
  #prevalence = new Field({ type: "number", label: "How common it is here", unit: "%", min: 0 });
  #referral;
  #watched;

  constructor({ classes, diagnose, recommend, training }, changed) {
    const rarest = classes.toSorted((a, b) => (training.class_counts[a] ?? 0) - (training.class_counts[b] ?? 0))[0];
    const first = [recommend?.avoid, ...Object.keys(diagnose.min_recall), rarest].find((name) => classes.includes(name));
    const onchange = () => ((this.#prevalence.value = null), changed());
    this.#watched = h("select", { id: newId(), onchange }, classes.map((name) => h("option", { value: name, selected: name === first }, name)));
    this.#referral = new Field({ type: "number", label: "Cost of referring a case", unit: diagnose.currency, min: 0 });
    this.#referral.input.placeholder = diagnose.refer_cost ?? "never refer";
    this.#prevalence.input.placeholder = "as in the model's data";
    this.element = h(
      "details",
      { class: "clinic" },
      h("summary", {}, "Your clinic: prevalence and referral"),
      h("div", { class: "field" }, h("label", { for: this.#watched.id }, "The class to follow"), this.#watched),
      h("div", { onchange: changed }, (!diagnose.pretest || diagnose.prevalence !== null) && this.#prevalence.element, this.#referral.element),
    );
  }

  /** The class whose chance every table shows. */
  get watched() {
    return this.#watched.value;
  }

  /** In percent, or null for the model's own. */
  get prevalence() {
    return this.#prevalence.value;
  }

  /** The fields for /diagnose, or null if one of them is wrong. */
  get request() {
    const [share, cost] = [this.#prevalence.value, this.#referral.value];
    const isWrong = (value, isFit) => value !== null && !(typeof value === "number" && isFit);
    const faults = [
      [this.#prevalence, isWrong(share, share > 0 && share < 100) && "must be a number above 0 and below 100"],
      [this.#referral, isWrong(cost, cost >= 0 && cost <= 1e12) && "must be a number, and not below 0"],
    ];
    for (const [field, fault] of faults) field.error = fault || "";
    if (faults.some(([, fault]) => fault)) return null;
    return { prior: share === null ? null : { [this.watched]: share / 100 }, refer_cost: cost };
  }

  get entered() {
    return [this.watched, this.#prevalence.value, this.#referral.value];
  }

  set entered([watched, share, cost]) {
    if (![...this.#watched.options].some(({ value }) => value === watched)) return;
    [this.#watched.value, this.#prevalence.value, this.#referral.value] = [watched, share, cost];
    this.element.open = share !== null || cost !== null;
  }
}
