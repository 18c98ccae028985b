// A list of changed files. Each one's lines are fetched when it is opened.

import { h } from '../ui/dom.js';
import { visible } from '../ui/format.js';
import { Resource } from '../ui/resource.js';
import { badge, button, Folds, lineCounts } from '../ui/widgets.js';
import { diffBlock } from './lines.js';

/** More would be a wall of lines, and each is a request. */
const OPENED_FILES = 8;
const FILES_AT_ONCE = 500;
const KINDS_OF_FILE = new Map([
  ['120000', 'a symbolic link'],
  ['160000', 'a submodule'],
  ['100755', 'an executable file'],
  ['100644', 'an ordinary file'],
]);

/**
 * @typedef {object} ListedFile
 * @property {string} name
 * @property {[string, Tone][]} marks
 * @property {[number, number] | undefined} counts the added and the removed lines, unless it is binary
 * @property {() => Promise<{ hunks: Hunk[], remarks: string[] }>} fetch
 */

/**
 * @param {ListedFile[]} files
 * @returns {() => Child}
 */
export function changedFiles(files) {
  const folds = new Folds();
  /** @type {Map<ListedFile, Resource<() => Child>>} */
  const contents = new Map();
  let count = FILES_AT_ONCE;
  const showMore = () => {
    count += FILES_AT_ONCE;
  };
  const describe = (/** @type {ListedFile} */ file, /** @type {number} */ index) => {
    const summary = [
      h('span.name', visible(file.name)),
      file.marks.map((mark) => badge(...mark)),
      file.counts ? lineCounts(...file.counts) : badge('Binary'),
    ];
    return folds.view({ key: file.name, classes: '.file', byDefault: index < OPENED_FILES }, summary, () => {
      const content = contents.get(file) ?? new Resource(() => contentOf(file));
      contents.set(file, content);
      return content.view((view) => view());
    });
  };
  return () => [files.slice(0, count).map(describe), files.length > count && button('Show more files', showMore)];
}

/**
 * @param {string} mode in git's spelling
 * @returns {string}
 */
export function kindOfFile(mode) {
  return `${KINDS_OF_FILE.get(mode) ?? 'a file'} (${mode})`;
}

/**
 * @param {ListedFile} file
 * @returns {Promise<() => Child>}
 */
async function contentOf(file) {
  const { hunks, remarks } = await file.fetch();
  const lines = hunks.length > 0 || remarks.length === 0 ? diffBlock(hunks) : undefined;
  return () => [remarks.map((remark) => h('p.muted.aside', remark)), lines?.()];
}
