// Who is signed in, and what that allows.

import { canNotify, setNotifications, wantsNotifications } from '../attention.js';
import { daemon } from '../daemon/state.js';
import { token } from '../daemon/token.js';
import { signOut } from '../sign-in.js';
import { h } from '../ui/dom.js';
import { button, checkbox, sheet, titleBar } from '../ui/widgets.js';

const ABILITIES = {
  watch: 'You can read sessions and files. You cannot prompt, approve or change anything.',
  prompt: 'You can start tasks, prompt and stop. You cannot approve, switch modes, merge, undo or delete.',
  admin: 'You can do everything, and so run programs where the agents run.',
};

/** @type {View} */
export function accountView() {
  return () => {
    const { role = 'watch', tokenName, version, hub } = daemon.about ?? {};
    const who =
      tokenName ?? (token() ? `the ${hub ? 'hub' : 'daemon'}’s own token` : 'no token, since the daemon has none');
    return [
      titleBar({ title: 'Account', detail: `acpd ${version}` }),
      sheet(
        'Account',
        '',
        h(
          'section.panel',
          h('h2', `Role: ${role}`),
          h('p', `Signed in with ${who}. ${ABILITIES[role]}`),
          token() && h('.choices', button('Sign out', signOut)),
        ),
        h(
          'section.panel',
          h('h2', 'Notifications'),
          canNotify
            ? checkbox('Notify me when a session waits or ends', wantsNotifications(), setNotifications)
            : h('p', 'They need HTTPS or localhost, and on an iPhone this page on the home screen.'),
          h(
            'p.muted',
            'They come while this page is open. The daemon’s --webhook and --notify-command work without it.',
          ),
        ),
      ),
    ];
  };
}
