// The frame of a workspace's views. Each is read when it opens, and whenever the reader asks.

import { workspaceName, workspaceOf } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { Resource } from '../ui/resource.js';
import { linkTo } from '../ui/route.js';
import { button, sheet, titleBar } from '../ui/widgets.js';

/** @type {[string, string][]} */
export const WORKSPACE_VIEWS = [
  ['changes', 'Changes'],
  ['files', 'Files'],
  ['status', 'Status'],
  ['audit', 'Audit'],
];

/**
 * @param {(workspace: Workspace, argument: string) => Promise<() => Child>} load
 * @returns {View}
 */
export function workspaceView(load) {
  return ({ name, argument, query }) => {
    const workspace = workspaceOf(query.get('workspace'));
    const content = new Resource(() =>
      workspace ? load(workspace, argument) : Promise.reject(new Error('There is no such workspace.')),
    );
    const tab = (/** @type {[string, string]} */ [view, label]) =>
      h(
        'a',
        { href: linkTo(view, '', { workspace: workspace?.id }), 'aria-current': view === name ? 'page' : undefined },
        label,
      );
    return () => [
      titleBar(
        {
          title: workspace ? workspaceName(workspace) : 'Workspace',
          detail: workspace?.cwd,
          back: ['#/workspaces', 'Back to the workspaces'],
        },
        button('Refresh', () => content.refresh(), '.quiet'),
      ),
      h('nav.tabs', { 'aria-label': 'Workspace' }, WORKSPACE_VIEWS.map(tab)),
      sheet(
        WORKSPACE_VIEWS.find(([view]) => view === name)?.[1] ?? name,
        '.wide',
        content.view((view) => view()),
      ),
    ];
  };
}
