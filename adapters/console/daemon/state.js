// What the page knows of the daemon: who the user is, the sessions, and whether it can be reached.

import { h, redraw } from '../ui/dom.js';
import { get, listen, pause, Refusal } from './api.js';

const RETRY_MS = 700;
const ROLES = ['watch', 'prompt', 'admin'];

export const daemon = {
  /** @type {About | undefined} */
  about: undefined,
  /** @type {Summary[]} the live ones and the latest closed ones, the most recently active first */
  sessions: [],
  /** @type {Workspace[]} */
  workspaces: [],
  /** While it is false, all of the above is as it was last heard. */
  isOnline: false,
  isKnown: false,
};

const changes = new EventTarget();

/**
 * @param {() => void} listener
 * @param {AbortSignal} [signal]
 */
export function onChange(listener, signal) {
  changes.addEventListener('change', listener, { signal });
}

/**
 * @param {Role} role
 * @returns {boolean}
 */
export function may(role) {
  return ROLES.indexOf(daemon.about?.role ?? 'watch') >= ROLES.indexOf(role);
}

/**
 * @param {Role} role
 * @param {string} what the start of a sentence, such as `Merging`
 * @returns {Child} why the user cannot do it, if that is so
 */
export function roleHint(role, what) {
  return (
    !may(role) && h('p.muted.hint', `${what} needs the role ${role}, and you are signed in as ${daemon.about?.role}.`)
  );
}

/**
 * @param {string | null | undefined} id
 * @returns {Workspace | undefined} with no id, the primary one, or on a hub one that is online
 */
export function workspaceOf(id) {
  if (id) return daemon.workspaces.find((workspace) => workspace.id === id);
  return daemon.workspaces.find(({ primary, online }) => primary || online) ?? daemon.workspaces[0];
}

/**
 * @param {Workspace} workspace
 * @returns {string} its given name, or that of its folder, or its path if another folder of its host has that name too
 */
export function workspaceName({ cwd, displayName, host, hostId }) {
  const folder = cwd.slice(cwd.lastIndexOf('/'));
  const isNamesake = (/** @type {Workspace} */ other) =>
    other.hostId === hostId && other.cwd !== cwd && other.cwd.endsWith(folder);
  const name = displayName ?? (daemon.workspaces.some(isNamesake) ? cwd : folder.slice(1) || '/');
  return host ? `${host}: ${name}` : name;
}

/** @returns {[string, string][]} the id and the name of each workspace */
export function workspaceChoices() {
  return daemon.workspaces.map((workspace) => [
    workspace.id,
    `${workspaceName(workspace)}${workspace.online === false ? ' (offline)' : ''}`,
  ]);
}

/**
 * Stays connected for as long as the page is open.
 * @param {() => Promise<void>} signIn resolves once the user has given a token that works
 * @returns {Promise<never>}
 */
export async function stayConnected(signIn) {
  for (;;) {
    try {
      daemon.about = await get('daemon');
      await listen({}, receiveList, new AbortController().signal);
    } catch (error) {
      if (error instanceof Refusal && error.status === 401) {
        await signIn();
        continue;
      }
    }
    update({ isOnline: false });
    await pause(RETRY_MS);
  }
}

/** @param {{ sessions: Summary[], workspaces: Workspace[] }} list */
function receiveList({ sessions, workspaces }) {
  update({ sessions, workspaces, isOnline: true, isKnown: true });
}

/** @param {Partial<typeof daemon>} news */
function update(news) {
  Object.assign(daemon, news);
  changes.dispatchEvent(new Event('change'));
  redraw();
}
