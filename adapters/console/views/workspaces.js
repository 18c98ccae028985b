// The folders that the daemon serves.

import { isRefusal, post, send, workspacePath } from '../daemon/api.js';
import { daemon, may, roleHint, workspaceName } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { openDialog } from '../ui/feedback.js';
import { linkTo } from '../ui/route.js';
import { badge, button, field, sheet, titleBar } from '../ui/widgets.js';
import { WORKSPACE_VIEWS } from '../workspace/frame.js';

/** @type {View} */
export function workspacesView() {
  return () => [
    titleBar({ title: 'Workspaces' }, may('admin') && button('Add a workspace', askFolder, '.primary')),
    sheet(
      'Workspaces',
      '.wide',
      roleHint('admin', 'Adding or removing a workspace'),
      h('ul.rows.workspaces', daemon.workspaces.map(row)),
    ),
  ];
}

/**
 * @param {Workspace} workspace
 * @returns {Child}
 */
function row(workspace) {
  const { id, cwd, error, trusted, removable } = workspace;
  const link = (/** @type {[string, string]} */ [view, label]) =>
    h('a.button.quiet', { href: linkTo(view, '', { workspace: id }) }, label);
  return h(
    'li',
    { key: id },
    h(
      '.subject',
      h('h2', workspaceName(workspace)),
      error && badge('Unavailable', 'bad'),
      !trusted && !error && badge('Not trusted', 'warn'),
    ),
    h('p.muted.path', cwd),
    error && h('p.bad', error),
    h(
      '.choices',
      link(['new', 'New task']),
      WORKSPACE_VIEWS.map(link),
      may('admin') && removable && button('Remove', () => askRemoval(workspace), '.quiet.bad'),
    ),
  );
}

function askFolder() {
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
    action: () => post('workspaces', { cwd: typed.cwd.trim(), persist: true }),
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
          : 'Its files and its history stay, and it can be added again.',
      ),
    confirm: force ? 'End them and remove' : 'Remove',
    isDangerous: true,
    action,
  });
}
