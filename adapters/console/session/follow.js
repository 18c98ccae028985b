// A session's events: its history, then the live ones, across lost connections and restarts.

import { get, inSession, listen, pause, Refusal } from '../api.js';
import { daemon } from '../daemon.js';

const RETRY_MS = 400;

/**
 * @typedef {object} Reader
 * @property {() => void} reset the events start again from the first
 * @property {(events: SessionEvent[]) => void} receive
 */

/**
 * Resolves when `signal` aborts, and rejects if there is no such session, or it cannot be read.
 * @param {string} sessionId
 * @param {Reader} reader
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export async function follow(sessionId, reader, signal) {
  /** @type {{ after: number, epoch: string, updatedAt?: string } | undefined} */
  let position;
  while (!signal.aborted) {
    const summary = daemon.sessions.find((session) => session.sessionId === sessionId);
    // A session may have been reopened and closed again, unseen.
    if (daemon.isOnline && (!position || (!summary?.isLive && summary?.updatedAt !== position.updatedAt))) {
      const history = await historyOf(sessionId);
      if (history && !signal.aborted) {
        reader.reset();
        reader.receive([...history.compactedReplay, ...history.liveJournal]);
        position = { after: history.lastEventId, epoch: history.eventEpoch, updatedAt: summary?.updatedAt };
        continue;
      }
    }
    if (position && summary?.isLive && !signal.aborted) {
      const [from, connection] = [position, new AbortController()];
      const receive = (/** @type {SessionEvent[]} */ events) => {
        if (events.some(({ type }) => type === 'state_resync_required' || type === 'stream_error')) {
          position = undefined;
          return connection.abort();
        }
        from.after = events.at(-1)?.id ?? from.after;
        reader.receive(events);
      };
      await listen(
        { session: sessionId, after: String(from.after), epoch: from.epoch },
        receive,
        AbortSignal.any([signal, connection.signal]),
      );
    }
    await pause(RETRY_MS);
  }
}

/**
 * @param {string} sessionId
 * @returns {Promise<SessionHistory | undefined>} nothing if the daemon cannot be reached
 */
async function historyOf(sessionId) {
  try {
    return await get(inSession(sessionId, 'history'));
  } catch (error) {
    if (error instanceof Refusal && [404, 500].includes(error.status)) throw error;
    return undefined;
  }
}
