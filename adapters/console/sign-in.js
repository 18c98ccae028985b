// Signing in and out.

import { get, post, Refusal, send } from './daemon/api.js';
import { daemon } from './daemon/state.js';
import { dropToken, keepToken, token } from './daemon/token.js';
import { h, redraw } from './ui/dom.js';
import { problem, toastFailure } from './ui/feedback.js';
import { checkbox, field } from './ui/widgets.js';

const NOT_ACCEPTED = 'The daemon does not accept that token: it is mistyped, revoked or too old.';
const ENDED = 'You were signed out, because your token was revoked or has run out. Your drafts are kept.';

/** @type {{ typed: string, staysSignedIn: boolean, done: () => void } | undefined} */
let form;
/** @type {unknown} why the user must sign in */
let cause;

/**
 * @param {{ kind: string, secret: string }} link
 * @returns {Promise<boolean>} false if its code was refused
 */
export async function useLink({ kind, secret }) {
  try {
    if (kind === 'token') keepToken(secret, 'tab');
    else keepToken(/** @type {{ token: string }} */ (await post('login', { code: secret })).token, 'device');
    return true;
  } catch (error) {
    cause = error;
    if (token()) toastFailure(error);
    redraw();
    return false;
  }
}

/** @returns {Promise<void>} resolves once the daemon has accepted a token */
export function signIn() {
  if (token()) cause = daemon.isKnown ? ENDED : (cause ?? NOT_ACCEPTED);
  dropToken();
  return new Promise((done) => {
    form = { typed: '', staysSignedIn: false, done };
    redraw();
  });
}

export async function signOut() {
  const revocation = send('POST', 'logout');
  dropToken();
  // The token has left this browser even if the daemon cannot be told.
  await revocation.catch(() => undefined);
  sessionStorage.clear();
  location.replace(location.pathname);
}

/** @returns {Child} nothing unless the user must sign in */
export function signInForm() {
  const own = form;
  if (!own) return undefined;
  const input = { type: 'password', autocomplete: 'current-password', required: true, ref: focus };
  return h(
    'main.splash',
    h(
      'form.sign-in',
      { onsubmit: () => submit(own) },
      h('img', { src: 'console/icon.svg', alt: '', width: 44, height: 44 }),
      h('h1', 'Sign in to acpd'),
      h('p.muted', 'Run ', h('code', 'acpd open'), ' for a link that signs in. You can paste it here, or use a token.'),
      problem(cause),
      field('Token', own.typed, (typed) => Object.assign(own, { typed }), input),
      checkbox('Stay signed in on this device', own.staysSignedIn, (staysSignedIn) =>
        Object.assign(own, { staysSignedIn }),
      ),
      h('button.primary', 'Sign in'),
    ),
  );
}

/** @param {NonNullable<typeof form>} own */
async function submit({ typed, staysSignedIn, done }) {
  const code = typed.match(/#code=([\w-]+)/)?.[1];
  if (code && !(await useLink({ kind: 'code', secret: code }))) return;
  if (!code) keepToken(typed.trim(), staysSignedIn ? 'device' : 'tab');
  try {
    await get('daemon');
    [form, cause] = [undefined, undefined];
    done();
  } catch (error) {
    dropToken();
    cause = error instanceof Refusal && error.status === 401 ? NOT_ACCEPTED : error;
  }
}

/** @param {HTMLElement} element */
function focus(element) {
  element.focus();
}
