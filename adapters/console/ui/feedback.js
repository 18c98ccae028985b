// Toasts, dialogs, and the text of a failure.

import { Refusal } from '../daemon/api.js';
import { h, redraw } from './dom.js';

const TOAST_MS = 8000;

/**
 * @typedef {object} Dialog
 * @property {string} title
 * @property {() => Child} body
 * @property {string} [confirm] the label of the button; with none it only informs
 * @property {boolean} [isDangerous]
 * @property {() => Promise<unknown>} [action] the dialog stays open, with what was typed, if this fails
 */

/** @type {{ text: string, tone: Tone } | undefined} */
let shownToast;
let toastTimer = 0;
/** @type {(Dialog & { key: number, error?: unknown }) | undefined} */
let dialog;
let dialogCount = 0;

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export function toast(text, tone = 'plain') {
  shownToast = { text, tone };
  keepToast();
  redraw();
}

/** @param {unknown} error */
export function toastFailure(error) {
  toast(messageOf(error), 'bad');
}

/** @param {Dialog} wanted */
export function openDialog(wanted) {
  dialog = { ...wanted, key: ++dialogCount };
  redraw();
}

export function closeDialog() {
  dialog = undefined;
  redraw();
}

/**
 * @param {unknown} error
 * @returns {Child}
 */
export function problem(error) {
  if (!error) return undefined;
  const files = error instanceof Refusal ? error.files : [];
  return h('.notice.bad', { role: 'alert' }, h('p', messageOf(error)), fileList(files));
}

/**
 * @param {string[]} files
 * @returns {Child}
 */
export function fileList(files) {
  return (
    files.length > 0 &&
    h(
      'ul.paths',
      files.map((file) => h('li', file)),
    )
  );
}

/** @returns {Child} */
export function overlays() {
  const dismiss = h('button.quiet', { type: 'button', 'aria-label': 'Dismiss', onclick: dropToast }, '✕');
  const note =
    shownToast && h(`.toast.${shownToast.tone}`, { onpointermove: keepToast }, h('span', shownToast.text), dismiss);
  return [h('.toasts', { role: 'status' }, note), dialog && describeDialog(dialog)];
}

/**
 * @param {NonNullable<typeof dialog>} own
 * @returns {Child}
 */
function describeDialog(own) {
  const close = (/** @type {Event} */ { target }) => /** @type {Element} */ (target).closest('dialog')?.close();
  const onsubmit = async (/** @type {Event} */ event) => {
    try {
      await own.action?.();
      close(event);
    } catch (error) {
      own.error = error;
    }
  };
  const onclose = () => dialog === own && closeDialog();
  const ref = (/** @type {HTMLElement} */ element) => /** @type {HTMLDialogElement} */ (element).showModal();
  const choices = h(
    '.choices',
    h('button', { type: 'button', onclick: close }, own.confirm ? 'Cancel' : 'Close'),
    own.confirm && h(own.isDangerous ? 'button.danger' : 'button.primary', own.confirm),
  );
  const form = h(
    'form',
    { onsubmit },
    h('h2', { id: 'dialog-title' }, own.title),
    own.body(),
    problem(own.error),
    choices,
  );
  return h('dialog', { key: own.key, 'aria-labelledby': 'dialog-title', ref, onclose }, form);
}

function keepToast() {
  clearTimeout(toastTimer);
  toastTimer = setTimeout(dropToast, TOAST_MS);
}

function dropToast() {
  shownToast = undefined;
  redraw();
}

/**
 * @param {unknown} error
 * @returns {string}
 */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return /^[a-z]+ /.test(text) ? text.charAt(0).toUpperCase() + text.slice(1) : text;
}
