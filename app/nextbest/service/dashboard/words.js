// Numbers and values as a patient should read them. Rounding never makes a thing look certain.

const upTo = (digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits });
const exactly = (digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const inFull = new Intl.NumberFormat("en", { maximumSignificantDigits: 15, useGrouping: false });

export function percent(share, digits = 1) {
  const least = 10 ** -digits;
  if (share * 100 < least / 2) return `under ${least}%`;
  if (share * 100 >= 100 - least / 2) return `over ${100 - least}%`;
  return `${exactly(digits).format(share * 100)}%`;
}

/** The size of a difference between two risks, in percentage points. */
export function points(difference) {
  const size = Math.abs(difference) * 100;
  return size > 0 && size < 0.05 ? "under 0.1" : exactly(1).format(size);
}

/** The difference of two risks as they are shown, so that a reader's own subtraction agrees. */
export const shownDifference = (before, after) =>
  (rounded(before * 100, 1) - rounded(after * 100, 1)) / 100 || Math.min(before - after, 0.0004);

export function money(amount, currency) {
  const figure = amount % 1 === 0 ? upTo(0) : amount < 0.1 ? inFull : exactly(2);
  return [figure.format(amount), currency].filter(Boolean).join(" ");
}

export const rounded = (number, digits) => exactly(digits).format(number);

export function value(given) {
  if (typeof given === "boolean") return given ? "yes" : "no";
  return typeof given === "number" ? inFull.format(given) : String(given);
}

export const withUnit = (text, unit) => (!unit ? text : unit === "%" ? `${text}%` : `${text} ${unit}`);

export const change = (feature, { before, after }) =>
  `${feature.label}: ${withUnit(`${value(before)} to ${value(after)}`, feature.unit)}`;

export const sentence = (text) => text && text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");

export const list = (items, type) => new Intl.ListFormat("en", { type }).format(items);

export const count = (number, noun) => `${upTo(0).format(number)} ${noun}${number === 1 ? "" : "s"}`;
