// Syncing, merging and discarding a worktree, and what to do when that is refused.

import { isRefusal, post, sessionPath } from '../daemon/api.js';
import { nameOf, sessionLink } from '../daemon/sessions.js';
import { may } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { fileList, openDialog, toast } from '../ui/feedback.js';
import { counted } from '../ui/format.js';
import { button, field } from '../ui/widgets.js';

export class WorktreeActions {
  #session;
  #path;
  #base;
  #refresh;
  /** @type {Child} what came of the last action */
  outcome;

  /**
   * @param {Summary} session
   * @param {() => Promise<void>} refresh
   */
  constructor(session, refresh) {
    this.#session = session;
    this.#path = sessionPath(session);
    this.#base = session.worktree?.baseBranch ?? 'the base';
    this.#refresh = refresh;
  }

  /** @returns {Child} */
  view() {
    if (!may('admin')) return undefined;
    return h(
      '.choices',
      button('Merge', () => this.#askMerge(), '.primary'),
      button('Sync', () => this.#sync()),
      button('Discard', () => this.#askDiscard([])),
    );
  }

  #askMerge() {
    const typed = { message: nameOf(this.#session) };
    const body = () =>
      field('Commit message', typed.message, (message) => Object.assign(typed, { message }), { required: true });
    const action = async () => {
      try {
        /** @type {{ commit: string, branch: string, files: string[] }} */
        const { commit, branch, files } = await post(`${this.#path}/merge`, typed);
        this.outcome = h(
          'p.notice.good',
          { role: 'status' },
          `Merged ${counted(files.length, 'file')} into ${branch} as ${commit.slice(0, 8)}.`,
        );
        await this.#refresh();
      } catch (error) {
        if (!isRefusal(error, 'merge_conflict')) throw error;
        const advice = `Sync brings ${this.#base} into the worktree and marks each conflict in its file. Once the marks are edited away, merge again.`;
        this.outcome = explained(
          `Nothing was merged: ${error.message}`,
          error.files,
          advice,
          button('Sync now', () => this.#sync()),
        );
      }
    };
    openDialog({ title: `Merge into ${this.#base}, as one commit`, body, confirm: 'Merge', action });
  }

  async #sync() {
    /** @type {{ conflicts: string[] }} */
    const { conflicts } = await post(`${this.#path}/sync`);
    await this.#refresh();
    const cause = `These files were changed both here and on ${this.#base}:`;
    const advice =
      'Most hold both versions now, between <<<<<<< and >>>>>>>. Edit them in the worktree or leave that to the agent, and then merge.';
    this.outcome =
      conflicts.length > 0 &&
      explained(
        cause,
        conflicts,
        advice,
        button('Ask the agent to resolve them', () => this.#delegate()),
      );
    if (conflicts.length === 0) toast(`The worktree has all of ${this.#base}.`);
  }

  /** The daemon tells the agent which files they are. */
  async #delegate() {
    await post(`${this.#path}/resume`);
    await post(`${this.#path}/prompt`, {
      prompt: [{ type: 'text', text: 'Resolve the merge conflicts, keeping what both sides meant to do.' }],
    });
    location.hash = sessionLink(this.#session);
  }

  /** @param {string[]} unmerged the files that the user has been told would be lost */
  #askDiscard(unmerged) {
    const force = unmerged.length > 0;
    const action = async () => {
      try {
        await post(`${this.#path}/discard`, { force });
        location.hash = sessionLink(this.#session);
      } catch (error) {
        if (!isRefusal(error, 'unmerged_work')) throw error;
        this.#askDiscard(error.files);
      }
    };
    const body = () =>
      force
        ? [h('p', 'This work is not merged, and would be lost for good:'), fileList(unmerged)]
        : h('p', 'Its folder and its branch go, and the session is closed. The conversation stays.');
    openDialog({
      title: 'Discard the worktree?',
      body,
      confirm: force ? 'Discard and lose that work' : 'Discard',
      isDangerous: true,
      action,
    });
  }
}

/**
 * @param {string} cause
 * @param {string[]} files
 * @param {string} advice
 * @param {Child} action
 * @returns {Child}
 */
function explained(cause, files, advice, action) {
  return h('.notice.warn', { role: 'alert' }, h('p', cause), fileList(files), h('p', advice), h('.choices', action));
}
