// Starts the page, and shows the view that the address names.

import { announceNews } from './attention.js';
import { daemon, onChange, stayConnected } from './daemon/state.js';
import { takeSecretFromLink } from './daemon/token.js';
import { reviewView } from './review/view.js';
import { sessionView } from './session/view.js';
import { shell } from './shell.js';
import { signIn, signInForm, useLink } from './sign-in.js';
import { h, mount, redraw } from './ui/dom.js';
import { closeDialog, overlays, toastFailure } from './ui/feedback.js';
import { currentRoute } from './ui/route.js';
import { accountView } from './views/account.js';
import { inboxView } from './views/inbox.js';
import { newTaskView } from './views/new-task.js';
import { usageView } from './views/usage.js';
import { workspacesView } from './views/workspaces.js';
import { auditView } from './workspace/audit.js';
import { changesView } from './workspace/changes.js';
import { filesView } from './workspace/files.js';
import { statusView } from './workspace/status.js';

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ['new', newTaskView],
  ['session', sessionView],
  ['review', reviewView],
  ['workspaces', workspacesView],
  ['changes', changesView],
  ['files', filesView],
  ['status', statusView],
  ['audit', auditView],
  ['usage', usageView],
  ['account', accountView],
]);

/** @type {{ key: string, route: Route, describe: () => Child, leaving: AbortController } | undefined} */
let shown;

function show() {
  const [route, leaving] = [currentRoute(), new AbortController()];
  shown?.leaving.abort();
  shown = { key: location.hash, route, describe: (VIEWS.get(route.name) ?? inboxView)(route, leaving.signal), leaving };
  closeDialog();
}

/** @returns {Child} */
function page() {
  const view = shown && shell(shown.route, h('main', { key: shown.key }, shown.describe()));
  return [signInForm() ?? view ?? h('main.splash', h('p.muted', 'Connecting to the daemon…')), overlays()];
}

const link = takeSecretFromLink();
mount(page, toastFailure);
if (link) await useLink(link);
addEventListener('hashchange', async () => {
  const secret = takeSecretFromLink();
  if (secret && (await useLink(secret))) return location.reload();
  if (!shown) return;
  show();
  // A screen reader then reads the new view's name, unless the view has taken the focus itself.
  setTimeout(() => document.activeElement?.closest('main') || document.querySelector('h1')?.focus());
});
onChange(() => daemon.isOnline && !shown && show());
announceNews();
stayConnected(() => {
  shown?.leaving.abort();
  shown = undefined;
  redraw();
  return signIn();
});
