// The list of sessions, and the way to the workspace's views.

import { notificationSwitch } from './attention.js';
import { daemon, may, onChange, placeOf } from './daemon.js';
import { arrange, badge, el, fill } from './dom.js';
import { nameOf, stateOf, when } from './format.js';

const folder = el('span', 'folder');
const identity = el('p', 'muted');
const create = el('a', { className: 'button primary', href: '#/new', ariaLabel: 'New session' }, '+ New');
const list = el('ul');
const empty = el('li', 'muted empty', 'No sessions yet.');
const pages = ['Changes', 'Files', 'Status', 'Audit'].map((name) => el('a', { href: `#/${name.toLowerCase()}` }, name));
/** @type {Map<string, HTMLElement>} */
let rows = new Map();

export const sidebar = el(
  'aside',
  'sidebar',
  el(
    'header',
    {},
    el('a', { className: 'brand', href: '#/' }, el('img', { src: 'console/icon.svg', alt: 'acpd' }), folder),
    create,
  ),
  el('nav', { className: 'pages', ariaLabel: 'Workspace' }, ...pages),
  el('nav', { className: 'sessions', ariaLabel: 'Sessions' }, list),
  el('footer', {}, notificationSwitch(), identity),
);

function update() {
  const { about, sessions } = daemon;
  if (!about) return;
  folder.textContent = about.workspaceCwd.split('/').at(-1) || '/';
  folder.title = about.workspaceCwd;
  identity.textContent = about.tokenName ? `Signed in as ${about.tokenName} (${about.role})` : `acpd ${about.version}`;
  create.hidden = !may('prompt');
  rows = new Map(sessions.map((session) => [session.sessionId, row(session)]));
  arrange(list, rows.size ? [...rows.values()] : [empty]);
  for (const link of sidebar.querySelectorAll('nav a')) {
    link.ariaCurrent = location.hash.startsWith(link.getAttribute('href') ?? '') ? 'page' : null;
  }
}

/**
 * @param {Summary} session
 * @returns {HTMLElement}
 */
function row(session) {
  const item = rows.get(session.sessionId) ?? el('li', {}, el('a', { href: `#/session/${session.sessionId}` }));
  const details = [placeOf(session), when(session.updatedAt ?? session.createdAt)].filter(Boolean).join(' · ');
  const shown = [nameOf(session), ...stateOf(session), details];
  if (item.dataset.shown !== shown.join() && item.firstElementChild) {
    item.dataset.shown = shown.join();
    fill(
      item.firstElementChild,
      el('span', 'name', shown[0]),
      badge(...stateOf(session)),
      el('span', 'muted', shown.at(-1)),
    );
  }
  return item;
}

onChange(update);
addEventListener('hashchange', update);
