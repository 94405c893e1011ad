// What differs from one clinic to the next. It is not the patient's, so it stays for the next one.

import { h, labelled } from "../dom.js";
import { amountField } from "../field.js";
import * as words from "../words.js";

const remembered = new Map(); // By model, what was typed, so that it outlasts a change of model too.

export class ClinicSettings {
  #name;
  #labels;
  #watched;
  #counted;
  #prevalence;
  #referral;

  constructor({ name, classes, labels, diagnose, recommend, training }, changed) {
    const rarest = classes.toSorted((a, b) => (training.class_counts[a] ?? 0) - (training.class_counts[b] ?? 0))[0];
    const first = [recommend?.avoid, ...Object.keys(diagnose.min_recall), rarest].find((each) => classes.includes(each));
    const [watched = first, counted = first, ...entries] = remembered.get(name) ?? [];
    const picker = (chosen) => h("select", {}, classes.map((each) => h("option", { value: each, selected: each === chosen }, labels[each])));
    [this.#name, this.#labels, this.#watched, this.#counted] = [name, labels, picker(watched), picker(counted)];
    this.#prevalence = amountField(classes.length > 2 ? "How common it is here" : `How common “${labels[counted]}” is here`, "%", undefined, { max: 100 });
    this.#referral = amountField("Cost of referring a case", diagnose.currency, undefined, { type: "integer" });
    [this.#prevalence.entry, this.#referral.entry] = entries;
    this.#referral.input.placeholder = diagnose.refer_cost ?? "never refer";
    this.#prevalence.input.placeholder = "as in the model";
    const prevalence = [classes.length > 2 && labelled("The class whose prevalence is known", this.#counted), this.#prevalence.element];
    // On `change`, the answer would be redrawn under the very press that leaves the field.
    const oninput = () => {
      remembered.set(this.#name, [this.watched, this.#counted.value, this.#prevalence.entry, this.#referral.entry]);
      changed();
    };
    this.element = h(
      "details",
      { class: "clinic", oninput },
      h("summary", {}, "Your clinic: prevalence and referral"),
      labelled("The class to follow", this.#watched),
      (!diagnose.pretest || diagnose.prevalence !== null) && prevalence,
      this.#referral.element,
    );
  }

  /** The class whose chance every table shows. */
  get watched() {
    return this.#watched.value;
  }

  /** The `fields` for /diagnose, and sentences about them. A bad setting is left out, and holds up no answer. */
  read() {
    const faults = [];
    const checked = (field, isFit, rule) => {
      const isWrong = field.value !== null && !(typeof field.value === "number" && isFit(field.value));
      field.error = isWrong ? rule : "";
      if (isWrong) faults.push(`Your clinic's setting “${field.feature.label}” is not used, because it ${rule}.`);
      return isWrong ? null : field.value;
    };
    const share = checked(this.#prevalence, (value) => value > 0 && value < 100, "must be a number above 0 and below 100");
    const cost = checked(this.#referral, (value) => value >= 0 && value <= 1e12, "must be a number, and not below 0");
    this.element.open ||= faults.length > 0;
    const counted = this.#counted.value;
    // The settings outlast the patient, and their box may be folded away.
    const inUse = [
      share !== null && `This takes the prevalence of “${this.#labels[counted]}” to be ${words.value(share)}%.`,
      cost !== null && `It takes a referral to cost ${words.money(cost, this.#referral.feature.unit)}.`,
    ];
    return { fields: { prior: share === null ? null : { [counted]: share / 100 }, refer_cost: cost }, faults, inUse: inUse.filter(Boolean) };
  }
}
