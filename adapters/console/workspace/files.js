// A browser of the workspace's files.

import { lineBlock } from '../code/lines.js';
import { get, workspacePath } from '../daemon/api.js';
import { h } from '../ui/dom.js';
import { problem } from '../ui/feedback.js';
import { visible } from '../ui/format.js';
import { linkTo } from '../ui/route.js';
import { badge, button, nothing } from '../ui/widgets.js';
import { workspaceView } from './frame.js';

const LINES_AT_ONCE = 1000;

export const filesView = workspaceView(async ({ id }, path) => {
  const link = (/** @type {string} */ target, /** @type {string} */ label) =>
    h('a', { href: linkTo('files', target, { workspace: id }) }, visible(label));
  const parts = path.split('/').filter(Boolean);
  const crumbs = parts.map((part, index) => [' / ', link(parts.slice(0, index + 1).join('/'), part)]);
  const open = async () => {
    /** @type {{ type: string }} */
    const { type } = await get(`${workspacePath(id)}/stat`, { path: path || '.' });
    return type === 'directory' ? folder(id, path, link) : text(id, path);
  };
  const content = await open().catch((error) => () => problem(error));
  return () => [h('nav.breadcrumbs', { 'aria-label': 'Path' }, link('', 'Workspace'), crumbs), content()];
});

/**
 * @param {string} workspaceId
 * @param {string} path
 * @param {(target: string, label: string) => Child} link
 * @returns {Promise<() => Child>}
 */
async function folder(workspaceId, path, link) {
  /** @type {{ entries: FolderEntry[], truncated: boolean }} */
  const { entries, truncated } = await get(`${workspacePath(workspaceId)}/list`, {
    path: path || '.',
    includeIgnored: true,
  });
  const row = (/** @type {FolderEntry} */ { name, kind, ignored }) =>
    h(
      'li',
      link(path ? `${path}/${name}` : name, kind === 'directory' ? `${name}/` : name),
      kind === 'symlink' && badge('Link'),
      ignored && badge('Ignored'),
    );
  const foldersFirst = entries.toSorted(
    (one, other) => Number(other.kind === 'directory') - Number(one.kind === 'directory'),
  );
  const list = entries.length > 0 ? h('ul.rows.folder', foldersFirst.map(row)) : nothing('This folder is empty.');
  return () => [list, truncated && nothing('Only the first 2,000 entries are listed.')];
}

/**
 * @param {string} workspaceId
 * @param {string} path
 * @returns {Promise<() => Child>} it reads on for as long as the reader asks
 */
async function text(workspaceId, path) {
  /** @type {(() => Child)[]} */
  const windows = [];
  /** @type {{ cursor?: string, number: number, isInsideLine: boolean }} */
  let next = { number: 1, isInsideLine: false };
  const readOn = async () => {
    /** @type {{ content: string, hasMore: boolean, nextCursor: string | null, midLineCursor?: string }} */
    const { content, hasMore, nextCursor, midLineCursor } = await get(`${workspacePath(workspaceId)}/file`, {
      path,
      limit: LINES_AT_ONCE,
      cursor: next.cursor,
    });
    const lines = (hasMore ? content : content.replace(/\r?\n$/, '')).split(/\r?\n/);
    const { number, isInsideLine } = next;
    windows.push(
      lineBlock(
        lines.map((line, index) => ({
          number: index === 0 && isInsideLine ? '…' : String(number + index),
          text: line,
        })),
      ),
    );
    const isCut = midLineCursor !== undefined;
    next = {
      cursor: midLineCursor ?? nextCursor ?? undefined,
      number: number + lines.length - Number(isCut),
      isInsideLine: isCut,
    };
  };
  await readOn();
  return () => [
    h(
      '.file',
      windows.map((window) => window()),
    ),
    next.cursor !== undefined && h('.choices.centred', button('Show more', readOn)),
  ];
}
