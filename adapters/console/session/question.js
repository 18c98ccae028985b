// One question of the agent, as a part of a form. What it shows as chosen is what is sent.

import { h } from '../ui/dom.js';
import { listOf } from '../ui/format.js';
import { valueIn } from '../ui/widgets.js';

let count = 0;

export class QuestionField {
  #question;
  #name = `answer-${count++}`;
  /** @type {Set<string>} */
  #chosen = new Set();
  #isOwnChosen;
  #ownText = '';

  /** @param {Question} question */
  constructor(question) {
    this.#question = question;
    this.#isOwnChosen = listOf(question.options).length === 0;
  }

  /** @returns {[string, string]} its key and its text */
  answer() {
    const own = this.#isOwnChosen ? this.#ownText.trim() : '';
    return [this.#question.answerKey, [...this.#chosen, own].filter(Boolean).join(', ')];
  }

  /** @returns {Child} */
  view() {
    const { question, header, multiSelect, options } = this.#question;
    const title = String(question ?? header ?? 'Your answer');
    const box = (/** @type {boolean} */ checked, /** @type {() => void} */ onchange) =>
      h('input', { type: multiSelect ? 'checkbox' : 'radio', name: this.#name, checked, onchange });
    const choices = listOf(options).map(({ label, description }) => {
      const [text, isChosen] = [String(label), this.#chosen.has(String(label))];
      const words = h('span', text, description && h('small.muted', String(description)));
      return h(
        'label.check',
        box(isChosen, () => this.#choose(text, !isChosen)),
        words,
      );
    });
    const oninput = (/** @type {Event} */ event) => {
      this.#ownText = valueIn(event);
      this.#chooseOwn(true);
    };
    const hasChoices = choices.length > 0;
    const other =
      hasChoices &&
      h(
        'label.check',
        box(this.#isOwnChosen, () => this.#chooseOwn(!this.#isOwnChosen)),
        h('span', 'Other'),
      );
    const props = { type: 'text', value: this.#ownText, oninput, 'aria-label': hasChoices ? 'Your own answer' : title };
    const own = h('input', { ...props, class: this.#isOwnChosen ? undefined : 'unused' });
    return h('fieldset.question', h('legend', title), choices, h('.own', other, own));
  }

  /**
   * @param {string} label
   * @param {boolean} isChosen
   */
  #choose(label, isChosen) {
    if (!this.#question.multiSelect) [this.#chosen, this.#isOwnChosen] = [new Set(), false];
    if (isChosen) this.#chosen.add(label);
    else this.#chosen.delete(label);
  }

  /** @param {boolean} isChosen */
  #chooseOwn(isChosen) {
    this.#isOwnChosen = isChosen;
    if (!this.#question.multiSelect) this.#chosen.clear();
  }
}
