// The form that asks for a token.

import { get, keepToken } from './api.js';
import { el } from './dom.js';

/** @returns {Promise<void>} resolves once the daemon has accepted a token */
export function signIn() {
  const input = el('input', { type: 'password', id: 'token', autocomplete: 'current-password', required: true });
  const problem = el('p', { className: 'note bad', role: 'alert', hidden: true });
  const form = el(
    'form',
    'sign-in',
    el('img', { src: 'console/icon.svg', alt: '', width: 40, height: 40 }),
    el('h1', {}, 'Sign in to acpd'),
    el('p', 'muted', 'Run acpd open for a link that signs in, or use a token.'),
    el('label', { htmlFor: 'token' }, 'Token'),
    input,
    problem,
    el('button', 'primary', 'Sign in'),
  );
  document.body.append(form);
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      keepToken(input.value.trim());
      try {
        await get('daemon');
        form.remove();
        resolve();
      } catch (error) {
        problem.hidden = false;
        problem.textContent =
          error instanceof TypeError ? 'The daemon cannot be reached.' : 'That token was not accepted.';
      }
    };
  });
}
