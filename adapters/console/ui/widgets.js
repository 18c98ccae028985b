// Small parts that many views have.

import { h } from './dom.js';

const ICONS = {
  inbox: 'M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5',
  plus: 'M12 5v14M5 12h14',
  folder: 'M3 6h6l2 2h10v11H3z',
  chart: 'M5 20v-8M12 20V4M19 20V9',
  person: 'M12 4a4 4 0 100 8 4 4 0 000-8M4 20c1-6 15-6 16 0',
  back: 'M15 5l-7 7 7 7',
  more: 'M5 12h1M11.5 12h1M18 12h1',
  clip: 'M17 8v8a5 5 0 01-10 0V7a3.3 3.3 0 016.6 0v9a1.6 1.6 0 01-3.2 0V8',
  down: 'M12 5v14M6 13l6 6 6-6',
  branch: 'M7 4v16M17 5v3c0 5-10 3-10 8',
};

/**
 * @param {keyof typeof ICONS} name
 * @returns {Child}
 */
export function icon(name) {
  return h('svg.icon', { viewBox: '0 0 24 24', 'aria-hidden': true }, h('path', { d: ICONS[name] }));
}

/**
 * @param {string} text
 * @param {Tone} [tone]
 * @returns {Child}
 */
export function badge(text, tone = 'plain') {
  return h(`span.badge.${tone}`, text);
}

/**
 * @param {Child} label
 * @param {() => unknown} onclick
 * @param {string} [classes] such as `.primary`
 * @returns {Child}
 */
export function button(label, onclick, classes = '') {
  return h(`button${classes}`, { type: 'button', onclick }, label);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {[string, string][]} choices each a value and its name
 * @param {(value: string) => unknown} choose
 * @param {Props} [props]
 * @returns {Child}
 */
export function picker(label, value, choices, choose, props) {
  const options = choices.map(([own, name]) => h('option', { key: own, value: own }, name));
  const onchange = (/** @type {Event} */ event) => choose(valueIn(event));
  return h(
    'label.picker',
    { key: label },
    h('span', label),
    h('select', { value, onchange, 'aria-label': label, ...props }, options),
  );
}

/**
 * @param {string} label
 * @param {string} value
 * @param {(value: string) => unknown} set
 * @param {Props} [props]
 * @returns {Child}
 */
export function field(label, value, set, props) {
  const oninput = (/** @type {Event} */ event) => set(valueIn(event));
  return h('label.field', h('span', label), h('input', { type: 'text', value, oninput, ...props }));
}

/**
 * @param {Child} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} set
 * @returns {Child}
 */
export function checkbox(label, checked, set) {
  return h('label.check', h('input', { type: 'checkbox', checked, onchange: () => set(!checked) }), h('span', label));
}

/**
 * @param {Event} event
 * @returns {string} what its control holds
 */
export function valueIn({ target }) {
  return /** @type {HTMLInputElement} */ (target).value;
}

/**
 * The bar at the top of a view.
 * @param {{ title: Child, detail?: Child, back?: [string, string] }} heading `back` is a link and its label
 * @param {...Child} actions
 * @returns {Child}
 */
export function titleBar({ title, detail, back }, ...actions) {
  return h(
    'header.bar',
    back && h('a.back', { href: back[0], 'aria-label': back[1] }, icon('back')),
    h('.heading', h('h1', { tabindex: -1 }, title), detail && h('p.muted', detail)),
    actions,
  );
}

/**
 * The part of a view that scrolls.
 * @param {string} label
 * @param {string} classes such as `.wide`
 * @param {...Child} content
 * @returns {Child}
 */
export function sheet(label, classes, ...content) {
  return h('.scroll', { tabindex: 0, role: 'region', 'aria-label': label }, h(`.page${classes}`, content));
}

/**
 * @param {string} text
 * @returns {Child}
 */
export function nothing(text) {
  return h('p.muted.empty', text);
}

/**
 * @param {number} added
 * @param {number} removed
 * @returns {Child}
 */
export function lineCounts(added, removed) {
  return h('span.counts', h('span.good', `+${added}`), ' ', h('span.bad', `−${removed}`));
}

/** Blocks whose content is described only while they are open. */
export class Folds {
  /** @type {Map<string | number, boolean>} */
  #chosen = new Map();

  /**
   * @param {string | number} key
   * @param {boolean} [byDefault]
   * @returns {boolean}
   */
  isOpen(key, byDefault = false) {
    return this.#chosen.get(key) ?? byDefault;
  }

  /**
   * @param {{ key: string | number, classes: string, byDefault?: boolean }} fold
   * @param {Child} summary
   * @param {() => Child} content
   * @returns {import('./dom.js').Description}
   */
  view({ key, classes, byDefault }, summary, content) {
    const open = this.isOpen(key, byDefault);
    const ontoggle = (/** @type {Event} */ { target }) =>
      this.#chosen.set(key, /** @type {HTMLDetailsElement} */ (target).open);
    return h(`details${classes}`, { key, open, ontoggle }, h('summary', summary), open && h('.unfolded', content()));
  }
}
