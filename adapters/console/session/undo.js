// Taking back what turns did to the files, and taking that back in turn.

import { post } from '../daemon/api.js';
import { h } from '../ui/dom.js';
import { fileList, openDialog } from '../ui/feedback.js';
import { counted } from '../ui/format.js';

/** @typedef {{ filesFailed: string[], filesSkipped?: string[] }} Restoration */

/**
 * @param {import('./model.js').SessionModel} model
 * @param {RewindPoint} point
 */
export function askUndo(model, point) {
  const later = (model.checkpoints.value?.snapshots ?? []).filter(
    ({ turnIndex }) => turnIndex > point.turnIndex,
  ).length;
  const files = counted(point.diffStats.filesChanged, 'file');
  openDialog({
    title: later > 0 ? `Undo this turn and the ${counted(later, 'turn')} after it?` : 'Undo this turn?',
    body: () =>
      h(
        'p',
        `This puts back ${files}. A file that someone else has changed since is left alone. The conversation stays, and you can redo.`,
      ),
    confirm: 'Undo',
    action: () => undo(model, point, false),
  });
}

/** @param {import('./model.js').SessionModel} model */
export async function redo(model) {
  /** @type {Restoration} */
  const { filesFailed } = await post(`${model.path}/redo`);
  await model.refresh();
  if (filesFailed.length === 0) return;
  const body = () => [
    h('p', 'These have changed since the undo. Move them aside, and redo again.'),
    fileList(filesFailed),
  ];
  openDialog({ title: 'Some files were left as they are', body });
}

/**
 * @param {import('./model.js').SessionModel} model
 * @param {RewindPoint} point
 * @param {boolean} force
 */
async function undo(model, point, force) {
  /** @type {Restoration} */
  const { filesFailed, filesSkipped = [] } = await post(`${model.path}/rewind`, { promptId: point.promptId, force });
  await model.refresh();
  if (filesFailed.length + filesSkipped.length === 0) return;
  const cause = force
    ? 'These cannot be written:'
    : 'Someone else has changed these too. If you replace them, a redo brings those changes back.';
  openDialog({
    title: 'Some files were left as they are',
    body: () => [
      filesFailed.length > 0 && [h('p', cause), fileList(filesFailed)],
      filesSkipped.length > 0 && [h('p', 'These are too large to have been kept:'), fileList(filesSkipped)],
    ],
    confirm: filesFailed.length > 0 && !force ? 'Replace them' : undefined,
    isDangerous: true,
    action: () => undo(model, point, true),
  });
}
