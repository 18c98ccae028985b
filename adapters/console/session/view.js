// One session: its conversation, and the dock below it.

import { isRefusal } from '../daemon/api.js';
import { markSeen, nameOf, placeOf, sessionLink, stateOf } from '../daemon/sessions.js';
import { afterEachDraw, h, redraw } from '../ui/dom.js';
import { problem } from '../ui/feedback.js';
import { badge, button, icon, nothing, sheet, titleBar } from '../ui/widgets.js';
import { Dock } from './dock.js';
import { EntryList } from './entries.js';
import { sessionMenu } from './menu.js';
import { SessionModel } from './model.js';
import { Viewport } from './viewport.js';

/** @type {[string, string]} */
const BACK = ['#/', 'Back to the inbox'];

/** @type {View} */
export function sessionView({ argument: sessionId, query }, signal) {
  const model = new SessionModel({ sessionId, workspaceId: query.get('workspace') ?? undefined }, signal);
  const { conversation } = model;
  const [viewport, list] = [new Viewport(conversation, signal), new EntryList(model)];
  const dock = new Dock(model, sessionId, () => viewport.follow());
  const noteSeen = () => {
    const session = model.summary();
    if (session && conversation.isLoaded && !document.hidden && document.hasFocus()) markSeen([session]);
  };
  afterEachDraw(noteSeen, signal);
  addEventListener('focus', redraw, { signal });

  return () => {
    const session = model.summary();
    if (isRefusal(model.overview.error, 'session_not_found')) {
      return [
        titleBar({ title: 'No such session', back: BACK }),
        sheet('Session', '', nothing('It may have been deleted.')),
      ];
    }
    const hasChanges = session?.worktree
      ? !session.worktree.discarded
      : model.checkpoints.value?.snapshots[0]?.diffStats.filesChanged;
    const actions = session && [
      badge(...stateOf(session)),
      Boolean(hasChanges) && h('a.button', { href: sessionLink(session, 'review') }, 'Review'),
      sessionMenu(model, session),
    ];
    const page = h(
      '.page',
      viewport.hasEarlier() &&
        h(
          '.choices.centred',
          button('Show earlier', () => viewport.showEarlier(), '.quiet'),
        ),
      list.view(viewport.entries()),
      problem(conversation.failure),
    );
    const scroller = {
      tabindex: 0,
      role: 'region',
      'aria-label': 'Session',
      ref: (/** @type {HTMLElement} */ own) => viewport.attach(own),
    };
    const toEnd = { type: 'button', 'aria-label': 'Go to the end', onclick: () => viewport.follow() };
    return [
      titleBar(
        { title: session ? nameOf(session) : 'Session', detail: session && placeOf(session), back: BACK },
        actions,
      ),
      h('.stage', h('.scroll', scroller, page), !viewport.isFollowing() && h('button.to-end', toEnd, icon('down'))),
      session && !session.error && dock.view(session),
    ];
  };
}
