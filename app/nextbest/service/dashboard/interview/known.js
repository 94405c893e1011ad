// Entering a finding that is already known, whatever is being asked.

import { fill, h, newId } from "../dom.js";
import { Field } from "../field.js";

/** `add(name, value, field)` gets the field, to put an error beside it or to empty it. */
export function knownFindingForm(features, add) {
  const all = [...features.values()];
  const slot = h("div");
  let field;
  const choose = () => fill(slot, (field = new Field(all[picker.selectedIndex])).element);
  const picker = h("select", { id: newId(), onchange: choose }, all.map(({ label }) => h("option", {}, label)));
  const onsubmit = (event) => {
    event.preventDefault();
    if (field.value === null) field.error = "is missing";
    else add(field.feature.name, field.value, field);
  };
  const onreset = () => ((picker.selectedIndex = 0), choose());
  choose();
  return h(
    "form",
    { class: "card known", autocomplete: "off", "aria-label": "Already known", onsubmit, onreset },
    h("h2", {}, "Already known"),
    h("div", { class: "field" }, h("label", { for: picker.id }, "Finding"), picker),
    slot,
    h("button", {}, "Add at no cost"),
  );
}
