// Starts a session, and sends its first prompt.

import { get, post, send, sessionPath, workspacePath } from '../daemon/api.js';
import { PROBE, sessionLink } from '../daemon/sessions.js';
import { daemon, may, roleHint, workspaceChoices, workspaceOf } from '../daemon/state.js';
import { Draft, draftBox } from '../session/composer.js';
import { modeChoices, modelChoices } from '../session/pickers.js';
import { h } from '../ui/dom.js';
import { problem, toastFailure } from '../ui/feedback.js';
import { Resource } from '../ui/resource.js';
import { checkbox, picker, sheet, titleBar } from '../ui/widgets.js';

const CHOICES_KEY = `acpd-new-task:${location.pathname}`;

/** @typedef {{ workspace: string, agent: string, mode: string, model: string, hasWorktree: boolean }} Choices */

/** @type {View} */
export function newTaskView({ query }) {
  /** @type {Choices} */
  const choices = {
    workspace: '',
    agent: '',
    hasWorktree: false,
    ...JSON.parse(localStorage.getItem(CHOICES_KEY) ?? '{}'),
    mode: '',
    model: '',
  };
  choices.workspace = (workspaceOf(query.get('workspace') ?? choices.workspace) ?? workspaceOf(null))?.id ?? '';
  const draft = new Draft('new');
  const agents = new Resource(() => agentsOf(choices));
  const offersNow = () => new Resource(() => agents.refresh().then(() => offersOf(choices)));
  let offers = offersNow();
  /** @type {unknown} */
  let failure;

  const choose = (/** @type {Partial<Choices>} */ news) => {
    Object.assign(choices, news);
    if (!('workspace' in news || 'agent' in news)) return;
    Object.assign(choices, { mode: '', model: '' });
    offers = offersNow();
  };
  const submit = async () => {
    failure = undefined;
    await start(choices, draft).catch((error) => {
      failure = error;
    });
  };
  return () => {
    const agent = agents.value?.find(({ name }) => name === choices.agent);
    const settings = h(
      '.settings',
      picker('Workspace', choices.workspace, workspaceChoices(), (workspace) => choose({ workspace })),
      picker('Agent', choices.agent, (agents.value ?? []).map(agentChoice), (name) => choose({ agent: name })),
      picker(
        'Mode',
        choices.mode,
        [['', agent?.mode ?? 'Agent’s own'], ...modeChoices(offers.value)],
        (mode) => choose({ mode }),
        { disabled: !may('admin') },
      ),
      picker(
        'Model',
        choices.model,
        [['', 'Agent’s own'], ...modelChoices(offers.value)],
        (model) => choose({ model }),
        { disabled: !may('admin') },
      ),
    );
    const place = choices.hasWorktree
      ? 'The agent works in a checkout of its own. Your files change only when you merge.'
      : `The agent works directly in ${workspaceOf(choices.workspace)?.cwd ?? 'the workspace'}.`;
    const form = h(
      'form.task',
      { onsubmit: submit },
      draftBox(draft, 'What should the agent do?', h('button.primary', 'Start')),
      problem(failure ?? agent?.error ?? agents.error ?? offers.error),
      settings,
      roleHint('admin', 'Choosing a mode or a model'),
      checkbox('In a git worktree', choices.hasWorktree, (hasWorktree) => choose({ hasWorktree })),
      h('p.muted', place),
    );
    return [
      titleBar({ title: 'New task' }),
      sheet('New task', '', may('prompt') ? form : roleHint('prompt', 'Starting a task')),
    ];
  };
}

/**
 * It also chooses the default agent, unless the chosen one is among them.
 * @param {Choices} choices
 * @returns {Promise<Agent[]>}
 */
async function agentsOf(choices) {
  /** @type {{ agents: Agent[] }} */
  const { agents } = await get('agents', { workspace: choices.workspace });
  if (!agents.some(({ name }) => name === choices.agent)) choices.agent = agents[0]?.name ?? '';
  return agents;
}

/**
 * An agent tells its modes and models only for a session. So one is opened for a moment if it has had none.
 * @param {Choices} choices
 * @returns {Promise<AgentState>}
 */
async function offersOf({ workspace: workspaceId, agent }) {
  if (!may('admin')) return {};
  const known = daemon.sessions.find(
    (own) => own.agent === agent && own.workspaceId === workspaceId && own.firstPrompt && !own.error,
  );
  if (known) return /** @type {Overview} */ (await get(`${sessionPath(known)}/overview`)).state;
  /** @type {{ sessionId: string, state: AgentState }} */
  const { sessionId, state } = await post(`${workspacePath(workspaceId)}/session`, {
    sessionScope: 'thread',
    agent,
    sourceType: PROBE,
  });
  await send('DELETE', sessionPath({ sessionId, workspaceId }));
  return state;
}

/**
 * @param {Choices} choices
 * @param {Draft} draft
 */
async function start({ workspace: workspaceId, agent, mode, model, hasWorktree }, draft) {
  if (draft.isEmpty()) throw new Error('Say what the agent should do.');
  const wishes = {
    sessionScope: 'thread',
    agent: agent || undefined,
    approvalMode: mode || undefined,
    worktree: hasWorktree ? {} : undefined,
  };
  /** @type {{ sessionId: string }} */
  const { sessionId } = await post(`${workspacePath(workspaceId)}/session`, wishes);
  localStorage.setItem(CHOICES_KEY, JSON.stringify({ workspace: workspaceId, agent, hasWorktree }));
  // From here on the session exists, so the draft is its own if anything fails.
  const [session, own] = [{ sessionId, workspaceId }, draft.moveTo(sessionId)];
  try {
    if (model) await post(`${sessionPath(session)}/model`, { modelId: model });
    /** @type {Overview} */
    const { promptCapabilities } = await get(`${sessionPath(session)}/overview`);
    await own.send(promptCapabilities, (prompt) => post(`${sessionPath(session)}/prompt`, { prompt }));
  } catch (error) {
    toastFailure(error);
  }
  location.hash = sessionLink(session);
}

/**
 * @param {Agent} agent
 * @returns {[string, string]}
 */
function agentChoice({ name, error }) {
  return [name, error ? `${name} (missing)` : name];
}
