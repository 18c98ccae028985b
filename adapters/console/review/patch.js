// Reads the patch of one file, as git prints it.

import { kindOfFile } from '../code/changed-files.js';

/**
 * @param {string} patch
 * @returns {{ hunks: Hunk[], remarks: string[] }} the remarks tell what no line shows
 */
export function parsePatch(patch) {
  /** @type {Hunk[]} */
  const hunks = [];
  /** @type {string[]} */
  const remarks = [];
  /** @type {Hunk | undefined} */
  let hunk;
  for (const line of patch.split('\n')) {
    const [, oldStart, newStart] = line.match(/^@@ -(\d+)\S* \+(\d+)/) ?? [];
    if (oldStart && newStart) {
      hunk = { oldStart: Number(oldStart), newStart: Number(newStart), lines: [] };
      hunks.push(hunk);
    } else if (hunk && /^[-+ \\]/.test(line)) hunk.lines.push(line);
    else {
      hunk = undefined;
      remarks.push(...remarkOf(line));
    }
  }
  return { hunks, remarks };
}

/**
 * @param {string} header
 * @returns {string[]}
 */
function remarkOf(header) {
  const [, subject, mode = ''] =
    header.match(/^(old mode|new mode|new file mode|deleted file mode|index \S+) (\d{6})$/) ?? [];
  if (subject === 'old mode') return [`It was ${kindOfFile(mode)}.`];
  if (subject === 'new mode') return [`It becomes ${kindOfFile(mode)}.`];
  if (subject && mode !== '100644') return [`It ${subject.startsWith('deleted') ? 'was' : 'is'} ${kindOfFile(mode)}.`];
  return /^(Binary files|GIT binary patch)/.test(header) ? ['Its content is binary, and is not shown.'] : [];
}
