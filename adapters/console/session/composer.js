// The box in which a prompt is typed. Its text outlasts a reload, and leaves only when the daemon has taken it.

import { h } from '../ui/dom.js';
import { icon, valueIn } from '../ui/widgets.js';
import { attachmentOf, blockOf } from './attachment.js';

const MAX_ROWS = 12;

/** @type {Map<string, import('./attachment.js').Attachment[]>} by draft; they are too large for storage */
const attached = new Map();

export class Draft {
  #key;
  #text;

  /** @param {string} owner a session's id */
  constructor(owner) {
    this.#key = `acpd-draft:${location.pathname}:${owner}`;
    this.#text = sessionStorage.getItem(this.#key) ?? '';
  }

  get text() {
    return this.#text;
  }

  set text(/** @type {string} */ text) {
    this.#text = text;
    if (text) sessionStorage.setItem(this.#key, text);
    else sessionStorage.removeItem(this.#key);
  }

  get attachments() {
    return attached.get(this.#key) ?? [];
  }

  set attachments(/** @type {import('./attachment.js').Attachment[]} */ attachments) {
    attached.set(this.#key, attachments);
  }

  /** @returns {boolean} */
  isEmpty() {
    return !this.text.trim() && this.attachments.length === 0;
  }

  /** @param {Iterable<File>} files */
  async attach(files) {
    for (const file of [...files]) {
      const attachment = await attachmentOf(file);
      this.attachments = [...this.attachments, attachment];
    }
  }

  /**
   * @param {string} owner
   * @returns {Draft}
   */
  moveTo(owner) {
    const other = Object.assign(new Draft(owner), { text: this.text, attachments: this.attachments });
    [this.text, this.attachments] = ['', []];
    return other;
  }

  /**
   * What is typed meanwhile stays.
   * @param {Capabilities | null | undefined} capabilities
   * @param {(blocks: ContentBlock[]) => Promise<unknown>} deliver
   */
  async send(capabilities, deliver) {
    const { text, attachments } = this;
    const words = text.trim() ? [{ type: 'text', text }] : [];
    await deliver([...words, ...attachments.map((attachment) => blockOf(attachment, capabilities))]);
    if (this.text.startsWith(text)) this.text = this.text.slice(text.length);
    this.attachments = this.attachments.filter((attachment) => !attachments.includes(attachment));
  }
}

/**
 * It belongs in a form, which Enter submits.
 * @param {Draft} draft
 * @param {string} placeholder
 * @param {...Child} controls
 * @returns {Child}
 */
export function draftBox(draft, placeholder, ...controls) {
  const take = (/** @type {Event} */ event, /** @type {DataTransfer | null} */ transfer) => {
    if (!transfer?.files.length) return undefined;
    event.preventDefault();
    return draft.attach(transfer.files);
  };
  const pick = async (/** @type {Event} */ { target }) => {
    const input = /** @type {HTMLInputElement} */ (target);
    const files = [...(input.files ?? [])];
    input.value = '';
    await draft.attach(files);
  };
  const textarea = h('textarea', {
    'aria-label': 'Prompt',
    placeholder,
    rows: Math.min(draft.text.split('\n').length, MAX_ROWS),
    value: draft.text,
    ref: (element) => (draft.text || !isTouched()) && element.focus(),
    oninput: (event) => Object.assign(draft, { text: valueIn(event) }),
    onpaste: (event) => take(event, event.clipboardData),
    onkeydown: submitOnEnter,
  });
  const attach = h(
    'label.button.quiet.attach',
    { title: 'Attach files' },
    icon('clip'),
    h('input', { type: 'file', multiple: true, 'aria-label': 'Attach files', onchange: pick }),
  );
  return h(
    '.composer',
    { ondragover: (event) => event.preventDefault(), ondrop: (event) => take(event, event.dataTransfer) },
    draft.attachments.length > 0 &&
      h(
        'ul.attachments',
        { 'aria-label': 'Attachments' },
        draft.attachments.map((own) => chip(draft, own)),
      ),
    textarea,
    h('.controls', attach, controls),
  );
}

/**
 * @param {Draft} draft
 * @param {import('./attachment.js').Attachment} attachment
 * @returns {Child}
 */
function chip(draft, attachment) {
  const onclick = () =>
    Object.assign(draft, { attachments: draft.attachments.filter((other) => other !== attachment) });
  return h(
    'li',
    h('span', attachment.name),
    h('button.quiet', { type: 'button', 'aria-label': `Remove ${attachment.name}`, onclick }, '✕'),
  );
}

/** @param {KeyboardEvent} event */
function submitOnEnter(event) {
  // A phone's keyboard has no other way to start a new line.
  const sends = event.ctrlKey || event.metaKey || !(event.shiftKey || isTouched());
  if (event.key !== 'Enter' || event.isComposing || !sends) return;
  event.preventDefault();
  /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/** @returns {boolean} */
function isTouched() {
  return matchMedia('(pointer: coarse)').matches;
}
