// Describes the entries of a conversation.

import { get } from '../daemon/api.js';
import { sessionLink } from '../daemon/sessions.js';
import { may } from '../daemon/state.js';
import { h, memo } from '../ui/dom.js';
import { compact, counted, dotted, listOf, money, visible, when } from '../ui/format.js';
import { Resource } from '../ui/resource.js';
import { badge, button, Folds, lineCounts } from '../ui/widgets.js';
import { exitCodeOf, picture, ToolDetails } from './tool.js';
import { askUndo } from './undo.js';

const STOP_REASONS = new Map([
  ['end_turn', ''],
  ['cancelled', 'Stopped'],
  ['max_tokens', 'The model ran out of tokens'],
  ['refusal', 'The agent refused'],
]);
const UNANSWERED = new Map([
  ['timeout', 'Nobody answered in time'],
  ['withdrawal', 'Withdrawn'],
]);
const STEP_MARKS = new Map([
  ['completed', ['Done', '✓']],
  ['in_progress', ['In progress', '▸']],
]);

/** @typedef {import('../ui/dom.js').Description} Description */

export class EntryList {
  #model;
  #folds = new Folds();
  #cached = memo();
  /** @type {Map<number, Resource<{ content: ContentBlock }>>} */
  #images = new Map();

  /** @param {import('./model.js').SessionModel} model */
  constructor(model) {
    this.#model = model;
  }

  /**
   * @param {Entry[]} entries
   * @returns {Child}
   */
  view(entries) {
    const all = this.#model.conversation.entries;
    const lastEnd = all.findLast(({ type }) => type === 'end')?.key ?? 0;
    const latestPlans = new Map(all.filter(({ type }) => type === 'plan').map(({ promptId, key }) => [promptId, key]));
    const isShown = (/** @type {Entry} */ { type, promptId, key }) =>
      type !== 'plan' || latestPlans.get(promptId) === key;
    const log = { role: 'log', 'aria-label': 'Conversation', 'aria-live': 'off' };
    return h(
      '.entries',
      log,
      entries.filter(isShown).map((entry) => this.#entry(entry, entry.key < lastEnd)),
    );
  }

  /**
   * @param {Entry} entry
   * @param {boolean} isPast its turn has ended
   * @returns {Child}
   */
  #entry(entry, isPast) {
    const { key, type, text = '', by, time } = entry;
    switch (type) {
      case 'user':
        return h(
          'article.user',
          { key },
          h('p.byline', h('strong', by ?? 'User'), ' ', when(time)),
          this.#message(entry),
        );
      case 'agent':
        return h('article.agent', { key }, this.#message(entry));
      case 'thought':
        return this.#folds.view({ key, classes: '.thought' }, h('span.name', 'Thinking'), () => this.#message(entry));
      case 'tool':
        return this.#folds.isOpen(key)
          ? this.#tool(entry, isPast)
          : this.#cached(entry, [isPast], () => this.#tool(entry, isPast));
      case 'plan':
        return h('section.plan', { key }, h('h2', 'Plan'), h('ol', listOf(entry.steps).map(step)));
      case 'decision':
        return decision(entry);
      case 'dropped':
        return h(
          '.notice.warn',
          { key },
          h('p', `This prompt never ran, as ${entry.error?.message ?? 'it was removed from the queue'}:`),
          h('p.text', text),
        );
      case 'lost':
        return h('p.notice.warn', { key }, `The agent goes on without its memory of this session: ${text}`);
      case 'note':
        return h('p.note', { key }, dotted(text, by && `by ${by}`));
      case 'end':
        return this.#turnEnd(entry);
    }
  }

  /**
   * @param {Entry} entry
   * @returns {Child}
   */
  #message({ html, text = '', images = [] }) {
    // The daemon names each image in the text, for readers that cannot show it.
    const words = (/** @type {string} */ all) =>
      images.length > 0 ? all.replace(/\[image(: [\w/+.-]+)?\]/g, '') : all;
    const image = (/** @type {number} */ event) => {
      const update = this.#images.get(event) ?? new Resource(() => get(`${this.#model.path}/updates/${event}`));
      this.#images.set(event, update);
      return update.view(({ content }) => picture(content));
    };
    return [
      html === undefined ? h('p.text', words(text)) : h('section.markdown', { html: words(html) }),
      images.map(image),
    ];
  }

  /**
   * @param {Entry} entry
   * @param {boolean} isPast
   * @returns {Description}
   */
  #tool({ key, call = {} }, isPast) {
    const title = h('span.name', visible(call.title ?? call.kind ?? 'A tool call'));
    const details = () => [
      ToolDetails.of(call).view(this.#model.summary()),
      h('p.muted.none', 'The agent gave no details.'),
    ];
    return this.#folds.view({ key, classes: '.tool' }, [title, badge(...toolState(call, isPast))], details);
  }

  /**
   * @param {Entry} entry
   * @returns {Child}
   */
  #turnEnd({ key, promptId, outcome = '', error, usage, time }) {
    const [session, point] = [
      this.#model.summary(),
      this.#model.checkpoints.value?.snapshots.find((own) => own.promptId === promptId),
    ];
    const { filesChanged = 0, insertions = 0, deletions = 0 } = point?.turnStats ?? {};
    const changes = session &&
      point &&
      filesChanged > 0 && [
        h(
          'a',
          { href: sessionLink(session, 'review', { turn: point.promptId }) },
          `${counted(filesChanged, 'file')} changed `,
          lineCounts(insertions, deletions),
        ),
        may('admin') && button('Undo', () => askUndo(this.#model, point), '.quiet'),
      ];
    const reason = error ? '' : (STOP_REASONS.get(outcome) ?? `The turn ended: ${outcome}`);
    return h(
      '.turn-end',
      { key },
      error && h('p.notice.bad', `${error.code === 'daemon_shutdown' ? 'Interrupted' : 'Failed'}: ${error.message}`),
      h('.facts', reason && h('strong', reason), changes, h('span.muted.usage', dotted(usageText(usage), when(time)))),
    );
  }
}

/**
 * @param {ToolCall} call
 * @param {boolean} isPast
 * @returns {[string, Tone]}
 */
function toolState({ status, rawOutput }, isPast) {
  if (status === 'failed' || (exitCodeOf(rawOutput) ?? 0) !== 0) return ['Failed', 'bad'];
  if (status === 'completed') return ['Done', 'plain'];
  if (isPast) return ['Not finished', 'warn'];
  return status === 'in_progress' ? ['Running', 'busy'] : ['Pending', 'plain'];
}

/**
 * @param {Entry} entry
 * @returns {Child}
 */
function decision({ key, text, outcome = '', decidedBy = '', rule, by }) {
  const isAllowed = outcome.startsWith('allow');
  const verdict = `${isAllowed ? 'Approved' : 'Rejected'}${outcome.endsWith('always') ? ' for good' : ''}`;
  const told = UNANSWERED.get(decidedBy) ?? `${verdict} by ${rule ? `rule ${rule}` : (by ?? 'a person')}`;
  return h('p.note', { key }, h(isAllowed ? 'span.good' : 'span', told), text && `: ${visible(text)}`);
}

/**
 * @param {PlanStep} own
 * @returns {Child}
 */
function step({ content, status }) {
  const [label, mark] = STEP_MARKS.get(status) ?? ['To do', '○'];
  return h(
    'li',
    { class: status === 'completed' ? 'muted' : undefined },
    h('span', { role: 'img', 'aria-label': label }, mark),
    String(content),
  );
}

/**
 * @param {Usage} [usage]
 * @returns {string}
 */
function usageText({ inputTokens, outputTokens, totalTokens, cost } = {}) {
  const parts = [
    inputTokens !== undefined && `${compact(inputTokens)} in`,
    outputTokens !== undefined && `${compact(outputTokens)} out`,
  ];
  const tokens = dotted(...parts) || (totalTokens !== undefined && `${compact(totalTokens)} tokens`);
  return dotted(tokens, cost && money(cost.amount, cost.currency));
}
