// The audit trail, the latest first.

import { get, workspacePath } from '../daemon/api.js';
import { sessionLink } from '../daemon/sessions.js';
import { h } from '../ui/dom.js';
import { fileList } from '../ui/feedback.js';
import { dotted, visible, when } from '../ui/format.js';
import { badge, button, field, nothing, picker } from '../ui/widgets.js';
import { workspaceView } from './frame.js';

const PAGE = 1000;
const ROWS_AT_ONCE = 200;
/** @type {[string, string][]} */
const KINDS = [
  ['', 'All'],
  ['permission', 'Approvals'],
  ['change', 'Changes'],
  ['refused', 'Refused or rejected'],
];

export const auditView = workspaceView(async ({ id }) => {
  const entries = (await wholeTrail(id)).reverse();
  /** @type {[string, string][]} */
  const people = [...new Set(entries.map(actorOf))].sort().map((name) => [name, name]);
  const filters = { text: '', kind: '', actor: '', count: ROWS_AT_ONCE };
  const set = (/** @type {Partial<typeof filters>} */ news) => Object.assign(filters, { count: ROWS_AT_ONCE }, news);
  const passes = (/** @type {AuditEntry} */ entry) =>
    isOfKind(entry, filters.kind) &&
    (!filters.actor || actorOf(entry) === filters.actor) &&
    [subjectOf(entry), ...pathsOf(entry)].some((text) => text.toLowerCase().includes(filters.text.toLowerCase()));
  return () => {
    if (entries.length === 0) return nothing('Nothing has been changed or approved yet.');
    const shown = entries.filter(passes);
    return [
      h(
        '.filters',
        field('Search', filters.text, (text) => set({ text }), { type: 'search', placeholder: 'A path or a title' }),
        picker('Kind', filters.kind, KINDS, (kind) => set({ kind })),
        picker('By', filters.actor, [['', 'Anyone'], ...people], (actor) => set({ actor })),
      ),
      h('p.muted', { role: 'status' }, `${shown.length} of ${entries.length} entries`),
      shown.length > 0 &&
        h(
          'ul.rows.facts',
          shown.slice(0, filters.count).map((entry) => row(entry, id)),
        ),
      shown.length > filters.count &&
        h(
          '.choices.centred',
          button('Show earlier', () => set({ count: filters.count * 2 })),
        ),
    ];
  };
});

/**
 * @param {string} workspaceId
 * @returns {Promise<AuditEntry[]>}
 */
async function wholeTrail(workspaceId) {
  /** @type {AuditEntry[]} */
  const all = [];
  for (;;) {
    /** @type {{ entries: AuditEntry[] }} */
    const { entries } = await get(`${workspacePath(workspaceId)}/audit`, {
      include: 'permissions',
      limit: PAGE,
      after: all.at(-1)?.seq ?? 0,
    });
    all.push(...entries);
    if (entries.length < PAGE) return all;
  }
}

/**
 * @param {AuditEntry} entry
 * @param {string} workspaceId
 * @returns {Child}
 */
function row(entry, workspaceId) {
  const { seq, time, route, outcome, permission } = entry;
  const [sessionId, subject] = [permission?.sessionId ?? entry.sessionId, visible(subjectOf(entry))];
  return h(
    'li',
    { key: seq },
    sessionId ? h('a', { href: sessionLink({ sessionId, workspaceId }) }, subject) : h('span', subject),
    badge(outcome.replaceAll('_', ' '), isGranted(entry) ? 'good' : 'bad'),
    h('span.muted.detail', dotted(when(time), `by ${actorOf(entry)}`, !permission && route)),
    permission && fileList(pathsOf(entry).map(visible)),
  );
}

/**
 * @param {AuditEntry} entry
 * @returns {string}
 */
function subjectOf({ operation, path, permission, token }) {
  if (permission) return permission.title ?? 'A tool call';
  if (token) return `${operation === 'delete' ? 'Revoke' : 'Create'} the token ${token.name}`;
  return `${operation.charAt(0).toUpperCase()}${operation.slice(1)} ${path ?? ''}`;
}

/**
 * @param {AuditEntry} entry
 * @returns {string}
 */
function actorOf({ permission, tokenName, route }) {
  if (permission?.rule) return `rule ${permission.rule}`;
  if (permission && permission.decidedBy !== 'person')
    return permission.decidedBy === 'timeout' ? 'the time-out' : 'withdrawal';
  const person = tokenName === '(daemon)' ? 'the daemon’s token' : tokenName;
  if (route === 'ACP writeTextFile') return person ? `the agent, for ${person}` : 'the agent';
  return person ?? 'a client with no token';
}

/**
 * @param {AuditEntry} entry
 * @returns {string[]}
 */
function pathsOf({ permission, path }) {
  return permission?.paths ?? (path ? [path] : []);
}

/**
 * @param {AuditEntry} entry
 * @param {string} kind
 * @returns {boolean}
 */
function isOfKind(entry, kind) {
  if (kind === 'refused') return !isGranted(entry);
  return !kind || kind === (entry.permission ? 'permission' : 'change');
}

/**
 * @param {AuditEntry} entry
 * @returns {boolean}
 */
function isGranted({ outcome }) {
  return outcome === 'ok' || outcome.startsWith('allow');
}
