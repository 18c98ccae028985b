// The first view: whatever waits for a person, and the start of a new session.

import { inSession, post } from './api.js';
import { daemon, may, onChange, placeOf } from './daemon.js';
import { destination } from './destination.js';
import { el, titleBar } from './dom.js';
import { nameOf } from './format.js';
import { approvalCard, cardList } from './session/approval.js';
import { composer } from './session/composer.js';

/**
 * @param {string} _argument
 * @param {AbortSignal} signal
 * @returns {Node[]}
 */
export function homeView(_argument, signal) {
  const cards = cardList((request, session) => {
    const link = el('a', { href: `#/session/${session.sessionId}` }, nameOf(session));
    return el(
      'section',
      {},
      el('p', 'origin', link, ' ', el('span', 'muted', placeOf(session))),
      approvalCard(session.sessionId, request),
    );
  });
  const waiting = el('div', {}, el('h2', {}, 'Waiting for you'), cards.element);
  onChange(() => {
    cards.show(daemon.sessions);
    waiting.hidden = !cards.element.childElementCount || location.hash === '#/new';
  }, signal);

  const place = destination();
  /** @type {Map<string, string>} by workspace and agent, a session whose first prompt failed, to be tried again */
  const unprompted = new Map();
  const start = composer(async (prompt) => {
    const { workspace, agent } = place.chosen();
    const create = () => post(`workspaces/${encodeURIComponent(workspace)}/session`, { sessionScope: 'thread', agent });
    const key = `${workspace} ${agent}`;
    const sessionId = unprompted.get(key) ?? /** @type {{ sessionId: string }} */ (await create()).sessionId;
    unprompted.set(key, sessionId);
    await post(inSession(sessionId, 'prompt'), { prompt });
    location.hash = `#/session/${sessionId}`;
  });
  queueMicrotask(() => waiting.hidden && start.input.focus());
  const invitation = [el('h2', {}, 'Start a session'), place.element, start.form];
  const watching = el('p', 'muted', 'Choose a session to follow it. This token can watch, but not prompt.');
  const title = location.hash === '#/new' ? 'New session' : 'Sessions';
  return [
    titleBar(title),
    el('div', 'scroll', el('div', 'page home', waiting, ...(may('prompt') ? invitation : [watching]))),
  ];
}
