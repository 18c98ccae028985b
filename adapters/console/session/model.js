// All that the page knows of one session, and what it can ask of it.

import { get, isRefusal, post, sessionPath } from '../daemon/api.js';
import { lastListed } from '../daemon/sessions.js';
import { daemon, onChange } from '../daemon/state.js';
import { Resource } from '../ui/resource.js';
import { Conversation } from './conversation.js';

/** After an entry of these types, the queue, the settings or the checkpoints may differ. */
const TURNING_POINTS = ['user', 'queued', 'dropped', 'end', 'note', 'lost'];

export class SessionModel {
  /** The agent has refused to reload the session, and the user may choose to go on without its memory. */
  mayLoseMemory = false;
  allowContextLoss = false;
  #name;
  /** As a list has shown it. An offline host gives no overview. */
  #listed;

  /**
   * @param {SessionName} name
   * @param {AbortSignal} signal
   */
  constructor(name, signal) {
    this.#name = name;
    this.#listed = lastListed(name);
    this.path = sessionPath(name);
    /** @type {Resource<Overview>} */
    this.overview = new Resource(() => get(`${this.path}/overview`));
    /** @type {Resource<{ snapshots: RewindPoint[], canRedo: boolean }>} */
    this.checkpoints = new Resource(() => get(`${this.path}/rewind/snapshots`, { turnStats: true }));
    /** @type {Resource<{ pendingPrompts?: PendingPrompt[] }>} */
    this.queue = new Resource(() => this.#getIfLive('pending-prompts'));
    /** @type {Resource<{ availableCommands?: Command[] }>} */
    this.commands = new Resource(() => this.#getIfLive('supported-commands'));
    this.conversation = new Conversation(name, (entries) => this.#takeNews(entries), signal);
    let standing = this.#standing();
    onChange(() => {
      if (standing !== this.#standing() && daemon.isOnline) this.refresh();
      standing = this.#standing();
    }, signal);
  }

  /** @returns {Summary | undefined} */
  summary() {
    return this.#pushedSummary() ?? this.overview.value?.session ?? this.#listed;
  }

  async refresh() {
    await Promise.all(
      [this.overview, this.checkpoints, this.queue, this.commands].map((resource) => resource.refresh()),
    );
  }

  async reopen() {
    if (this.summary()?.isLive) return;
    try {
      await post(`${this.path}/resume`, { allowContextLoss: this.allowContextLoss });
    } catch (error) {
      this.mayLoseMemory ||= isRefusal(error, 'reload_failed');
      throw error;
    }
    await this.overview.refresh();
  }

  /**
   * @param {string} route
   * @param {unknown} body
   */
  async configure(route, body) {
    await this.reopen();
    await post(`${this.path}/${route}`, body).finally(() => this.overview.refresh());
  }

  /** @param {ContentBlock[]} prompt */
  async prompt(prompt) {
    await post(`${this.path}/prompt`, { prompt, allowContextLoss: this.allowContextLoss });
    [this.mayLoseMemory, this.allowContextLoss] = [false, false];
  }

  /** @param {ContentBlock[]} blocks they are a prompt if the turn has ended meanwhile */
  async steer(blocks) {
    const [first, ...content] = blocks;
    if (first?.type !== 'text' || content.some(({ type }) => type !== 'image')) {
      throw new Error('A running turn takes only text with images. Queue this instead.');
    }
    /** @type {{ accepted: boolean }} */
    const { accepted } = await post(`${this.path}/mid-turn-message`, { message: first.text, content });
    if (!accepted) await this.prompt(blocks);
  }

  /** @param {Entry[]} entries */
  #takeNews(entries) {
    this.mayLoseMemory ||= entries.some(({ error }) => error?.code === 'reload_failed');
    if (entries.some(({ type }) => TURNING_POINTS.includes(type))) this.refresh();
    // The agent has taken the session up, and with that its mode is known.
    else if (this.overview.value?.mode === null && this.overview.value.state.modes) this.overview.refresh();
  }

  /**
   * @template Reply
   * @param {string} route
   * @returns {Promise<Partial<Reply>>}
   */
  async #getIfLive(route) {
    return this.#pushedSummary()?.isLive ? get(`${this.path}/${route}`) : {};
  }

  /** @returns {Summary | undefined} */
  #pushedSummary() {
    const { sessionId, workspaceId } = this.#name;
    return daemon.sessions.find(
      (own) => own.sessionId === sessionId && (!workspaceId || own.workspaceId === workspaceId),
    );
  }

  /** @returns {string} it changes whenever the rest should be fetched again */
  #standing() {
    const { isLive, hasActivePrompt, updatedAt, pendingInteractions, online } = this.#pushedSummary() ?? {};
    return [daemon.isOnline, online, isLive, hasActivePrompt, updatedAt, pendingInteractions?.length].join();
  }
}
