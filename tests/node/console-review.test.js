// Reviewing, merging and undoing, and the views of a workspace.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { answered, confirm, openSession, openTab, PHONE, pick, press, seen, sendPrompt, visit } from './browser.js';
import { DEMO, SCRIPTED, startDaemon, until } from './harness.js';

const REPOSITORY = { isRepository: true, files: { 'a.txt': 'old\n' } };
const IN_WORKTREE = { ...REPOSITORY, wishes: { worktree: { slug: 'fix' } } };

test('a turn shows what it changed, and can be undone and redone', async (t) => {
  const { daemon, page } = await openSession(t, REPOSITORY);
  await sendPrompt(page, [{ shell: 'echo new > a.txt' }]);
  await visit(page, '1 file changed +1 −1');
  await seen(page, '+new');
  await visit(page, 'Back to the session');
  await press(page, 'Undo');
  await confirm(page, 'Undo');
  await seen(page, 'Undone: 1 file put back');
  assert.equal(daemon.read('a.txt'), 'old\n');
  await press(page, 'Redo');
  await until(async () => daemon.read('a.txt') === 'new\n');

  daemon.sh('echo mine >> a.txt');
  await press(page, 'Undo');
  await confirm(page, 'Undo');
  await page.getByRole('dialog').getByText('Someone else has changed these too').waitFor();
  assert.equal(daemon.read('a.txt'), 'new\nmine\n');
});

test('a conflict is explained, and the worktree is merged once it is synced and resolved', async (t) => {
  const { daemon, sessionId, page } = await openSession(t, IN_WORKTREE);
  const { path } = (await daemon.http('GET', `/session/${sessionId}/status`)).worktree;
  daemon.sh('echo theirs > a.txt', path);
  daemon.sh('echo ours > a.txt && git commit -qam Ours');
  await visit(page, 'Review');
  await seen(page, '+theirs');
  await press(page, 'Merge');
  await confirm(page, 'Merge');
  await page
    .getByRole('alert')
    .filter({ hasText: /Nothing was merged.*a\.txt/ })
    .waitFor();
  await press(page, 'Sync now');
  await seen(page, '+<<<<<<<');
  await press(page, 'Ask the agent to resolve them');
  await answered(page, 'Resolve the merge conflicts');

  daemon.sh('echo both > a.txt', path);
  await page.locator('.turn-end').waitFor();
  await visit(page, 'Review');
  await press(page, 'Merge');
  await page.getByLabel('Commit message').fill('Keep both');
  await confirm(page, 'Merge');
  await seen(page, 'Merged 1 file into main');
  assert.deepEqual([daemon.read('a.txt'), daemon.sh('git log -1 --format=%s')], ['both\n', 'Keep both\n']);
});

test('a discard names the work that it would lose, and asks again', async (t) => {
  const { daemon, sessionId, page } = await openSession(t, IN_WORKTREE);
  const { path } = (await daemon.http('GET', `/session/${sessionId}/status`)).worktree;
  daemon.sh('echo draft > b.txt', path);
  await visit(page, 'Review');
  await press(page, 'Discard');
  await confirm(page, 'Discard');
  await page.getByRole('dialog').getByText('b.txt').waitFor();
  assert.ok(existsSync(join(path, 'b.txt')));
  await confirm(page, 'Discard and lose that work');
  await seen(page, 'fix (discarded)');
  assert.ok(!existsSync(path));
});

test('Changes agrees with git or says what it leaves out, and shows the names on a phone', async (t) => {
  const names = ['both.txt', 'ends.txt', 'huge.txt', 'run.sh', 'untracked-now.txt'];
  const daemon = await startDaemon(t, DEMO, {
    isRepository: true,
    files: Object.fromEntries(names.map((name) => [name, 'one\n'])),
  });
  daemon.sh(`git init -q ../lib && git -C ../lib commit -qm One --allow-empty
    git -c protocol.file.allow=always submodule add -q ../lib lib && ln -s both.txt link && git add -A && git commit -qm More
    git checkout -qb other && echo other > both.txt && git commit -qam Other
    git checkout -q main && echo main > both.txt && git commit -qam Main
    git merge other || true
    git -C lib commit -qm Two --allow-empty && ln -sf ends.txt link && chmod +x run.sh
    printf 'one\\r\\n' > ends.txt && seq 20000 > huge.txt && git rm -q --cached untracked-now.txt
    for n in $(seq 500); do echo $n > z$n; done`);
  const page = await openTab(t, `${daemon.url}/#/changes`, PHONE);
  await seen(page, '507 files changed on main');
  for (const text of ['7 more are left out', 'A merge is under way', 'Changes inside one are left out'])
    await seen(page, text);
  for (const [name, remark] of [
    ['both.txt', 'a conflict that is not resolved'],
    ['ends.txt', 'Only the line ends differ'],
    ['huge.txt', 'Only the start of its diff'],
    ['lib', 'It is a submodule'],
    ['link', 'It is a symbolic link'],
    ['run.sh', 'is now an executable file'],
    ['untracked-now.txt', 'removed from git, but is still on disk'],
  ]) {
    const file = page.locator('.file', { has: page.locator('.name').getByText(name, { exact: true }) });
    await file.getByText(remark).waitFor();
    assert.ok((await file.locator('.name').boundingBox()).width > 120, name);
  }
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
});

test('all of a large file can be read, also past a very long line', async (t) => {
  const text = `${'line\n'.repeat(1500)}${'x'.repeat(600_000)}\nThe last line\n`;
  const daemon = await startDaemon(t, DEMO, { files: { 'docs/a b+c.txt': text } });
  const page = await openTab(t, `${daemon.url}/#/files`);
  await visit(page, 'docs/');
  await visit(page, 'a b+c.txt');
  const last = page.locator('.line', { hasText: 'The last line' });
  await until(async () => (await last.isVisible()) || press(page, 'Show more'));
  assert.equal(await last.locator('.number').textContent(), '1502');
  assert.equal((await page.locator('.line code').allTextContents()).join(''), text.replaceAll('\n', ''));
});

test('among 1,000 audit entries the filters find who approved, with every path', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED, { token: 'owner' });
  const { token } = await daemon.http('POST', '/tokens', { name: 'lead', role: 'admin' });
  const sessionId = await daemon.session();
  const page = await openTab(t, `${daemon.url}/#/session/${sessionId}?token=${token}`);
  const locations = ['one.rs', 'two.rs'].map((name) => ({ path: join(daemon.workspace, name) }));
  await sendPrompt(page, [{ permission: { title: 'Tidy up', locations } }]);
  await press(page, 'allow_once');
  await seen(page, 'Approved by lead');
  for (let n = 0; n < 1000; n++)
    await daemon.http('POST', '/file/write', { path: `../${n}`, content: '', mode: 'create' });

  await page.goto(`${daemon.url}/#/audit`);
  await seen(page, '1002 of 1002 entries');
  await pick(page, 'Kind', 'permission');
  assert.match(await page.locator('.facts > li').textContent(), /Tidy up.*by lead.*one\.rs.*two\.rs/);
  await pick(page, 'Kind', '');
  await page.getByRole('searchbox').fill('TWO.rs');
  await seen(page, '1 of 1002 entries');
});

test('Status names the cause of an agent’s failed start', async (t) => {
  const daemon = await startDaemon(t, ['--', 'sh', '-c', 'echo "no key" "was found" >&2; exit 1']);
  await daemon.session();
  await seen(await openTab(t, `${daemon.url}/#/status`), 'no key was found');
});
