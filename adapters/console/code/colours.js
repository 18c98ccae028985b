// A program's output, with its colours. Every other escape sequence is dropped.

import { h } from '../ui/dom.js';

const ESC = String.fromCharCode(27);
const BELL = String.fromCharCode(7);
/** The first group has the numbers of one that sets a colour. */
const SEQUENCE = new RegExp(
  `${ESC}(?:\\[([0-9;]*)m|\\[[0-?]*[ -/]*[@-~]|\\][^${BELL}${ESC}]*(?:${BELL}|${ESC}\\\\)|[()].)`,
  'g',
);
const NAMES = ['grey', 'red', 'green', 'yellow', 'blue', 'magenta', 'cyan', 'plain'];

/**
 * @param {string} output
 * @returns {Child}
 */
export function coloured(output) {
  // A progress bar writes its line again and again.
  const lines = output.split('\n').map((line) => line.split('\r').findLast(Boolean) ?? '');
  const style = { colour: '', isBold: false };
  return lines
    .join('\n')
    .split(SEQUENCE)
    .map((part, index) => {
      if (index % 2 === 0)
        return style.colour || style.isBold ? h(style.isBold ? 'b' : 'span', { class: style.colour }, part) : part;
      if (part !== undefined) apply(style, part.split(';').map(Number));
      return undefined;
    });
}

/**
 * @param {{ colour: string, isBold: boolean }} style
 * @param {number[]} codes
 */
function apply(style, codes) {
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    // One of 256 or of all colours may not be readable on this page, and shows as none.
    if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4);
    if ([0, 1, 22].includes(code)) style.isBold = code === 1;
    if ([0, 38, 39].includes(code)) style.colour = '';
    if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) style.colour = `ink-${NAMES[code % 10]}`;
  }
}
