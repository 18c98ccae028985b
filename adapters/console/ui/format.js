// Names, numbers and times, as people read them.

/** Control characters, and those that reorder or hide the text around them. */
const INVISIBLE = /[^\P{Cc}\n\t]|[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/gu;
const CONTROL_PICTURES = 0x2400;
const COMPACT = Intl.NumberFormat([], { notation: 'compact' });
const TIME = Intl.DateTimeFormat([], { hour: 'numeric', minute: '2-digit' });
const DAY_AND_TIME = Intl.DateTimeFormat([], { month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit' });

/**
 * For text that a person judges, in which nothing may hide.
 * @param {unknown} text
 * @returns {string}
 */
export function visible(text) {
  return String(text).replace(INVISIBLE, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(CONTROL_PICTURES + code) : `‹U+${code.toString(16).toUpperCase()}›`;
  });
}

/**
 * The time of day, with the date unless that is today.
 * @param {string} time
 * @returns {string}
 */
export function when(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TIME : DAY_AND_TIME).format(date);
}

/**
 * @param {number} count
 * @returns {string}
 */
export function compact(count) {
  return COMPACT.format(count);
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * @param {number} amount
 * @param {string} currency
 * @returns {string}
 */
export function money(amount, currency) {
  return `${amount.toFixed(amount < 1 ? 4 : 2)} ${currency}`;
}

/**
 * @param {...unknown} parts those that are empty are left out
 * @returns {string}
 */
export function dotted(...parts) {
  return parts.filter(Boolean).join(' · ');
}

/**
 * An agent may send anything where a list belongs.
 * @template T
 * @param {T[] | undefined} list
 * @returns {T[]}
 */
export function listOf(list) {
  return Array.isArray(list) ? list.filter(Boolean) : [];
}
