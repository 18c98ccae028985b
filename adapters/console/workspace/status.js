// The agents of a workspace, the checks before a first prompt, and the MCP servers.

import { get, workspacePath } from '../daemon/api.js';
import { h } from '../ui/dom.js';
import { listOf } from '../ui/format.js';
import { Resource } from '../ui/resource.js';
import { badge } from '../ui/widgets.js';
import { workspaceView } from './frame.js';

/** @type {Map<string, Tone>} */
const TONES = new Map([
  ['ok', 'good'],
  ['connected', 'good'],
  ['running', 'good'],
  ['warning', 'warn'],
  ['connecting', 'warn'],
  ['error', 'bad'],
  ['disconnected', 'bad'],
]);
const CHECK_NAMES = new Map([
  ['workspace_dir', 'Folder'],
  ['cli_entry', 'Program'],
  ['agent_start', 'Last start'],
  ['confinement', 'Path confinement'],
  ['auth', 'Sign-in'],
  ['mcp_discovery', 'MCP discovery'],
]);

export const statusView = workspaceView(async ({ id, error }) => {
  /** @type {{ agents: Agent[] }} */
  const { agents } = await get('agents', { workspace: id });
  const sections = agents.map((agent) => ({ agent, checks: new Resource(() => checksOf(id, agent)) }));
  return () => [
    error && h('p.notice.bad', error),
    sections.map(({ agent: { name, running }, checks }) =>
      h(
        'section.group',
        h('header', h('h2', name), badge(running ? 'Running' : 'Not running', running ? 'good' : 'plain')),
        checks.view((rows) => h('ul.rows.facts', rows)),
      ),
    ),
  ];
});

/**
 * @param {string} workspaceId
 * @param {Agent} agent
 * @returns {Promise<Child>}
 */
async function checksOf(workspaceId, { name: agent }) {
  /** @type {[{ cells: Cell[] }, { servers: Cell[] }]} */
  const [{ cells }, { servers }] = await Promise.all([
    get(`${workspacePath(workspaceId)}/preflight`, { agent }),
    get(`${workspacePath(workspaceId)}/mcp`, { agent }),
  ]);
  const made = listOf(cells).filter(({ status }) => status !== 'not_started');
  return [
    made.map(check),
    listOf(servers).map(({ name, status, mcpStatus, error }) => row(`MCP server ${name}`, mcpStatus ?? status, error)),
  ];
}

/**
 * @param {Cell} cell
 * @returns {Child}
 */
function check({ kind, status, error, hint, detail }) {
  const name =
    CHECK_NAMES.get(kind) ?? String(kind).charAt(0).toUpperCase() + String(kind).slice(1).replaceAll('_', ' ');
  const facts = Object.entries(detail ?? {}).filter(([, value]) => typeof value !== 'object');
  const told = facts.map(([key, value]) =>
    facts.length > 1 || typeof value !== 'string' ? `${key}: ${value}` : value,
  );
  return row(name, status, error ?? hint ?? told.join(', '));
}

/**
 * @param {string} name
 * @param {string} status
 * @param {string | undefined} detail
 * @returns {Child}
 */
function row(name, status, detail) {
  return h(
    'li',
    h('strong', name),
    badge(String(status).replaceAll('_', ' '), TONES.get(status)),
    detail && h('span.muted.detail', String(detail)),
  );
}
