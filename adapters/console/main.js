// Starts the page, and shows the view that the address names.

import { logIn, takeCodeFromLink, takeTokenFromLink } from './api.js';
import { announceWaiting } from './attention.js';
import { daemon, onChange, stayConnected } from './daemon.js';
import { attempt, el, fill } from './dom.js';
import { homeView } from './home.js';
import { sessionView } from './session/view.js';
import { sidebar } from './sidebar.js';
import { signIn } from './sign-in.js';
import { auditView } from './workspace/audit.js';
import { changesView } from './workspace/changes.js';
import { filesView } from './workspace/files.js';
import { statusView } from './workspace/status.js';

/** @type {Map<string, (argument: string, signal: AbortSignal) => Node[]>} */
const VIEWS = new Map([
  ['session', sessionView],
  ['changes', changesView],
  ['files', filesView],
  ['status', statusView],
  ['audit', auditView],
]);

const banner = el('p', { className: 'banner', role: 'status', hidden: true }, 'Connection lost. Reconnecting…');
const main = el('main');
// A disabled fieldset disables every control in it.
const app = el('fieldset', { className: 'app', role: 'none' });
/** @type {AbortController | undefined} */
let shown;

function show() {
  const [name = '', ...rest] = location.hash.slice(2).split('/');
  const argument = new URLSearchParams(`a=${rest.join('/')}`).get('a') ?? '';
  shown?.abort();
  shown = new AbortController();
  app.dataset.view = name || 'home';
  fill(main, ...(VIEWS.get(name) ?? homeView)(argument, shown.signal));
}

takeTokenFromLink();
document.body.append(banner, app);
const code = takeCodeFromLink();
if (code !== undefined) await attempt(() => logIn(code));
addEventListener('hashchange', () => {
  if (takeTokenFromLink() || location.hash.startsWith('#code=')) return location.reload();
  if (!shown) return;
  show();
  if (!main.contains(document.activeElement)) main.querySelector('h1')?.focus();
});
stayConnected(() => {
  banner.hidden = true;
  shown?.abort();
  shown = undefined;
  fill(app);
  return signIn();
});
let isStarted = false;
onChange(() => {
  banner.hidden = daemon.isOnline || !isStarted;
  isStarted = true;
  app.disabled = !daemon.isOnline;
  if (daemon.isOnline && !shown) {
    fill(app, sidebar, main);
    show();
  }
});
announceWaiting();
