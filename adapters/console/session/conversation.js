// The entries of a session's conversation, as the daemon folds them: pages from the end, and then each change.

import { get, listen, pause, Refusal, sessionPath } from '../daemon/api.js';
import { redraw } from '../ui/dom.js';

const RETRY_MS = 500;

/** @typedef {{ entries: Entry[], hasEarlier: boolean, lastEventId: number, eventEpoch: string }} Page */
/** @typedef {{ entries?: Entry[], lastEventId?: number, restart?: true, error?: string, notice?: unknown }} News */

export class Conversation {
  /** @type {Entry[]} in the order of their keys */
  entries = [];
  hasEarlier = false;
  isLoaded = false;
  /** @type {unknown} why it cannot be shown, or cannot go on */
  failure;
  #session;
  #onNews;
  /** @type {{ after: number, epoch: string } | undefined} */
  #position;
  /** @type {Promise<void> | undefined} */
  #loading;

  /**
   * @param {SessionName} session
   * @param {(entries: Entry[]) => void} onNews is given those that are new or changed
   * @param {AbortSignal} signal
   */
  constructor(session, onNews, signal) {
    this.#session = session;
    this.#onNews = onNews;
    this.#follow(signal);
  }

  /** @returns {Promise<void>} */
  loadEarlier() {
    const [before, position] = [this.entries[0]?.key, this.#position];
    const load = async () => {
      /** @type {Page} */
      const page = await get(`${sessionPath(this.#session)}/conversation`, { before });
      if (position === this.#position)
        [this.entries, this.hasEarlier] = [page.entries.concat(this.entries), page.hasEarlier];
    };
    this.#loading ??= load().finally(() => {
      this.#loading = undefined;
    });
    return this.#loading;
  }

  /** @param {AbortSignal} signal */
  async #follow(signal) {
    while (!signal.aborted) {
      if (!this.#position) await this.#loadLatest();
      if (this.failure instanceof Refusal && [404, 409, 500].includes(this.failure.status)) return;
      const { sessionId: session, workspaceId: workspace } = this.#session;
      const topic = { session, workspace, conversation: true, ...this.#position };
      if (this.#position && !signal.aborted)
        await listen(topic, (/** @type {News} */ news) => this.#receive(news), signal);
      await pause(RETRY_MS);
    }
  }

  async #loadLatest() {
    try {
      /** @type {Page} */
      const { entries, hasEarlier, lastEventId, eventEpoch } = await get(`${sessionPath(this.#session)}/conversation`);
      Object.assign(this, { entries, hasEarlier, isLoaded: true, failure: undefined });
      this.#position = { after: lastEventId, epoch: eventEpoch };
    } catch (error) {
      this.failure = error;
    }
    redraw();
  }

  /** @param {News} news */
  #receive({ entries = [], lastEventId, restart, error, notice }) {
    this.failure =
      error ?? (notice ? 'The journal cannot be written, so work has stopped. Is the disk full?' : undefined);
    if (restart) this.#position = undefined;
    if (this.#position && lastEventId) this.#position.after = lastEventId;
    for (const entry of entries) {
      const index = this.entries.findLastIndex(({ key }) => key <= entry.key);
      // One that lies before the loaded pages is up to date once its page is fetched.
      if (index < 0 && this.hasEarlier) continue;
      if (this.entries[index]?.key === entry.key) this.entries[index] = entry;
      else this.entries.splice(index + 1, 0, entry);
    }
    this.#onNews(entries);
    redraw();
  }
}
