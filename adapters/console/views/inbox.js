// All sessions of all workspaces, with those that need a person first.

import { groupOf, keyOf, markSeen, nameOf, placeOf, sessionLink, stateOf } from '../daemon/sessions.js';
import { daemon, workspaceChoices } from '../daemon/state.js';
import { h, memo } from '../ui/dom.js';
import { visible, when } from '../ui/format.js';
import { badge, button, field, nothing, picker, sheet, titleBar } from '../ui/widgets.js';
import { SessionFinder } from './session-finder.js';

/** @type {[Group, string][]} */
const GROUPS = [
  ['waiting', 'Waiting for you'],
  ['running', 'Running'],
  ['unseen', 'Ended, not seen yet'],
  ['earlier', 'Earlier'],
];
/** @type {[string, string]} */
const ANY = ['', 'All'];
/** They stay while a session is looked at. */
const filters = { text: '', workspace: '', agent: '', state: '' };
const rows = memo();

/** @type {View} */
export function inboxView(_, signal) {
  const finder = new SessionFinder(filters, signal);
  const set = (/** @type {keyof typeof filters} */ name) => (/** @type {string} */ value) => {
    filters[name] = value;
    if (name === 'text' || name === 'workspace') finder.restart();
  };
  return () => {
    const found = finder.sessions();
    const agents = new Set(
      [filters.agent, ...[...daemon.sessions, ...found].map(({ agent }) => agent ?? '')].filter(Boolean),
    );
    const shown = found.filter(
      (session) => (!filters.agent || session.agent === filters.agent) && hasState(session, filters.state),
    );
    const search = { type: 'search', maxlength: 200, placeholder: 'Search names and conversations' };
    /** @type {[string, string][]} */
    const states = [
      ANY,
      ...GROUPS.slice(0, -1),
      ['failed', 'Failed'],
      ['worktree', 'Has a worktree'],
      ['closed', 'Closed'],
    ];
    const controls = h(
      '.filters',
      field('Search', filters.text, set('text'), search),
      daemon.workspaces.length > 1 &&
        picker('Workspace', filters.workspace, [ANY, ...workspaceChoices()], set('workspace')),
      (agents.size > 1 || filters.agent !== '') &&
        picker('Agent', filters.agent, [ANY, ...[...agents].map(twice)], set('agent')),
      picker('State', filters.state, states, set('state')),
    );
    const groups = Map.groupBy(shown, groupOf);
    return [
      titleBar({ title: 'Inbox' }, h('a.button.primary', { href: '#/new' }, 'Start a task')),
      sheet(
        'Sessions',
        '.wide',
        controls,
        GROUPS.map(([name, title]) => group(name, title, groups.get(name), finder)),
        shown.length === 0 && !finder.isSearching && nothing(emptyText()),
        h('p.muted.empty', { role: 'status' }, finder.remark()),
        finder.hasOlder() &&
          h(
            '.choices.centred',
            button('Show older sessions', () => finder.loadOlder()),
          ),
      ),
    ];
  };
}

/**
 * @param {Group} name
 * @param {string} title
 * @param {Summary[] | undefined} sessions
 * @param {SessionFinder} finder
 * @returns {Child}
 */
function group(name, title, sessions, finder) {
  if (!sessions) return undefined;
  const describe = (/** @type {Summary} */ session) => {
    const snippet = finder.snippetOf(session);
    return rows(session, [name, snippet], () => row(session, snippet));
  };
  return h(
    'section.group',
    { 'aria-label': title },
    h('header', h('h2', title), name === 'unseen' && button('Mark all as seen', () => markSeen(sessions), '.quiet')),
    h('ul.rows.sessions', sessions.map(describe)),
  );
}

/**
 * @param {Summary} session
 * @param {string | undefined} snippet
 * @returns {import('../ui/dom.js').Description}
 */
function row(session, snippet) {
  const [request] = session.pendingInteractions;
  const subject = request?.questions?.[0]?.question ?? request?.title;
  const remark = snippet ?? subject ?? session.error ?? (session.hasTurnError ? session.turnError?.message : undefined);
  return h(
    'li',
    { key: keyOf(session) },
    h(
      'a',
      { href: sessionLink(session) },
      h('span.name', nameOf(session)),
      badge(...stateOf(session)),
      remark && h('span.remark', visible(remark)),
      h('span.muted.place', placeOf(session)),
      h('time.muted', when(session.updatedAt ?? session.createdAt)),
    ),
  );
}

/**
 * @param {Summary} session
 * @param {string} state
 * @returns {boolean}
 */
function hasState(session, state) {
  if (state === 'failed') return session.hasTurnError;
  if (state === 'closed') return !session.isLive;
  if (state === 'worktree') return Boolean(session.worktree && !session.worktree.discarded);
  return !state || groupOf(session) === state;
}

/** @returns {string} */
function emptyText() {
  return Object.values(filters).some(Boolean)
    ? 'No session matches.'
    : 'No tasks yet. Start one, and it shows up here.';
}

/**
 * @param {string} name
 * @returns {[string, string]}
 */
function twice(name) {
  return [name, name];
}
