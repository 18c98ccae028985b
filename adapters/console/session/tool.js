// What a tool call does and what came of it. Each agent puts that in other places.

import { coloured } from '../code/colours.js';
import { diffBlock } from '../code/lines.js';
import { post } from '../daemon/api.js';
import { pathIn } from '../daemon/sessions.js';
import { h } from '../ui/dom.js';
import { counted, listOf, visible } from '../ui/format.js';
import { Resource } from '../ui/resource.js';
import { button } from '../ui/widgets.js';

const CHARS_AT_ONCE = 50_000;
const FENCED = /^(`{3,})\w*\n([\s\S]*?)\n?\1\s*$/;
const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

/** @type {WeakMap<ToolCall, ToolDetails>} */
const known = new WeakMap();

export class ToolDetails {
  #call;
  #diffs;
  #shownChars = CHARS_AT_ONCE;

  /**
   * @param {ToolCall} call
   * @returns {ToolDetails}
   */
  static of(call) {
    const details = known.get(call) ?? new ToolDetails(call);
    known.set(call, details);
    return details;
  }

  /** @param {ToolCall} call */
  constructor(call) {
    this.#call = call;
    const changes = listOf(call.content).filter(({ type }) => type === 'diff');
    this.#diffs = changes.map((change) => ({ change, lines: new Resource(() => linesOf(change)) }));
  }

  /** @returns {boolean} whether all is there to be read */
  isLoaded() {
    return this.#diffs.every(({ lines }) => lines.value);
  }

  /**
   * @param {Summary | undefined} session
   * @returns {Child}
   */
  view(session) {
    const { content, rawInput, rawOutput, status } = this.#call;
    const blocks = listOf(content).flatMap((part) => (part.content ? [part.content] : []));
    const texts = blocks.filter(({ type }) => type !== 'image').map(textOf);
    const isOver = status === 'completed' || status === 'failed';
    const output = texts.join('\n') || (this.#diffs.length === 0 || status === 'failed' ? printed(rawOutput) : '');
    const [command, exitCode] = [commandOf(rawInput), exitCodeOf(rawOutput)];
    const isExplained = command !== undefined || this.#diffs.length > 0 || Object.keys(rawInput ?? {}).length === 0;
    return [
      command !== undefined && h('pre.command', visible(command)),
      !isExplained && h('pre.input', visible(JSON.stringify(rawInput, null, 2))),
      this.#diffs.map(({ change, lines }) =>
        h(
          'figure.change',
          h('figcaption', captionOf(change, session)),
          lines.view((view) => view()),
        ),
      ),
      // Before a call runs, its text is what the agent says about it, and nothing in that may be hidden.
      output && this.#output(output, isOver || status === 'in_progress'),
      blocks.filter(({ type }) => type === 'image').map(picture),
      exitCode !== undefined && exitCode !== 0 && h('p.bad', `Exit code ${exitCode}`),
    ];
  }

  /**
   * @param {string} text
   * @param {boolean} isPrinted
   * @returns {Child}
   */
  #output(text, isPrinted) {
    const [start, left] = [text.slice(0, this.#shownChars).trimEnd(), text.length - this.#shownChars];
    const showMore = () => {
      this.#shownChars *= 4;
    };
    return [
      h('pre.output', isPrinted ? coloured(start) : visible(start)),
      left > 0 && button(`Show more (${counted(left, 'character')} left)`, showMore, '.quiet'),
    ];
  }
}

/**
 * @param {ContentBlock} block
 * @returns {Child}
 */
export function picture({ mimeType = '', data }) {
  if (!IMAGE_TYPES.includes(mimeType) || !data) return h('p.muted', `An image that cannot be shown (${mimeType}).`);
  return h('img.picture', { src: `data:${mimeType};base64,${data}`, alt: 'An image in the conversation' });
}

/**
 * @param {unknown} output
 * @returns {number | undefined}
 */
export function exitCodeOf(output) {
  const code = member(output, 'exit_code') ?? member(member(output, 'metadata'), 'exit');
  return typeof code === 'number' ? code : undefined;
}

/**
 * @param {unknown} input
 * @returns {string | undefined} as a shell would take it
 */
function commandOf(input) {
  const command = member(input, 'command');
  if (!Array.isArray(command)) return typeof command === 'string' ? command : undefined;
  const quoted = (/** @type {string} */ word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  const [shell, flag, script] = command.map(String);
  const isScript =
    command.length === 3 && /^((\/usr)?\/bin\/)?(ba|z)?sh$/.test(shell ?? '') && /^-l?c$/.test(flag ?? '');
  return isScript ? script : command.map(String).map(quoted).join(' ');
}

/**
 * @param {unknown} output a call's `rawOutput`
 * @returns {string}
 */
function printed(output) {
  if (output === undefined || typeof output === 'string') return output ?? '';
  for (const keys of [['aggregated_output'], ['stdout', 'stderr'], ['formatted_output'], ['output', 'error']]) {
    const texts = keys.map((key) => member(output, key)).filter((text) => typeof text === 'string');
    if (texts.length > 0) return texts.join('');
  }
  return JSON.stringify(output, null, 2);
}

/**
 * @param {ContentBlock} block
 * @returns {string}
 */
function textOf({ text, resource, uri, type }) {
  const whole = String(text ?? resource?.text ?? `[${uri ?? resource?.uri ?? type}]`);
  return whole.match(FENCED)?.[2] ?? whole;
}

/**
 * @param {ToolContent} change
 * @param {Summary | undefined} session
 * @returns {Child}
 */
function captionOf({ path, oldText, replacesFile }, session) {
  // Some agents give no old text for a file that they overwrite, so its lack does not mean a new file.
  const remark = replacesFile ? 'It replaces a file whose text cannot be shown.' : oldText == null && 'The whole file.';
  return [h('span.name', visible(pathIn(path, session))), remark && h('span.muted', remark)];
}

/**
 * @param {ToolContent} change
 * @returns {Promise<() => Child>}
 */
async function linesOf({ oldText, newText }) {
  const [before, after] = [String(oldText ?? ''), String(newText ?? '')];
  const signed = (/** @type {string} */ sign, /** @type {string} */ text) =>
    text ? text.split('\n').map((line) => sign + line) : [];
  /** @type {Promise<{ hunks: Hunk[] }>} */
  const diff = post('render/diff', { oldText: before, newText: after });
  // Both texts in full are a true diff too, and a person must have one to decide.
  const whole = () => ({
    hunks: [{ oldStart: 1, newStart: 1, lines: signed('-', before).concat(signed('+', after)) }],
  });
  return diffBlock((await diff.catch(whole)).hunks);
}

/**
 * @param {unknown} holder
 * @param {string} key
 * @returns {unknown}
 */
function member(holder, key) {
  return typeof holder === 'object' && holder !== null ? Reflect.get(holder, key) : undefined;
}
