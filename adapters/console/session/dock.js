// What stands below the conversation: the open request, the queue and the composer.

import { send } from '../daemon/api.js';
import { daemon, may, roleHint } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { problem } from '../ui/feedback.js';
import { listOf } from '../ui/format.js';
import { steadyButton } from '../ui/steady.js';
import { badge, button, checkbox } from '../ui/widgets.js';
import { Draft, draftBox } from './composer.js';
import { commandPicker, settingPickers } from './pickers.js';
import { requestCard } from './request.js';
import { redo } from './undo.js';

export class Dock {
  #model;
  #draft;
  #onSent;
  #isSending = false;
  /** @type {unknown} */
  #failure;

  /**
   * @param {import('./model.js').SessionModel} model
   * @param {string} sessionId
   * @param {() => void} onSent
   */
  constructor(model, sessionId, onSent) {
    this.#model = model;
    this.#draft = new Draft(sessionId);
    this.#onSent = onSent;
  }

  /**
   * @param {Summary} session
   * @returns {Child}
   */
  view(session) {
    const model = this.#model;
    if (session.online === false) {
      const absence = `${session.host} is offline, or does not have this session any more. This is what the hub has of it.`;
      return h('footer.dock', h('p.notice.warn', { role: 'status' }, absence));
    }
    const queued = listOf(model.queue.value?.pendingPrompts).filter(({ state }) => state === 'queued');
    const canRedo = model.checkpoints.value?.canRedo && !session.hasActivePrompt && may('admin');
    const allowLoss = (/** @type {boolean} */ allowContextLoss) => Object.assign(model, { allowContextLoss });
    return h(
      'footer.dock',
      requestCard(session),
      queued.length > 0 &&
        h(
          'ul.queue',
          { 'aria-label': 'Queued prompts' },
          queued.map((prompt) => this.#queued(prompt)),
        ),
      canRedo &&
        h(
          '.redo',
          h('span.muted', 'The last undo can be taken back.'),
          button('Redo', () => redo(model), '.quiet'),
        ),
      problem(this.#failure),
      model.mayLoseMemory &&
        checkbox('Go on without the agent’s memory of this session', model.allowContextLoss, allowLoss),
      may('prompt')
        ? this.#composer(session)
        : [h('.pickers', settingPickers(model)), roleHint('prompt', 'Prompting or stopping')],
      may('prompt') && roleHint('admin', 'Approving, undoing, or switching the mode or model'),
    );
  }

  /**
   * @param {Summary} session
   * @returns {Child}
   */
  #composer({ hasActivePrompt, isLive }) {
    const [model, draft] = [this.#model, this.#draft];
    const running = listOf(model.queue.value?.pendingPrompts).find(({ state }) => state === 'running');
    // It stops the turn that the person has seen, and never one that has begun since.
    const stop = running && { key: running.promptId, isReady: daemon.isOnline, action: () => this.#withdraw(running) };
    const commands = commandPicker(listOf(model.commands.value?.availableCommands), draft);
    const actions = h(
      '.actions',
      hasActivePrompt && stop && steadyButton('button', stop, 'Stop'),
      hasActivePrompt && button('Queue', () => this.#send('prompt')),
      h('button.primary', hasActivePrompt ? 'Steer' : 'Send'),
    );
    const idle = isLive ? 'Message the agent' : 'Message the agent; this reopens the session';
    const box = draftBox(
      draft,
      hasActivePrompt ? 'Steer this turn, or queue the next' : idle,
      h('.pickers', settingPickers(model), commands),
      actions,
    );
    return h('form', { onsubmit: () => this.#send(hasActivePrompt ? 'steer' : 'prompt') }, box);
  }

  /**
   * @param {PendingPrompt} prompt
   * @returns {Child}
   */
  #queued(prompt) {
    const remove = { key: 'remove', isReady: daemon.isOnline, action: () => this.#withdraw(prompt) };
    return h(
      'li',
      { key: prompt.promptId },
      badge('Queued'),
      h('span.name', prompt.text),
      may('prompt') && steadyButton('button.quiet', remove, 'Remove'),
    );
  }

  /** @param {PendingPrompt} prompt */
  async #withdraw({ promptId }) {
    await send('DELETE', `${this.#model.path}/pending-prompts/${encodeURIComponent(promptId)}`);
  }

  /** @param {'prompt' | 'steer'} way */
  async #send(way) {
    if (this.#draft.isEmpty() || this.#isSending) return;
    [this.#isSending, this.#failure] = [true, undefined];
    try {
      await this.#model.reopen();
      await this.#draft.send(this.#model.overview.value?.promptCapabilities, (blocks) => this.#model[way](blocks));
      this.#onSent();
    } catch (error) {
      this.#failure = error;
    }
    this.#isSending = false;
  }
}
