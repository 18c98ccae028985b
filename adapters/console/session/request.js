// The card on which a person allows a tool call, or answers the agent. One shows at a time, and it does not scroll away.

import { isRefusal, post, sessionPath } from '../daemon/api.js';
import { pathIn } from '../daemon/sessions.js';
import { daemon, may, onChange, roleHint } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { fileList, problem, toast } from '../ui/feedback.js';
import { listOf, visible } from '../ui/format.js';
import { steadyButton } from '../ui/steady.js';
import { QuestionField } from './question.js';
import { ToolDetails } from './tool.js';

const ORDER = ['allow_once', 'allow_always', 'reject_once', 'reject_always'];

/** @type {Map<string, Card>} they keep what was typed while another session is looked at */
const cards = new Map();
onChange(() => {
  const open = new Set(
    daemon.sessions.flatMap((session) => session.pendingInteractions.map(({ requestId }) => requestId)),
  );
  for (const id of cards.keys()) if (!open.has(id)) cards.delete(id);
});

/**
 * @param {Summary} session
 * @returns {Child} the card of its oldest open request
 */
export function requestCard(session) {
  const [request, ...others] = session.pendingInteractions;
  if (!request) return undefined;
  const card = cards.get(request.requestId) ?? new Card(session, request);
  cards.set(request.requestId, card);
  return card.view(others.length);
}

class Card {
  #session;
  #route;
  #request;
  #fields;
  #details;
  #isAnswered = false;
  /** @type {unknown} */
  #failure;

  /**
   * @param {Summary} session
   * @param {Interaction} request
   */
  constructor(session, request) {
    this.#route = `${sessionPath(session)}/permission/${encodeURIComponent(request.requestId)}`;
    this.#session = session;
    this.#request = request;
    this.#fields = listOf(request.questions).map((question) => new QuestionField(question));
    this.#details = new ToolDetails({ content: request.action?.content, rawInput: request.action?.input });
  }

  /**
   * @param {number} behind how many more wait
   * @returns {Child}
   */
  view(behind) {
    const { requestId, title, options, action, questions } = this.#request;
    const kind = questions ? 'The agent has a question' : 'Approval needed';
    const choice = (/** @type {VoteOption} */ option) => {
      const isReady = daemon.isOnline && !this.#isAnswered && this.#details.isLoaded();
      const selector = option.kind === 'allow_once' ? 'button.primary' : 'button';
      return steadyButton(
        selector,
        { key: option.optionId, isReady, action: () => this.#vote(option) },
        option.label || option.optionId,
      );
    };
    const choices = options.toSorted((one, other) => ORDER.indexOf(one.kind) - ORDER.indexOf(other.kind)).map(choice);
    const shownPaths = listOf(action?.content).map(({ path }) => path);
    const otherPaths = listOf(action?.locations)
      .map(({ path }) => path)
      .filter((path) => !shownPaths.includes(path));
    const link = questions?.length === 0 && title?.match(/\shttps?:\/\/\S+$/)?.[0].trim();
    const isTitleAsked = questions?.some(({ question }) => question === title);
    const content = h(
      '.details',
      { tabindex: 0, role: 'group', 'aria-label': 'What is asked' },
      !isTitleAsked && h('h2', visible(title ?? action?.type ?? 'A tool call')),
      this.#details.view(this.#session),
      fileList(otherPaths.map((path) => visible(pathIn(path, this.#session)))),
      this.#fields.map((field) => field.view()),
      link && h('a', { href: link, target: '_blank', rel: 'noreferrer' }, 'Open this link'),
    );
    return h(
      'section.request',
      { key: requestId, 'aria-label': questions ? 'Question' : 'Approval' },
      h('p.kind', { role: 'alert' }, kind, behind > 0 && h('span.muted', ` · ${behind} more waiting`)),
      content,
      problem(this.#failure),
      may('admin') ? h('.choices', choices) : roleHint('admin', 'Answering'),
    );
  }

  /** @param {VoteOption} option */
  async #vote({ optionId, kind }) {
    const answers = kind.startsWith('allow') ? this.#fields.map((field) => field.answer()) : [];
    // The daemon knows which fields of a form are optional. Other questions all need an answer.
    if (optionId !== 'accept' && answers.some(([, text]) => !text)) {
      this.#failure = 'Answer each question first.';
      return;
    }
    [this.#isAnswered, this.#failure] = [true, undefined];
    try {
      await post(this.#route, {
        outcome: { outcome: 'selected', optionId },
        answers: answers.length > 0 ? Object.fromEntries(answers) : undefined,
      });
    } catch (error) {
      if (isRefusal(error, 'permission_not_pending')) toast('That request was settled before your answer came.');
      else [this.#isAnswered, this.#failure] = [false, error];
    }
  }
}
