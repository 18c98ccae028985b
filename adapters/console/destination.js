// The workspace and the agent of a new session.

import { get } from './api.js';
import { daemon, workspaceName } from './daemon.js';
import { attempt, el, fill } from './dom.js';

/** @returns {{ element: HTMLElement, chosen: () => { workspace: string, agent?: string } }} */
export function destination() {
  const option = (/** @type {Workspace} */ workspace) =>
    el('option', { value: workspace.id, selected: workspace.primary }, workspaceName(workspace));
  const workspaces = el('select', { id: 'workspace' }, ...daemon.workspaces.map(option));
  const agents = el('select', { id: 'agent' });
  const workspaceField = el('span', {}, el('label', { htmlFor: 'workspace' }, 'Workspace'), workspaces);
  const agentField = el('span', { hidden: true }, el('label', { htmlFor: 'agent' }, 'Agent'), agents);
  const folder = el('p', 'muted');
  workspaceField.hidden = daemon.workspaces.length < 2;
  const nameFolder = () => {
    folder.textContent = `The agent works in ${daemon.workspaces.find(({ id }) => id === workspaces.value)?.cwd}.`;
  };
  workspaces.onchange = nameFolder;
  nameFolder();
  attempt(async () => {
    /** @type {{ agents: Agent[] }} */
    const { agents: all } = await get('agents');
    fill(agents, ...all.map(({ name, error }) => el('option', { value: name }, error ? `${name} (missing)` : name)));
    agentField.hidden = all.length < 2;
  });
  return {
    element: el('div', {}, folder, el('div', 'destination', workspaceField, agentField)),
    chosen: () => ({ workspace: workspaces.value, agent: agents.value || undefined }),
  };
}
