import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { openTab, press, seen, sendPrompt } from './browser.js';
import { DEMO, SCRIPTED, startDaemon, until } from './harness.js';

const PHONE = { viewport: { width: 390, height: 844 } };

test('one tab prompts, and a phone approves', async (t) => {
  const daemon = await startDaemon(t, DEMO, { token: 'owner' });
  const { token } = await daemon.http('POST', '/tokens', { name: 'lead', role: 'admin' });
  const desk = await openTab(t, `${daemon.url}/#token=owner`);
  await sendPrompt(desk, '/write hello.txt Hello');
  await seen(desk, 'Approval needed');
  assert.doesNotMatch(desk.url(), /owner/);

  const phone = await openTab(t, daemon.url, PHONE);
  await phone.getByLabel('Token').fill(token);
  await press(phone, 'Sign in');
  await phone.getByRole('link', { name: /Needs approval/ }).click();
  await seen(phone, '+Hello');
  assert.match(await phone.title(), /^\(1\) /);
  assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), 390);
  await press(phone, 'Allow');

  await seen(desk, 'Approved by lead');
  await seen(desk, 'I wrote hello.txt.');
  assert.equal(readFileSync(join(daemon.workspace, 'hello.txt'), 'utf8'), 'Hello\n');
  for (const [view, text] of [
    ['Audit', 'Write hello.txt'],
    ['Status', 'Demo agent'],
    ['Changes', 'git'],
    ['Files', 'hello.txt'],
  ]) {
    await desk.getByRole('link', { name: view, exact: true }).click();
    await seen(desk, text);
  }
});

test('after kill -9 the page disables its buttons, recovers, and drops the dead approval', async (t) => {
  const daemon = await startDaemon(t, DEMO);
  const page = await openTab(t, daemon.url);
  await sendPrompt(page, '/write hello.txt Hello');
  await page.waitForURL(/session/);
  const allow = page.getByRole('button', { name: 'Allow' });
  await allow.waitFor();

  await daemon.kill('SIGKILL');
  await page.getByText('Connection lost').waitFor();
  assert.ok(await allow.isDisabled());
  await daemon.start();
  await seen(page, 'Interrupted: the daemon stopped');
  await allow.waitFor({ state: 'detached' });

  await sendPrompt(page, 'Are you there?');
  await seen(page, 'This was prompt 2');
  assert.equal(existsSync(join(daemon.workspace, 'hello.txt')), false);
});

test('hostile text stays text, and nothing is fetched from elsewhere', async (t) => {
  const markup = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>';
  const daemon = await startDaemon(t, SCRIPTED);
  const sessionId = await daemon.session();
  const page = await openTab(t, `${daemon.url}/#/session/${sessionId}`);
  const requested = [];
  page.on('request', (request) => requested.push(request.url()));
  const call = {
    title: markup,
    rawInput: { command: markup },
    content: [{ type: 'diff', path: markup, newText: markup }],
  };
  await daemon.http('PATCH', `/session/${sessionId}/metadata`, { displayName: markup });
  await daemon.prompt(sessionId, [
    { say: `**bold** ${markup} ![pixel](http://127.0.0.1:1/p.png) [link](javascript:window.hacked=1)` },
    { permission: call },
  ]);

  await page.locator('.markdown strong').waitFor();
  await seen(page, `+${markup}`);
  assert.equal(await page.locator('main :is(img, script, [onerror], [href^=javascript])').count(), 0);
  assert.equal(await page.evaluate(() => window.hacked), undefined);
  assert.deepEqual(
    requested.filter((url) => !url.startsWith(daemon.url)),
    [],
  );
});

test('a question is answered, a queued prompt shows, and the turn can be stopped', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED);
  const sessionId = await daemon.session();
  const qwenQuestions = [{ question: 'Which store?', options: [{ label: 'SQLite' }, { label: 'Files' }] }];
  await daemon.prompt(sessionId, [
    { permission: { _meta: { qwenInteractionKind: 'user_question', qwenQuestions } } },
    'hang',
  ]);
  const page = await openTab(t, `${daemon.url}/#/session/${sessionId}`);
  await page.getByLabel('SQLite').check();
  await press(page, 'allow_once');
  await seen(page, 'allow_onceSQLite');

  await sendPrompt(page, 'afterwards');
  await page.getByRole('list', { name: 'Queued prompts' }).getByText('afterwards').waitFor();
  await press(page, 'Stop');
  await page.locator('.markdown', { hasText: 'afterwards' }).waitFor();
});

test('a session can be renamed, switched to another mode and exported', async (t) => {
  const daemon = await startDaemon(t, DEMO);
  const page = await openTab(t, daemon.url);
  await sendPrompt(page, 'hello');
  await page.getByLabel('Mode').selectOption('plan');
  await seen(page, 'Mode: plan');
  await page.getByLabel('Commands').selectOption('ls');
  assert.equal(await page.getByRole('textbox', { name: 'Prompt' }).inputValue(), '/ls ');

  await press(page, 'Rename or export');
  await press(page, 'Rename');
  await page.keyboard.type('Greeting\n');
  await page.getByRole('heading', { name: 'Greeting' }).waitFor();
  await press(page, 'Rename or export');
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Export as Markdown')]);
  assert.match(readFileSync(await download.path(), 'utf8'), /^# Greeting\n/);
});

test('a session of 50,000 events needs few elements', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED);
  const sessionId = await daemon.session();
  const page = await openTab(t, `${daemon.url}/#/session/${sessionId}`);
  const step = (_, n) => [
    { update: { sessionUpdate: 'tool_call', toolCallId: `${n}`, title: `Step ${n}` } },
    { flood: 9 },
  ];
  await daemon.prompt(sessionId, [...Array.from({ length: 5000 }, step).flat(), { say: 'The end' }]);
  await until(async () => !(await daemon.http('GET', `/session/${sessionId}/status`)).hasActivePrompt);
  for (const show of [() => {}, () => page.reload()]) {
    await show();
    await page.locator('.markdown', { hasText: 'The end' }).waitFor();
    assert.ok((await page.locator('main *').count()) < 2000);
  }
});

test('the page loads under 150 kB compressed', async (t) => {
  const daemon = await startDaemon(t, DEMO);
  const page = await openTab(t, daemon.url);
  await page.getByRole('heading', { name: 'Start a session' }).waitFor();
  const urls = await page.evaluate(() => performance.getEntriesByType('resource').map(({ name }) => name));
  const sizes = await Promise.all(
    [daemon.url, ...urls].map(async (url) => gzipSync(await (await fetch(url)).bytes()).length),
  );
  const total = sizes.reduce((sum, size) => sum + size);
  t.diagnostic(`${total} bytes`);
  assert.ok(urls.length > 10 && total < 150_000);
});

test('a link with a code signs in once, and a new session goes to the chosen workspace and agent', async (t) => {
  const daemon = await startDaemon(t, [...DEMO, ...SCRIPTED], { token: 'owner', files: { '../shop/a.txt': '' } });
  await daemon.http('POST', '/workspaces', { cwd: join(daemon.root, 'shop') });
  await daemon.session();
  const link = `${daemon.url}/#code=${(await daemon.http('POST', '/login-codes', {})).code}`;
  const page = await openTab(t, link);
  await page.getByRole('combobox', { name: 'Workspace' }).selectOption('shop');
  await page.getByRole('combobox', { name: 'Agent' }).selectOption('demo');
  assert.doesNotMatch(page.url(), /code/);
  await sendPrompt(page, '/write hello.txt Hello');
  await page.waitForURL(/session/);
  await press(page, 'Allow');
  await seen(page, 'I wrote hello.txt.');
  assert.equal(readFileSync(join(daemon.root, 'shop/hello.txt'), 'utf8'), 'Hello\n');
  await page.getByRole('link', { name: /shop · demo/ }).waitFor();

  await (await openTab(t, link)).getByText('the code is wrong, used or too old').waitFor();
});
