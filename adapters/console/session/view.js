// One session: its conversation, what it waits for, and the composer.

import { inSession, post, send } from '../api.js';
import { daemon, may, onChange, placeOf } from '../daemon.js';
import { badge, button, el, fill, titleBar } from '../dom.js';
import { nameOf, stateOf } from '../format.js';
import { approvalCard, cardList } from './approval.js';
import { composer } from './composer.js';
import { follow } from './follow.js';
import { itemList } from './items.js';
import { sessionMenu } from './menu.js';
import { pickers } from './pickers.js';
import { Timeline } from './timeline.js';

const REDRAW_MS = 40;
/** Within this many pixels of the end, the view follows new content. */
const NEAR_END = 80;
const STATE_CHANGES = [
  'approval_mode_changed',
  'model_switched',
  'config_option_update',
  'available_commands_update',
  'replay_complete',
];

/**
 * @param {string} sessionId
 * @param {AbortSignal} signal
 * @returns {Node[]}
 */
export function sessionView(sessionId, signal) {
  let timeline = new Timeline();
  const summary = () => daemon.sessions.find((session) => session.sessionId === sessionId);
  const reopen = async () => void (summary()?.isLive || (await post(inSession(sessionId, 'resume'), {})));

  const [title, state, usage, queue] = [
    el('span', {}, 'Session'),
    el('span'),
    el('span', 'muted usage'),
    el('ul', { className: 'queue', ariaLabel: 'Queued prompts' }),
  ];
  const items = itemList();
  const cards = cardList((request) => approvalCard(sessionId, request, timeline.requests.get(request.requestId)?.call));
  const page = el('div', 'page', items.element, cards.element, queue);
  const scroller = el('div', { className: 'scroll', tabIndex: 0, role: 'region', ariaLabel: 'Session' }, page);
  const scrollToEnd = keepAtEnd(scroller, page, signal);

  const stop = button('Stop', () => send('POST', inSession(sessionId, 'cancel')));
  const settings = pickers(sessionId, (command) => {
    input.value = command + input.value;
    input.focus();
  });
  const submit = async (/** @type {ContentBlock[]} */ prompt) => {
    await reopen();
    await post(inSession(sessionId, 'prompt'), { prompt });
    scrollToEnd();
  };
  const { form, input } = composer(submit, settings.element, stop);
  const footer = el('footer', 'page dock', may('prompt') && form, usage);

  let isDrawDue = false;
  const draw = () => {
    isDrawDue = false;
    items.draw(timeline);
    usage.textContent = timeline.usage;
    drawQueue(queue, sessionId, timeline.queued);
  };
  const receive = (/** @type {SessionEvent[]} */ events) => {
    for (const event of events) timeline.add(event);
    if (events.some(({ type, data }) => STATE_CHANGES.includes(data.update?.sessionUpdate ?? type))) settings.refresh();
    if (!isDrawDue) setTimeout(draw, REDRAW_MS);
    isDrawDue = true;
  };
  const reset = () => {
    timeline = new Timeline();
  };
  follow(sessionId, { reset, receive }, signal).catch((/** @type {import('../api.js').Refusal} */ error) => {
    const note = error.status === 404 ? 'There is no such session. It may have been deleted.' : error.message;
    fill(page, el('p', 'note', note));
    footer.remove();
  });
  onChange(() => {
    const session = summary();
    if (session) title.textContent = [nameOf(session), placeOf(session)].filter(Boolean).join(' · ');
    fill(state, session && badge(...stateOf(session)));
    stop.hidden = !session?.hasActivePrompt;
    cards.show(session ? [session] : []);
  }, signal);
  if (matchMedia('(pointer: fine)').matches) queueMicrotask(() => input.focus());
  return [
    titleBar(
      title,
      state,
      sessionMenu(sessionId, () => title.textContent ?? '', reopen),
    ),
    scroller,
    footer,
  ];
}

/**
 * @param {HTMLElement} list
 * @param {string} sessionId
 * @param {Map<string, string>} queued
 */
function drawQueue(list, sessionId, queued) {
  const ids = [...queued.keys()].join();
  if (list.dataset.ids === ids) return;
  list.dataset.ids = ids;
  const remove = (/** @type {string} */ promptId) =>
    button('Remove', () => send('DELETE', inSession(sessionId, `pending-prompts/${promptId}`)), 'quiet');
  fill(
    list,
    ...[...queued].map(([promptId, text]) =>
      el('li', {}, badge('Queued'), el('span', 'title', text), may('prompt') && remove(promptId)),
    ),
  );
}

/**
 * Follows growing content, until the reader scrolls up.
 * @param {HTMLElement} scroller
 * @param {HTMLElement} content
 * @param {AbortSignal} signal
 * @returns {() => void} follows again
 */
function keepAtEnd(scroller, content, signal) {
  let [isFollowing, lastTop] = [true, 0];
  const scrollToEnd = () => {
    isFollowing = true;
    scroller.scrollTop = scroller.scrollHeight;
  };
  scroller.onscroll = () => {
    const isNearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
    isFollowing = isNearEnd || (isFollowing && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
  };
  const observer = new ResizeObserver(() => isFollowing && scrollToEnd());
  observer.observe(content);
  observer.observe(scroller);
  signal.addEventListener('abort', () => observer.disconnect());
  return scrollToEnd;
}
