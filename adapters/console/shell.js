// What stands around every view: the navigation, and the sessions that matter now.

import { groupOf, keyOf, nameOf, placeOf, recentSessions, sessionLink, stateOf } from './daemon/sessions.js';
import { daemon } from './daemon/state.js';
import { h } from './ui/dom.js';
import { icon } from './ui/widgets.js';

const LISTED_SESSIONS = 30;
const ORDER = ['waiting', 'running', 'unseen', 'earlier'];
/** @type {{ label: string, picture: Parameters<typeof icon>[0], views: string[] }[]} the first view is the link's */
const PLACES = [
  { label: 'Inbox', picture: 'inbox', views: [''] },
  { label: 'New task', picture: 'plus', views: ['new'] },
  { label: 'Workspaces', picture: 'folder', views: ['workspaces', 'changes', 'files', 'status', 'audit'] },
  { label: 'Usage', picture: 'chart', views: ['usage'] },
  { label: 'Account', picture: 'person', views: ['account'] },
];

/**
 * @param {Route} route
 * @param {Child} main
 * @returns {Child}
 */
export function shell(route, main) {
  const sessions = recentSessions().toSorted(
    (one, other) => ORDER.indexOf(groupOf(one)) - ORDER.indexOf(groupOf(other)),
  );
  const waiting = sessions.filter((session) => groupOf(session) === 'waiting').length;
  const place = (/** @type {(typeof PLACES)[number]} */ { label, picture, views }) =>
    h(
      'a',
      { href: `#/${views[0]}`, 'aria-current': views.includes(route.name) ? 'page' : undefined },
      icon(picture),
      h('span', label),
      label === 'Inbox' && waiting > 0 && h('span.tally', String(waiting)),
      label === 'Account' && h('span.role', daemon.about?.role),
    );
  const rail = h(
    '.rail',
    h('nav.places', { 'aria-label': 'Main' }, PLACES.map(place)),
    h(
      'nav.recent',
      { 'aria-label': 'Recent sessions' },
      sessions.slice(0, LISTED_SESSIONS).map((own) => recent(own, route)),
    ),
  );
  const banner = !daemon.isOnline && h('p', 'Connection lost. What you see is stale. Reconnecting…');
  const classes = { class: daemon.isOnline ? undefined : 'stale', 'data-view': route.name };
  return h('.app', classes, h('.banner', { role: 'status' }, banner), rail, main);
}

/**
 * @param {Summary} session
 * @param {Route} route
 * @returns {Child}
 */
function recent(session, route) {
  const [state, tone] = stateOf(session);
  const isCurrent = route.argument === session.sessionId;
  return h(
    'a',
    { key: keyOf(session), href: sessionLink(session), 'aria-current': isCurrent ? 'page' : undefined },
    h(`span.dot.${tone}`, { role: 'img', 'aria-label': state, title: state }),
    h('span.name', nameOf(session)),
    h('span.muted.place', placeOf(session)),
  );
}
