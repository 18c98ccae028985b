// What a session's worktree holds, or what its turns changed, file by file.

import { changedFiles } from '../code/changed-files.js';
import { get, sessionPath } from '../daemon/api.js';
import { nameOf, sessionLink } from '../daemon/sessions.js';
import { roleHint } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { counted } from '../ui/format.js';
import { Resource } from '../ui/resource.js';
import { button, lineCounts, nothing, sheet, titleBar } from '../ui/widgets.js';
import { parsePatch } from './patch.js';
import { WorktreeActions } from './worktree.js';

/** @type {Record<ReportedFile['status'], [string, Tone][]>} */
const MARKS = { added: [['New', 'good']], deleted: [['Deleted', 'bad']], modified: [] };

/** @type {View} */
export function reviewView({ argument: sessionId, query }) {
  const [name, turn] = [{ sessionId, workspaceId: query.get('workspace') ?? undefined }, query.get('turn')];
  const changes = new Resource(() =>
    reportAt(`${sessionPath(name)}/${turn ? `turns/${encodeURIComponent(turn)}/` : ''}changes`),
  );
  const subject = new Resource(async () => {
    /** @type {Overview} */
    const { session } = await get(`${sessionPath(name)}/overview`);
    return { session, actions: session.worktree && !turn && new WorktreeActions(session, () => changes.refresh()) };
  });
  return () => {
    const { session, actions } = subject.value ?? {};
    const branches =
      session?.worktree && `${session.worktree.branch} → ${session.worktree.baseBranch ?? 'a detached commit'}`;
    const detail = turn ? 'What one turn changed' : (branches ?? 'What all its turns changed');
    return [
      titleBar(
        {
          title: session ? `Review: ${nameOf(session)}` : 'Review',
          detail,
          back: [sessionLink(session ?? name), 'Back to the session'],
        },
        button('Refresh', () => changes.refresh(), '.quiet'),
      ),
      sheet(
        'Changes',
        '.wide',
        actions && [actions.view(), roleHint('admin', 'Merging, syncing or discarding'), actions.outcome],
        changes.view((view) => view()),
      ),
    ];
  };
}

/**
 * @param {string} route
 * @returns {Promise<() => Child>}
 */
async function reportAt(route) {
  /** @type {ChangeReport} */
  const { files } = await get(route);
  if (files.length === 0) return () => nothing('No file differs.');
  const fetch = async (/** @type {string} */ path) => {
    /** @type {ChangeReport} */
    const { patch, truncated } = await get(route, { path });
    const { hunks, remarks } = parsePatch(patch);
    return { hunks, remarks: truncated ? [...remarks, 'Its diff is larger than 4 MiB, and is not shown.'] : remarks };
  };
  const list = changedFiles(
    files.map(({ path, status, added, removed, isBinary }) => ({
      name: path,
      marks: MARKS[status],
      counts: isBinary ? undefined : [added, removed],
      fetch: () => fetch(path),
    })),
  );
  const sum = (/** @type {'added' | 'removed'} */ key) => files.reduce((total, file) => total + file[key], 0);
  const totals = h('p.totals', `${counted(files.length, 'file')} changed `, lineCounts(sum('added'), sum('removed')));
  return () => [totals, list()];
}
