// Changed lines. The daemon works them out.

import { post } from './api.js';
import { daemon } from './daemon.js';
import { button, el, later } from './dom.js';

/** How many are shown before the reader asks for more. */
const LINES_AT_ONCE = 1000;

/**
 * @param {ToolContent} change
 * @returns {HTMLElement}
 */
export function proposedDiff({ path, oldText, newText, replacesFile }) {
  /** @type {Promise<{ hunks: Hunk[] }>} */
  const diff = post('render/diff', { oldText: oldText ?? '', newText: newText ?? '' });
  // Among several workspaces, only the whole path says whose file it is.
  const root = daemon.workspaces.length > 1 ? '' : `${daemon.about?.workspaceCwd}/`;
  const name = String(path).startsWith(root) ? String(path).slice(root.length) : String(path);
  // Some agents give no old text for a file that they overwrite, so its lack does not mean a new file.
  const remark = replacesFile ? ' (replaces a file whose text cannot be shown)' : ' (the whole file)';
  const caption = el('figcaption', {}, name, (replacesFile || oldText == null) && el('span', 'muted', remark));
  return el('figure', 'change', caption, later(diff.then(({ hunks }) => [diffLines(hunks)])));
}

/**
 * @param {Hunk[]} hunks
 * @returns {HTMLElement}
 */
export function diffLines(hunks) {
  if (!hunks.length) return el('p', 'muted', 'No line changes.');
  const rows = hunks.flatMap(({ oldStart, newStart, lines }, index) => {
    const numbered = lines.map((line) => {
      const number = line[0] === '-' ? oldStart : newStart;
      if (line[0] !== '+') oldStart++;
      if (line[0] !== '-') newStart++;
      return { number: String(number), line, kind: { '+': 'added', '-': 'removed' }[line.charAt(0)] ?? '' };
    });
    return index ? [{ number: '', line: '⋯', kind: 'gap' }, ...numbered] : numbered;
  });
  return numberedLines(rows);
}

/**
 * @param {{ number: string, line: string, kind: string }[]} rows
 * @returns {HTMLElement}
 */
export function numberedLines(rows) {
  const block = el('div', 'lines');
  const showMore = () => {
    const next = rows.splice(0, LINES_AT_ONCE);
    block.querySelector('button')?.remove();
    block.append(
      ...next.map(({ number, line, kind }) => el('div', kind, el('span', 'number', number), el('code', {}, line))),
    );
    if (rows.length) block.append(button(`Show more (${rows.length} lines left)`, showMore, 'quiet'));
  };
  showMore();
  return block;
}
