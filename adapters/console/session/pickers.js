// The mode, model, option and command pickers, made from what the agent offers.

import { may } from '../daemon/state.js';
import { listOf } from '../ui/format.js';
import { picker } from '../ui/widgets.js';

/**
 * @param {AgentState | undefined} state
 * @returns {[string, string][]}
 */
export function modeChoices(state) {
  return listOf(state?.modes?.availableModes).map(({ id, name }) => [String(id), String(name ?? id)]);
}

/**
 * @param {AgentState | undefined} state
 * @returns {[string, string][]}
 */
export function modelChoices(state) {
  return listOf(state?.models?.availableModels).map(({ modelId, name }) => [String(modelId), String(name ?? modelId)]);
}

/**
 * Each shows what the daemon says is in force, and so jumps back if a change is refused.
 * @param {import('./model.js').SessionModel} model
 * @returns {Child}
 */
export function settingPickers(model) {
  const { state, mode, model: modelId } = model.overview.value ?? {};
  const options = listOf(state?.configOptions).filter(({ category }) => category !== 'mode' && category !== 'model');
  const ofOption = (/** @type {ConfigOption} */ { id, name, currentValue, options: values }) => {
    const choices = listOf(values).flatMap((entry) => entry.options ?? [entry]);
    const set = (/** @type {string} */ value) => model.configure('config-option', { configId: id, value });
    return setting(
      String(name ?? id),
      String(currentValue),
      choices.map((choice) => [String(choice.value), `${name ?? id}: ${choice.name ?? choice.value}`]),
      set,
    );
  };
  return [
    setting('Mode', mode ?? '', modeChoices(state), (value) => model.configure('approval-mode', { mode: value })),
    setting('Model', modelId ?? '', modelChoices(state), (value) => model.configure('model', { modelId: value })),
    options.map(ofOption),
  ];
}

/**
 * @param {Command[]} commands
 * @param {import('./composer.js').Draft} draft
 * @returns {Child}
 */
export function commandPicker(commands, draft) {
  /** @type {[string, string][]} */
  const choices = commands.map(({ name }) => [String(name), `/${name}`]);
  const insert = (/** @type {string} */ name) => {
    draft.text = `/${name} ${draft.text}`;
    document.querySelector('textarea')?.focus();
  };
  return choices.length > 0 && picker('Commands', '', [['', '/'], ...choices], insert, { class: 'commands' });
}

/**
 * @param {string} label
 * @param {string} current empty if the agent will choose
 * @param {[string, string][]} choices
 * @param {(value: string) => Promise<void>} set
 * @returns {Child}
 */
function setting(label, current, choices, set) {
  if (choices.length === 0) return undefined;
  /** @type {[string, string][]} */
  const unlisted = choices.some(([value]) => value === current) ? [] : [[current, current || 'Agent’s own']];
  return picker(label, current, [...unlisted, ...choices], set, { disabled: !may('admin') });
}
