// The files that differ from the last commit. Whatever git knows and this does not show is said.

import { changedFiles, kindOfFile } from '../code/changed-files.js';
import { get, workspacePath } from '../daemon/api.js';
import { h } from '../ui/dom.js';
import { messageOf } from '../ui/feedback.js';
import { counted } from '../ui/format.js';
import { lineCounts, nothing } from '../ui/widgets.js';
import { workspaceView } from './frame.js';

export const changesView = workspaceView(async ({ id }) => {
  const path = workspacePath(id);
  /** @type {[GitStatus, GitChanges, string | undefined]} */
  const [status, diff, submodules] = await Promise.all([
    get(`${path}/git`),
    get(`${path}/git/diff`),
    kindOnDisk(path, '.gitmodules'),
  ]);
  if (!diff.available) return () => nothing(messageOf(`${diff.reason}.`));
  const list = changedFiles(diff.files.map((file) => listed(path, file)));
  const remarks = [
    status.operation && `A ${status.operation} is under way.`,
    diff.hiddenCount > 0 &&
      `Only the first ${diff.files.length} are listed, and ${diff.hiddenCount} more are left out.`,
    submodules && 'Of a submodule only its commit is compared. Changes inside one are left out.',
    status.staged > 0 && 'This compares the files on disk with the last commit, whatever is staged.',
  ];
  const totals = h(
    'p.totals',
    `${counted(diff.filesCount, 'file')} changed on ${status.branch} `,
    lineCounts(diff.linesAdded, diff.linesRemoved),
  );
  return () => [totals, remarks.map((remark) => remark && h('p.notice', remark)), list()];
});

/**
 * @param {string} workspace the start of its routes
 * @param {ChangedFile} file
 * @returns {import('../code/changed-files.js').ListedFile}
 */
function listed(workspace, file) {
  const { path, oldPath, added, removed, isBinary, isUntracked, isDeleted, isConflicted, newMode } = file;
  /** @type {([string, Tone] | false | undefined)[]} */
  const marks = [
    isConflicted && ['Conflict', 'bad'],
    isUntracked && ['Untracked', 'good'],
    isDeleted && ['Deleted', 'bad'],
    newMode !== undefined && ['Mode', 'warn'],
  ];
  return {
    name: oldPath ? `${oldPath} → ${path}` : path,
    marks: marks.flatMap((mark) => (mark ? [mark] : [])),
    counts: isBinary ? undefined : [added, removed],
    fetch: () => contentOf(workspace, file),
  };
}

/**
 * @param {string} workspace
 * @param {ChangedFile} file
 * @returns {Promise<{ hunks: Hunk[], remarks: string[] }>}
 */
async function contentOf(
  workspace,
  { path, oldPath, isBinary, isDeleted, isUntracked, isConflicted, oldMode, newMode },
) {
  /** @type {[{ hunks: Hunk[], truncated?: boolean }, string | undefined]} */
  const [{ hunks, truncated }, kind] = await Promise.all([
    isBinary ? { hunks: [] } : get(`${workspace}/git/diff/file`, { path, oldPath }),
    kindOnDisk(workspace, path),
  ]);
  const lines = hunks.flatMap((hunk) => hunk.lines);
  const side = (/** @type {string} */ sign) =>
    lines
      .filter((line) => line.startsWith(sign))
      .map((line) => line.slice(1))
      .join('\n');
  const differsInEndsAlone = lines.length > 0 && side('-').replaceAll('\r', '') === side('+').replaceAll('\r', '');
  const remarks = [
    isConflicted && 'It has a conflict that is not resolved.',
    oldMode && newMode && `It was ${kindOfFile(oldMode)}, and is now ${kindOfFile(newMode)}.`,
    isDeleted && kind && 'It is removed from git, but is still on disk.',
    kind === 'symlink' && 'It is a symbolic link, and its line is where it leads.',
    kind === 'directory' &&
      !isDeleted &&
      (isUntracked ? 'It is a repository of its own, whose files are left out.' : 'It is a submodule.'),
    isBinary && 'Its content is binary, and is not shown.',
    differsInEndsAlone &&
      side('-') &&
      (side('-') === side('+')
        ? 'Only the newline at its end, or the order of lines, differs.'
        : 'Only the line ends differ; ␍ is a carriage return.'),
    truncated && 'Only the start of its diff is shown, since the rest is too long.',
  ];
  return { hunks, remarks: remarks.flatMap((remark) => remark || []) };
}

/**
 * @param {string} workspace
 * @param {string} path
 * @returns {Promise<string | undefined>} nothing if it is not there
 */
async function kindOnDisk(workspace, path) {
  const parts = path.split('/').filter(Boolean);
  /** @type {Promise<{ entries: FolderEntry[] }>} */
  const listing = get(`${workspace}/list`, { path: parts.slice(0, -1).join('/') || '.', includeIgnored: true });
  const { entries } = await listing.catch(() => ({ entries: [] }));
  return entries.find(({ name }) => name === parts.at(-1))?.kind;
}
