// A button that must not be hit by accident. It takes a press only once it has stood still for a moment.

import { h } from './dom.js';

const STILL_MS = 700;
const LOOK_MS = 100;

/** @type {Map<HTMLElement, { place: string, since: number, isPressedInTime: boolean }>} */
const watched = new Map();
let timer = 0;

/**
 * @param {string} selector
 * @param {{ key: string, isReady: boolean, action: () => unknown }} options a new key makes it a new button
 * @param {Child} label
 * @returns {Child}
 */
export function steadyButton(selector, { key, isReady, action }, label) {
  const onpointerdown = (/** @type {PointerEvent} */ { currentTarget }) => {
    const button = /** @type {HTMLElement} */ (currentTarget);
    const state = watched.get(button);
    if (state) state.isPressedInTime = isSteady(button);
  };
  const onclick = (/** @type {MouseEvent} */ { currentTarget, detail: clicks }) => {
    const button = /** @type {HTMLElement} */ (currentTarget);
    const isDeliberate = clicks === 0 || (clicks === 1 && watched.get(button)?.isPressedInTime);
    return isDeliberate && isSteady(button) && action();
  };
  const props = {
    key,
    type: 'button',
    'aria-disabled': true,
    'data-ready': isReady,
    ref: watch,
    onpointerdown,
    onclick,
  };
  return h(selector, props, label);
}

/** @param {HTMLElement} button */
function watch(button) {
  watched.set(button, { place: '', since: 0, isPressedInTime: false });
  timer ||= setInterval(lookAtAll, LOOK_MS);
}

function lookAtAll() {
  for (const button of watched.keys()) {
    if (button.isConnected) button.ariaDisabled = String(!isSteady(button));
    else watched.delete(button);
  }
  if (watched.size > 0) return;
  clearInterval(timer);
  timer = 0;
}

/**
 * @param {HTMLElement} button
 * @returns {boolean}
 */
function isSteady(button) {
  const state = watched.get(button);
  if (!state) return false;
  const { x, y } = button.getBoundingClientRect();
  const place = button.hasAttribute('data-ready') && !document.hidden ? `${Math.round(x)},${Math.round(y)}` : '';
  if (!place || place !== state.place) Object.assign(state, { place, since: performance.now() });
  return performance.now() - state.since >= STILL_MS;
}
