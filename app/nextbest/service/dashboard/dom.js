// Building the page. Strings only ever become text nodes, so no label or value can be markup.

let lastId = 0;

export const newId = () => `id-${++lastId}`;

/** An element. `on*` attributes are listeners, and `vars` sets CSS variables. */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces the children. Keyboard focus moves on to the new element with the same `data-key`. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...present(children));
  if (!focused) return;
  const successor = [...parent.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused);
  (successor ?? parent).focus({ preventScroll: true });
  // The rest of the page may still move, so this waits until it has been laid out.
  requestAnimationFrame(() => successor === document.activeElement && successor.scrollIntoView({ block: "nearest" }));
}

/** A double click counts once: its second half would undo a mark, or answer the next question. */
export const button = (label, act, attributes = {}) =>
  h("button", { type: "button", onclick: (click) => click.detail < 2 && act(), ...attributes }, label);

export function labelled(text, control, kind = "") {
  control.id ||= newId();
  return h("div", { class: `field ${kind}` }, h("label", { for: control.id }, text), control);
}

export const paragraph = (title, items) => items.length > 0 && h("p", { class: "small" }, h("strong", {}, `${title}: `), `${items.join("; ")}.`);

/** A form around some fields. */
export function formOf(attributes, submit, ...children) {
  const isSubmit = ({ target }) => target.type === "submit";
  // Leaving a field can add a remark, which would move the button from under the pointer.
  const onmousedown = (press) => press.target.matches("button") && press.preventDefault();
  // The second half of a double click would find the fields empty again.
  const onclick = (click) => isSubmit(click) && click.detail > 1 && click.preventDefault();
  const onsubmit = (event) => (event.preventDefault(), submit());
  return h("form", { autocomplete: "off", novalidate: true, ...attributes, onmousedown, onclick, onsubmit }, children);
}

/** If the focused element has just been removed or hidden, the keyboard goes on from `element`. */
export function rescueFocus(element) {
  const focused = document.activeElement;
  if (focused === document.body || !focused.getClientRects().length) element?.focus();
}

/** A picture of a share that the text beside it also gives. */
export const bar = (share, kind = "") =>
  h("span", { class: `bar ${kind}`, "aria-hidden": "true" }, h("span", { vars: { share } }));

function build(element, { vars = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null && child !== "");
