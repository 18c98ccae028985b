// The sessions that the inbox can show: the recent ones, older pages, and what a search finds.

import { get, pause, workspacePath } from '../daemon/api.js';
import { keyOf, nameOf, noteListed, recentSessions } from '../daemon/sessions.js';
import { daemon, onChange, workspaceName } from '../daemon/state.js';
import { redraw } from '../ui/dom.js';

/** The daemon pushes this many closed sessions. */
const RECENT_CLOSED = 200;
const PAGE = 500;
const MAX_HITS = 50;
const TYPING_MS = 250;
const SEARCHES_AT_ONCE = 4;

export class SessionFinder {
  isSearching = false;
  #filters;
  /** @type {Map<string, Summary>} */
  #older = new Map();
  /** @type {string | undefined} empty before the first page, and absent after the last */
  #cursor = '';
  /** @type {Map<string, { session: Summary, snippet: string }>} */
  #hits = new Map();
  /** @type {string[]} the workspaces whose hits are not all there */
  #partial = [];
  #round = 0;

  /**
   * @param {{ text: string, workspace: string }} filters
   * @param {AbortSignal} signal
   */
  constructor(filters, signal) {
    this.#filters = filters;
    onChange(() => this.#followRecent(), signal);
    this.restart();
  }

  /** Call it when a filter has changed. */
  async restart() {
    const [round, text] = [++this.#round, this.#filters.text.trim()];
    [this.#older, this.#cursor, this.#hits, this.#partial] = [new Map(), '', new Map(), []];
    this.isSearching = text !== '';
    if (!text) return;
    await pause(TYPING_MS);
    const due = daemon.workspaces.filter(({ id }) => !this.#filters.workspace || id === this.#filters.workspace);
    const work = async () => {
      for (let next = due.shift(); next && round === this.#round; next = due.shift())
        await this.#search(next, text, round);
    };
    await Promise.all(Array.from({ length: SEARCHES_AT_ONCE }, work));
    if (round === this.#round) this.isSearching = false;
    redraw();
  }

  /** @returns {Summary[]} the most recently active first */
  sessions() {
    const text = this.#filters.text.trim().toLowerCase();
    const all = new Map([...this.#hits].map(([key, { session }]) => [key, session]));
    for (const session of [...this.#older.values(), ...recentSessions()]) {
      const isHit = all.has(keyOf(session)) || nameOf(session).toLowerCase().includes(text);
      if (isHit && (!this.#filters.workspace || session.workspaceId === this.#filters.workspace))
        all.set(keyOf(session), session);
    }
    return [...all.values()].sort(
      (one, other) => Number(activeAt(other) > activeAt(one)) - Number(activeAt(other) < activeAt(one)),
    );
  }

  /**
   * @param {Summary} session
   * @returns {string | undefined}
   */
  snippetOf(session) {
    return this.#hits.get(keyOf(session))?.snippet;
  }

  /** @returns {string} */
  remark() {
    if (this.isSearching) return 'Searching…';
    return this.#partial.length > 0 ? `There may be more matches in ${this.#partial.join(', ')}.` : '';
  }

  /** @returns {boolean} */
  hasOlder() {
    return this.#cursor !== undefined && daemon.sessions.length >= RECENT_CLOSED;
  }

  async loadOlder() {
    const [round, workspace] = [this.#round, this.#filters.workspace || undefined];
    /** @type {{ sessions: Summary[], nextCursor?: string }} */
    const page = await get('sessions', { limit: PAGE, workspace, cursor: this.#cursor });
    if (round !== this.#round) return;
    for (const session of page.sessions) this.#older.set(keyOf(session), session);
    noteListed(page.sessions);
    this.#cursor = page.nextCursor ?? undefined;
  }

  /** One that the daemon no longer pushes is deleted, unless it has only become too old for that. */
  #followRecent() {
    if (this.#older.size === 0) return;
    const recent = new Map(recentSessions().map((session) => [keyOf(session), session]));
    const oldest = daemon.sessions.findLast(({ isLive }) => !isLive);
    for (const [key, session] of this.#older) {
      if (oldest && activeAt(session) > activeAt(oldest) && !recent.has(key)) this.#older.delete(key);
    }
    for (const [key, session] of recent) this.#older.set(key, session);
  }

  /**
   * @param {Workspace} workspace
   * @param {string} text
   * @param {number} round
   */
  async #search(workspace, text, round) {
    /** @type {Promise<{ results: { session: Summary, snippet: string }[], incomplete?: boolean }>} */
    const search = get(`${workspacePath(workspace.id)}/sessions/search`, { q: text, maxResults: MAX_HITS });
    const { results, incomplete } = await search.catch(() => ({ results: [], incomplete: true }));
    if (round !== this.#round) return;
    for (const hit of results) this.#hits.set(keyOf(hit.session), hit);
    if (incomplete || results.length === MAX_HITS) this.#partial.push(workspaceName(workspace));
    redraw();
  }
}

/**
 * @param {Summary} session
 * @returns {string}
 */
function activeAt({ updatedAt, createdAt }) {
  return updatedAt ?? createdAt;
}
