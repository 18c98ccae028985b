// Signing in, the inbox, new tasks, workspaces and notifications.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { answered, confirm, openTab, pick, press, promptBox, seen, sendPrompt, visit } from './browser.js';
import { DEMO, SCRIPTED, startDaemon, until } from './harness.js';

const inGroup = (page, group, text) => page.getByRole('region', { name: group }).getByRole('link', { name: text });

test('a link leaves no token in the history, and a wrong or revoked token is explained', async (t) => {
  const daemon = await startDaemon(t, DEMO, { token: 'owner' });
  const { token } = await daemon.http('POST', '/tokens', { name: 'lead', role: 'admin' });
  const page = await openTab(t, `${daemon.url}/#token=wrong`);
  await seen(page, 'does not accept that token');
  await page.goto(`${daemon.url}/#/new?token=${token}`);
  await promptBox(page).fill('A draft');
  assert.doesNotMatch(
    await page.evaluate(() =>
      navigation
        .entries()
        .map(({ url }) => url)
        .join(),
    ),
    /token/,
  );

  await daemon.http('DELETE', '/tokens/lead');
  await seen(page, 'your token was revoked');
  await page.getByLabel('Token').fill('owner');
  await press(page, 'Sign in');
  assert.equal(await promptBox(page).inputValue(), 'A draft');
});

test('a code signs in once, and signing out revokes its token', async (t) => {
  const daemon = await startDaemon(t, DEMO, { token: 'owner' });
  const link = `${daemon.url}/#code=${(await daemon.http('POST', '/login-codes', {})).code}`;
  const page = await openTab(t, link);
  await visit(page, 'Account');
  assert.doesNotMatch(page.url(), /code/);
  await seen(await openTab(t, link), 'The code is wrong, used or too old');
  await press(page, 'Sign out');
  await seen(page, 'Sign in to acpd');
  assert.deepEqual((await daemon.http('GET', '/tokens')).tokens, []);
});

test('what a role cannot do is explained', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED, { token: 'owner' });
  const sessionId = await daemon.session();
  await daemon.prompt(sessionId, [{ permission: { title: 'Edit' } }]);
  for (const [role, lacking] of [
    ['watch', 'Prompting or stopping needs the role prompt'],
    ['prompt', 'switching the mode or model needs the role admin'],
  ]) {
    const { token } = await daemon.http('POST', '/tokens', { name: role, role });
    const page = await openTab(t, `${daemon.url}/#/session/${sessionId}?token=${token}`);
    await seen(page, `Answering needs the role admin, and you are signed in as ${role}.`);
    await seen(page, lacking);
    assert.equal(await page.locator('.request button').count(), 0);
  }
});

test('the inbox has what waits and for what, what runs and what ended unseen, and can search and filter', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED);
  const page = await openTab(t, daemon.url);
  await seen(page, 'No tasks yet');
  for (const [displayName, script] of [
    ['Deploy', [{ permission: { title: 'Run make deploy' } }]],
    ['Think', ['hang']],
    ['Greet', [{ say: 'a needle in the answer' }]],
  ]) {
    const sessionId = await daemon.session();
    await daemon.http('PATCH', `/session/${sessionId}/metadata`, { displayName });
    await daemon.prompt(sessionId, script);
  }
  await inGroup(page, 'Waiting for you', /Deploy.*Run make deploy/).waitFor();
  await inGroup(page, 'Running', 'Think').waitFor();
  await inGroup(page, 'Ended, not seen yet', 'Greet').click();
  await answered(page, 'needle');
  await visit(page, 'Inbox');
  await inGroup(page, 'Earlier', 'Greet').waitFor();

  await pick(page, 'State', 'running');
  assert.deepEqual(await page.locator('.sessions .name').allTextContents(), ['Think']);
  await pick(page, 'State', '');
  await page.getByRole('searchbox').fill('NEEDLE');
  await inGroup(page, 'Earlier', /Greet.*needle/).waitFor();
  assert.equal(await page.locator('.sessions > li').count(), 1);
});

test('all of 10,000 closed sessions can be reached, and the list stays when the daemon stops', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED);
  const sessionId = await daemon.session();
  await daemon.turn(sessionId, 'hello');
  await daemon.http('DELETE', `/session/${sessionId}`);
  await daemon.kill('SIGTERM');
  const journal = new DatabaseSync(daemon.sh('ls ~/.local/state/acpd/workspace-*/journal.sqlite').trim());
  journal.exec(`WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9999)
    INSERT INTO sessions (id, is_live, record, details, active_at)
    SELECT 'old-' || n, 0, json_set(record, '$.displayName', 'Old ' || n, '$.updatedAt', strftime('%FT%T.000Z', 1e9 - n, 'unixepoch')),
      details, (1000000000 - n) * 1000 FROM sessions, numbers`);
  journal.close();
  await daemon.start();

  const page = await openTab(t, daemon.url);
  const [oldest, more] = [
    page.locator('[href="#/session/old-9999"]'),
    page.locator('button', { hasText: 'Show older sessions' }),
  ];
  await until(async () => (await oldest.count()) > 0 || more.dispatchEvent('click', {}, { timeout: 1000 }));
  await daemon.kill('SIGKILL');
  await page.locator('.banner', { hasText: 'What you see is stale' }).waitFor();
  assert.equal(await page.locator('.sessions > li').count(), 10_000);
});

test('a workspace is added, a task starts there with its agent, mode and worktree, and the workspace is removed', async (t) => {
  const daemon = await startDaemon(t, [...DEMO, ...SCRIPTED], { isRepository: true });
  daemon.sh('git clone -q . ../shop');
  const page = await openTab(t, `${daemon.url}/#/workspaces`);
  await press(page, 'Add a workspace');
  const path = page.getByRole('dialog').getByRole('textbox');
  await path.fill('/no/such/folder');
  await confirm(page, 'Add');
  await page.getByRole('dialog').getByRole('alert').waitFor();
  assert.equal(await path.inputValue(), '/no/such/folder');
  await path.fill(join(daemon.root, 'shop'));
  await confirm(page, 'Add');
  await page.getByRole('heading', { name: 'shop' }).waitFor();

  await visit(page, 'New task');
  await pick(page, 'Workspace', 'shop');
  await pick(page, 'Agent', 'demo');
  await pick(page, 'Mode', 'plan');
  await page.getByLabel('In a git worktree').check();
  await sendPrompt(page, 'hello');
  await answered(page, 'prompt 1');
  const [{ sessionId, workspaceCwd, agent, worktree }, ...others] = (await daemon.http('GET', '/sessions')).sessions;
  const { mode } = await daemon.http('GET', `/session/${sessionId}/overview`);
  assert.deepEqual(
    [workspaceCwd, agent, mode, worktree.baseBranch, others],
    [join(daemon.root, 'shop'), 'demo', 'plan', 'main', []],
  );

  await visit(page, 'Workspaces');
  await press(page, 'Remove');
  await confirm(page, 'Remove');
  await confirm(page, 'End them and remove');
  await page.getByRole('heading', { name: 'shop', exact: true }).waitFor({ state: 'detached' });
});

test('a page that is not looked at notifies of a wait and of an end, and leads to the session', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED);
  const page = await openTab(t, `${daemon.url}/#/account`);
  await page.evaluate(() => {
    document.hasFocus = () => false;
    window.shown = [];
    window.Notification = class {
      static permission = 'granted';
      static requestPermission = async () => 'granted';
      constructor(title, { body }) {
        window.shown.push(Object.assign(this, { title, body }));
      }
    };
  });
  await page.getByLabel('Notify me').check();
  const sessionId = await daemon.session();
  await daemon.http('PATCH', `/session/${sessionId}/metadata`, { displayName: 'Deploy' });
  await daemon.prompt(sessionId, [{ permission: { title: 'Run make' } }]);
  await until(() => page.evaluate(() => window.shown.length));
  await page.evaluate(() => window.shown[0].onclick());
  await press(page, 'allow_once');
  await until(() => page.evaluate(() => window.shown.length > 1));
  const shown = await page.evaluate(() => window.shown.map(({ title, body }) => `${title}: ${body}`));
  assert.deepEqual(shown, ['Deploy: Run make', 'Deploy: The turn has ended.']);
});

test('a toast goes away by itself', async (t) => {
  const daemon = await startDaemon(t, DEMO);
  const page = await openTab(t, `${daemon.url}/#/new`);
  await page.clock.install();
  await page.getByLabel('Attach files').setInputFiles({ name: 'core.bin', mimeType: '', buffer: Buffer.from([0]) });
  await page.locator('.toast').waitFor();
  await page.clock.fastForward(10_000);
  await page.locator('.toast').waitFor({ state: 'detached' });
});

test('the page can be installed, and loads under 150 kB compressed', async (t) => {
  const daemon = await startDaemon(t, DEMO);
  const page = await openTab(t, daemon.url);
  await seen(page, 'No tasks yet');
  const { errors, manifest } = await (await page.context().newCDPSession(page)).send('Page.getAppManifest');
  assert.deepEqual([errors, manifest.startUrl, manifest.display], [[], `${daemon.url}/`, 'kStandalone']);

  const urls = await page.evaluate(() => performance.getEntriesByType('resource').map(({ name }) => name));
  const files = [daemon.url, ...urls, ...manifest.icons.map(({ url }) => url)];
  const responses = await Promise.all(files.map((url) => fetch(url)));
  assert.ok(responses.every(({ ok }) => ok));
  const sizes = await Promise.all(responses.map(async (response) => gzipSync(await response.bytes()).length));
  const total = sizes.reduce((sum, size) => sum + size);
  t.diagnostic(`${total} bytes`);
  assert.ok(urls.length > 10 && total < 150_000);
});
