// Renaming, closing, reopening, exporting and deleting a session.

import { post, Refusal, send, workspacePath } from '../daemon/api.js';
import { nameOf } from '../daemon/sessions.js';
import { may, roleHint } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { fileList, openDialog } from '../ui/feedback.js';
import { button, field, icon } from '../ui/widgets.js';

const FORMATS = { md: 'Markdown', html: 'HTML', json: 'JSON' };

/** @typedef {import('./model.js').SessionModel} SessionModel */

/**
 * @param {SessionModel} model
 * @param {Summary} session
 * @returns {Child}
 */
export function sessionMenu(model, session) {
  const item = (/** @type {string} */ label, /** @type {() => unknown} */ action) => button(label, action, '.quiet');
  const hide = (/** @type {Event} */ { currentTarget }) => /** @type {HTMLElement} */ (currentTarget).hidePopover();
  return [
    h('button.quiet', { type: 'button', 'aria-label': 'More actions', popovertarget: 'menu' }, icon('more')),
    h(
      '.menu',
      { id: 'menu', popover: 'auto', onclick: hide },
      may('prompt') && [
        item('Rename', () => askName(model, session)),
        session.isLive ? item('Close', () => close(model, session)) : item('Reopen', () => model.reopen()),
      ],
      Object.entries(FORMATS).map(([format, name]) =>
        item(`Export as ${name}`, () => download(model, session, format)),
      ),
      may('admin') && button('Delete', () => askDeletion(session, []), '.quiet.bad'),
      roleHint('prompt', 'Renaming or closing'),
      roleHint('admin', 'Deleting'),
    ),
  ];
}

/**
 * @param {SessionModel} model
 * @param {Summary} session
 */
function askName(model, session) {
  const typed = { displayName: nameOf(session) };
  const input = {
    required: true,
    maxlength: 256,
    ref: (/** @type {HTMLElement} */ element) => /** @type {HTMLInputElement} */ (element).select(),
  };
  const action = async () => {
    await model.reopen();
    await send('PATCH', `${model.path}/metadata`, typed);
  };
  const body = () => field('Name', typed.displayName, (displayName) => Object.assign(typed, { displayName }), input);
  openDialog({ title: 'Rename the session', body, confirm: 'Save', action });
}

/**
 * @param {SessionModel} model
 * @param {Summary} session
 */
async function close(model, session) {
  const action = () => send('DELETE', model.path);
  if (!session.hasActivePrompt) return void (await action());
  const body = () => h('p', 'Its running turn is stopped, and its queued prompts are dropped. The history stays.');
  openDialog({ title: 'Close the session?', body, confirm: 'Stop and close', isDangerous: true, action });
}

/**
 * @param {Summary} session
 * @param {string[]} unmerged the files that the user has been told would be lost
 */
function askDeletion(session, unmerged) {
  const action = async () => {
    const wish = { sessionIds: [session.sessionId], force: unmerged.length > 0 };
    /** @type {{ errors: { code: string, error: string, files?: string[] }[] }} */
    const { errors } = await post(`${workspacePath(session.workspaceId)}/sessions/delete`, wish);
    const [refusal] = errors;
    if (refusal?.code === 'unmerged_work' && refusal.files?.length) return askDeletion(session, refusal.files);
    if (refusal) throw new Refusal(409, refusal);
    location.hash = '#/';
  };
  openDialog({
    title: 'Delete the session for good?',
    body: () =>
      unmerged.length > 0
        ? [h('p', 'Its worktree has work that is not merged. Deleting loses it:'), fileList(unmerged)]
        : h('p', 'Its history, its checkpoints and its worktree go. Files in the workspace stay.'),
    confirm: unmerged.length > 0 ? 'Delete and lose that work' : 'Delete',
    isDangerous: true,
    action,
  });
}

/**
 * A plain link could not carry the token.
 * @param {SessionModel} model
 * @param {Summary} session
 * @param {string} format
 */
async function download(model, { sessionId }, format) {
  const href = URL.createObjectURL(await (await send('GET', `${model.path}/export?format=${format}`)).blob());
  Object.assign(document.createElement('a'), { href, download: `acpd-${sessionId}.${format}` }).click();
  URL.revokeObjectURL(href);
}
