// Calls for a person: the count in the tab's title and, if wanted, a notification.

import { groupOf, keyOf, nameOf, recentSessions, sessionLink } from './daemon/sessions.js';
import { daemon, onChange } from './daemon/state.js';
import { toastFailure } from './ui/feedback.js';

const WANTED_KEY = 'acpd-notify';
export const canNotify = 'Notification' in globalThis && isSecureContext;

export function announceNews() {
  /** @type {Set<string> | undefined} */
  let known;
  onChange(() => {
    if (!daemon.isOnline) return;
    const waiting = recentSessions().filter((session) => groupOf(session) === 'waiting').length;
    document.title = `${waiting > 0 ? `(${waiting}) ` : ''}acpd`;
    const news = recentSessions().flatMap(newsOf);
    for (const { tag, session, body } of news) {
      if (known && !known.has(tag) && wantsNotifications() && !document.hasFocus())
        notify(session, tag, body).catch(toastFailure);
    }
    known = new Set(news.map(({ tag }) => tag));
  });
}

/** @returns {boolean} */
export function wantsNotifications() {
  return canNotify && Notification.permission === 'granted' && localStorage.getItem(WANTED_KEY) === 'true';
}

/** @param {boolean} isWanted */
export async function setNotifications(isWanted) {
  localStorage.setItem(WANTED_KEY, String(isWanted));
  if (!isWanted) return;
  if ((await Notification.requestPermission()) !== 'granted')
    throw new Error('The browser does not allow notifications here.');
  await navigator.serviceWorker?.register('console/worker.js');
}

/**
 * @param {Summary} session
 * @returns {{ tag: string, session: Summary, body: string }[]}
 */
function newsOf(session) {
  const waits = (session.online === false ? [] : session.pendingInteractions).map(({ requestId, title }) => ({
    tag: requestId,
    session,
    body: title ?? 'It waits for you.',
  }));
  if (groupOf(session) !== 'unseen') return waits;
  const body = session.hasTurnError ? 'The turn failed.' : 'The turn has ended.';
  return [{ tag: `${keyOf(session)}@${session.updatedAt}`, session, body }];
}

/**
 * @param {Summary} session
 * @param {string} tag
 * @param {string} body
 */
async function notify(session, tag, body) {
  const options = { body, tag, data: new URL(sessionLink(session), location.href).href, icon: 'console/icon-192.png' };
  const worker =
    matchMedia('(pointer: coarse)').matches && (await navigator.serviceWorker?.getRegistration('console/'));
  if (worker) return worker.showNotification(nameOf(session), options);
  new Notification(nameOf(session), options).onclick = () => {
    location.href = options.data;
    focus();
  };
}
