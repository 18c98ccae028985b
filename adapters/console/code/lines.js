// Numbered lines, of a file or of a diff.

import { h } from '../ui/dom.js';
import { counted, visible } from '../ui/format.js';
import { button } from '../ui/widgets.js';

const LINES_AT_ONCE = 1000;
const KINDS = new Map([
  ['+', 'added'],
  ['-', 'removed'],
]);

/** @typedef {{ number: string, text: string, kind?: string }} Line */

/**
 * @param {Line[]} lines
 * @returns {() => Child} it shows the first ones, and more on request
 */
export function lineBlock(lines) {
  /** @type {Child[]} */
  const shown = [];
  const describe = () => {
    const next = lines.slice(shown.length * LINES_AT_ONCE, (shown.length + 1) * LINES_AT_ONCE);
    shown.push(
      h(
        '',
        next.map(({ number, text, kind }) =>
          h('.line', { class: kind }, h('span.number', number), h('code', visible(text))),
        ),
      ),
    );
    const left = lines.length - shown.length * LINES_AT_ONCE;
    return h('.lines', [...shown], left > 0 && button(`Show more (${counted(left, 'line')} left)`, showMore, '.quiet'));
  };
  const showMore = () => {
    block = describe();
  };
  let block = describe();
  return () => block;
}

/**
 * @param {Hunk[]} hunks
 * @returns {() => Child}
 */
export function diffBlock(hunks) {
  if (hunks.length === 0) return () => h('p.muted.aside', 'No line differs.');
  return lineBlock(
    hunks.flatMap((hunk, index) => [...(index > 0 ? [{ number: '', text: '⋯', kind: 'gap' }] : []), ...linesOf(hunk)]),
  );
}

/**
 * @param {Hunk} hunk
 * @returns {Line[]}
 */
function linesOf({ oldStart, newStart, lines }) {
  // Where every line ends so, a mark for each would only be noise.
  const isAllCrLf = lines.every((line) => line.endsWith('\r'));
  return lines.map((line) => {
    const sign = line.charAt(0);
    if (sign === '\\') return { number: '', text: line.slice(2), kind: 'gap' };
    const number = sign === '-' ? oldStart : newStart;
    if (sign !== '+') oldStart++;
    if (sign !== '-') newStart++;
    return { number: String(number), text: isAllCrLf ? line.slice(0, -1) : line, kind: KINDS.get(sign) };
  });
}
