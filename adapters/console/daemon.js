// What the page knows of the daemon: who the user is, the sessions, and whether it can be reached.

import { get, listen, pause, Refusal } from './api.js';

const RETRY_MS = 700;
const ROLES = ['watch', 'prompt', 'admin'];

export const daemon = {
  /** @type {About | undefined} */
  about: undefined,
  /** @type {Summary[]} those that wait for a person first */
  sessions: [],
  /** @type {Workspace[]} */
  workspaces: [],
  isOnline: false,
};

const changes = new EventTarget();

/**
 * Calls `listener` now and after each change.
 * @param {() => void} listener
 * @param {AbortSignal} [signal]
 */
export function onChange(listener, signal) {
  changes.addEventListener('change', listener, { signal });
  listener();
}

/**
 * @param {Role} role
 * @returns {boolean}
 */
export function may(role) {
  return ROLES.indexOf(daemon.about?.role ?? 'watch') >= ROLES.indexOf(role);
}

/**
 * @param {Workspace} workspace
 * @returns {string} its given name, or that of its folder, or its path if another folder has that name too
 */
export function workspaceName({ cwd, displayName }) {
  const folderOf = (/** @type {string} */ path) => path.split('/').at(-1) || '/';
  const namesakes = daemon.workspaces.filter((other) => folderOf(other.cwd) === folderOf(cwd));
  return displayName ?? (namesakes.length > 1 ? cwd : folderOf(cwd));
}

/**
 * @param {Summary} session
 * @returns {string} its workspace and its agent, as far as the daemon has several
 */
export function placeOf({ workspaceId, agent }) {
  const workspace = daemon.workspaces.length > 1 && daemon.workspaces.find(({ id }) => id === workspaceId);
  const hasOtherAgents = daemon.sessions.some((other) => other.agent !== agent);
  return [workspace && workspaceName(workspace), hasOtherAgents && agent].filter(Boolean).join(' · ');
}

/**
 * Stays connected for as long as the page is open.
 * @param {() => Promise<void>} signIn resolves once the user has given a token
 * @returns {Promise<never>}
 */
export async function stayConnected(signIn) {
  for (;;) {
    try {
      daemon.about = await get('daemon');
      await listen({}, (/** @type {{ sessions: Summary[], workspaces: Workspace[] }[]} */ [list]) => {
        const waits = (/** @type {Summary} */ session) => Number(session.pendingInteractions.length > 0);
        daemon.sessions = list?.sessions.toSorted((one, other) => waits(other) - waits(one)) ?? [];
        daemon.workspaces = list?.workspaces ?? [];
        setOnline(true);
      });
    } catch (error) {
      if (error instanceof Refusal && error.status === 401) {
        await signIn();
        continue;
      }
    }
    setOnline(false);
    await pause(RETRY_MS);
  }
}

/** @param {boolean} isOnline */
function setOnline(isOnline) {
  daemon.isOnline = isOnline;
  changes.dispatchEvent(new Event('change'));
}
