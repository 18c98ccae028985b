// The folders that the daemon serves, or on a hub its hosts with theirs.

import { get, isRefusal, post, send, withQuery, workspacePath } from '../daemon/api.js';
import { daemon, may, onChange, roleHint, workspaceName } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { openDialog } from '../ui/feedback.js';
import { dotted, when } from '../ui/format.js';
import { Resource } from '../ui/resource.js';
import { linkTo } from '../ui/route.js';
import { badge, button, field, nothing, sheet, titleBar } from '../ui/widgets.js';
import { WORKSPACE_VIEWS } from '../workspace/frame.js';

/** @type {View} */
export function workspacesView(_, signal) {
  const hint = () => roleHint('admin', 'Adding or removing a workspace');
  if (!daemon.about?.hub) {
    return () => [
      titleBar({ title: 'Workspaces' }, may('admin') && button('Add a workspace', () => askFolder(), '.primary')),
      sheet('Workspaces', '.wide', hint(), h('ul.rows.workspaces', daemon.workspaces.map(row))),
    ];
  }
  /** @type {Resource<{ hosts: Host[] }>} */
  const listing = new Resource(() => get('hosts'));
  onChange(() => daemon.isOnline && listing.refresh(), signal);
  return () => {
    const byHost = Map.groupBy(daemon.workspaces, ({ hostId }) => hostId);
    const sections = (/** @type {{ hosts: Host[] }} */ { hosts }) =>
      hosts.length > 0
        ? hosts.map((host) => hostSection(host, byHost.get(host.id) ?? []))
        : nothing('No host has joined. Create a key with acpd join-key create, and start a daemon with --hub.');
    return [titleBar({ title: 'Hosts and workspaces' }), sheet('Hosts', '.wide', hint(), listing.view(sections))];
  };
}

/**
 * @param {Host} host
 * @param {Workspace[]} workspaces
 * @returns {Child}
 */
function hostSection(host, workspaces) {
  const { id, name, online, lastSeenAt, version, role } = host;
  const action = online
    ? button('Add a workspace', () => askFolder(id), '.quiet')
    : button('Forget', () => askToForget(host), '.quiet.bad');
  return h(
    'section.group.host',
    { key: id, 'aria-label': name },
    h(
      'header',
      h('h2', name),
      online ? badge('Online', 'good') : badge('Offline', 'warn'),
      h(
        'span.muted',
        dotted(
          !online && `last seen ${when(lastSeenAt)}`,
          `acpd ${version}`,
          role !== 'admin' && `allows ${role} at most`,
        ),
      ),
      may('admin') && action,
    ),
    h('ul.rows.workspaces', workspaces.map(row)),
  );
}

/** @param {Host} host */
function askToForget({ id, name }) {
  openDialog({
    title: `Forget ${name}?`,
    body: () =>
      h('p', 'The hub deletes its copy of that host’s history. If the host joins again, it ships all that it has.'),
    confirm: 'Forget',
    isDangerous: true,
    action: () => send('DELETE', `hosts/${encodeURIComponent(id)}`),
  });
}

/**
 * @param {Workspace} workspace
 * @returns {Child}
 */
function row(workspace) {
  const { id, cwd, error, trusted, removable, online } = workspace;
  const link = (/** @type {[string, string]} */ [view, label]) =>
    h('a.button.quiet', { href: linkTo(view, '', { workspace: id }) }, label);
  return h(
    'li',
    { key: id },
    h(
      '.subject',
      h('h2', workspaceName({ ...workspace, host: undefined })),
      online === false && badge('Offline'),
      error && badge('Unavailable', 'bad'),
      !trusted && !error && badge('Not trusted', 'warn'),
    ),
    h('p.muted.path', cwd),
    error && h('p.bad', error),
    h(
      '.choices',
      online !== false && link(['new', 'New task']),
      WORKSPACE_VIEWS.map(link),
      may('admin') && removable && button('Remove', () => askRemoval(workspace), '.quiet.bad'),
    ),
  );
}

/** @param {string} [host] */
function askFolder(host) {
  const typed = { cwd: '' };
  const input = { required: true, placeholder: '/home/me/code/app', autocapitalize: 'off', spellcheck: 'false' };
  openDialog({
    title: 'Add a workspace',
    body: () =>
      field(
        'The folder’s full path, on the daemon’s machine',
        typed.cwd,
        (cwd) => Object.assign(typed, { cwd }),
        input,
      ),
    confirm: 'Add',
    action: () => post(withQuery('workspaces', { host }), { cwd: typed.cwd.trim(), persist: true }),
  });
}

/**
 * @param {Workspace} workspace
 * @param {boolean} [force]
 */
function askRemoval(workspace, force = false) {
  const action = async () => {
    try {
      await send('DELETE', workspacePath(workspace.id), { force });
    } catch (error) {
      if (!isRefusal(error, 'workspace_busy')) throw error;
      askRemoval(workspace, true);
    }
  };
  openDialog({
    title: `Remove ${workspaceName(workspace)}?`,
    body: () =>
      h(
        'p',
        force
          ? 'It has live sessions. Removing it ends their running turns.'
          : workspace.online === false
            ? 'The hub deletes its copy of this workspace’s history.'
            : 'Its files and its history stay, and it can be added again.',
      ),
    confirm: force ? 'End them and remove' : 'Remove',
    isDangerous: true,
    action,
  });
}
