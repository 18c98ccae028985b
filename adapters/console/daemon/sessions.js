// How a session is named, and what state it is in for this person.

import { redraw } from '../ui/dom.js';
import { dotted } from '../ui/format.js';
import { linkTo } from '../ui/route.js';
import { daemon, workspaceName, workspaceOf } from './state.js';

/** The tag of a session that only asks an agent what it offers. */
export const PROBE = 'console-probe';
const SEEN_KEY = `acpd-seen:${location.pathname}`;
const MAX_SEEN = 1000;

let seen = storedSeen();
addEventListener('storage', () => {
  seen = storedSeen();
  redraw();
});

/** @type {Map<string, Summary>} the offline sessions that a list has shown */
const listed = new Map();

/** @param {Summary[]} sessions */
export function noteListed(sessions) {
  for (const session of sessions) if (session.online === false) listed.set(session.sessionId, session);
}

/**
 * @param {SessionName} session
 * @returns {Summary | undefined}
 */
export function lastListed({ sessionId, workspaceId }) {
  const session = listed.get(sessionId);
  return !workspaceId || session?.workspaceId === workspaceId ? session : undefined;
}

/** @returns {Summary[]} */
export function recentSessions() {
  return daemon.sessions.filter(({ sourceType }) => sourceType !== PROBE);
}

/**
 * @param {SessionName} session
 * @returns {string}
 */
export function keyOf({ workspaceId, sessionId }) {
  return `${workspaceId}/${sessionId}`;
}

/**
 * @param {Summary} session
 * @returns {string}
 */
export function nameOf(session) {
  return session.displayName || session.firstPrompt || 'New session';
}

/**
 * @param {Summary} session
 * @returns {string} its workspace, agent and worktree
 */
export function placeOf({ workspaceId, workspaceCwd, agent, worktree }) {
  const workspace = workspaceOf(workspaceId);
  const branch = worktree && `${worktree.slug}${worktree.discarded ? ' (discarded)' : ''}`;
  return dotted(workspace ? workspaceName(workspace) : workspaceCwd, agent, branch);
}

/**
 * @param {unknown} path as the agent gives it
 * @param {Summary | undefined} session
 * @returns {string} from the session's folder if it plainly lies there, and else in full
 */
export function pathIn(path, session) {
  const [full, root] = [String(path), `${session?.worktree?.path ?? session?.workspaceCwd}/`];
  const parts = full.slice(root.length).split('/');
  const isInside = full.startsWith(root) && !parts.includes('..') && !parts.includes('');
  return isInside ? parts.join('/') : full;
}

/**
 * @param {SessionName} session
 * @param {string} [view]
 * @param {Record<string, string | undefined>} [query]
 * @returns {string} it names the workspace only where the id alone would not do
 */
export function sessionLink({ sessionId, workspaceId }, view = 'session', query = {}) {
  const hasNamesake = daemon.sessions.some(
    (other) => other.sessionId === sessionId && other.workspaceId !== workspaceId,
  );
  return linkTo(view, sessionId, { workspace: hasNamesake ? workspaceId : undefined, ...query });
}

/**
 * @param {Summary} session
 * @returns {Group}
 */
export function groupOf(session) {
  if (session.online === false) return 'earlier';
  if (session.pendingInteractions.length > 0) return 'waiting';
  if (session.hasActivePrompt) return 'running';
  const isUnseen = (session.updatedAt ?? '') > (seen.sessions[keyOf(session)] ?? seen.since);
  return isUnseen ? 'unseen' : 'earlier';
}

/**
 * @param {Summary} session
 * @returns {[string, Tone]}
 */
export function stateOf(session) {
  const [request] = session.pendingInteractions;
  if (session.error) return ['Damaged', 'bad'];
  if (session.online === false) return ['Offline', 'plain'];
  if (request) return [request.questions ? 'Has a question' : 'Needs approval', 'warn'];
  if (session.hasActivePrompt) return ['Working', 'busy'];
  if (session.hasTurnError) return [session.turnError?.code === 'daemon_shutdown' ? 'Interrupted' : 'Failed', 'bad'];
  if (groupOf(session) === 'unseen') return ['Ended', 'good'];
  return [session.isLive ? 'Idle' : 'Closed', 'plain'];
}

/** @param {Summary[]} sessions */
export function markSeen(sessions) {
  const unseen = sessions.filter((session) => groupOf(session) === 'unseen');
  if (unseen.length === 0) return;
  const marks = {
    ...storedSeen().sessions,
    ...Object.fromEntries(unseen.map((own) => [keyOf(own), own.updatedAt ?? ''])),
  };
  const latestFirst = Object.entries(marks).sort(([, one], [, other]) => other.localeCompare(one));
  seen = {
    since: latestFirst[MAX_SEEN]?.[1] ?? seen.since,
    sessions: Object.fromEntries(latestFirst.slice(0, MAX_SEEN)),
  };
  localStorage.setItem(SEEN_KEY, JSON.stringify(seen));
  redraw();
}

/** @returns {{ since: string, sessions: Record<string, string> }} what ended before `since` counts as seen */
function storedSeen() {
  const stored = localStorage.getItem(SEEN_KEY) ?? JSON.stringify({ since: new Date().toISOString(), sessions: {} });
  localStorage.setItem(SEEN_KEY, stored);
  return JSON.parse(stored);
}
