// Every view, for a screen reader and on a phone, in light and dark.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import axe from 'axe-core';
import { chooseInMenu, openTab, PHONE, seen } from './browser.js';
import { SCRIPTED, startDaemon } from './harness.js';

async function assertAccessible(page, view) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run());
  const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
  assert.deepEqual(
    serious.map(({ id, nodes }) => `${view}: ${id} in ${nodes[0].html}`),
    [],
  );
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${view} is too wide`);
}

for (const [name, tab] of [
  ['a light desktop', { colorScheme: 'light' }],
  ['a dark phone', { ...PHONE, colorScheme: 'dark' }],
])
  test(`axe finds no serious fault in any view on ${name}`, async (t) => {
    const daemon = await startDaemon(t, SCRIPTED, { token: 'owner', isRepository: true, files: { 'a.txt': 'old\n' } });
    const [approving, asking] = [await daemon.session({ worktree: {} }), await daemon.session()];
    const call = {
      toolCallId: 'a',
      title: 'Edit a.txt',
      content: [{ type: 'diff', path: 'a.txt', oldText: 'old', newText: 'new' }],
    };
    const plan = { sessionUpdate: 'plan', entries: [{ content: 'Look', status: 'completed' }] };
    await daemon.turn(asking, [
      { shell: 'echo new > a.txt' },
      { say: '# Done\n\n[A link](https://example.com)\n\n    code' },
    ]);
    await daemon.prompt(approving, [
      { update: plan },
      { update: { sessionUpdate: 'tool_call', ...call } },
      { permission: call },
    ]);
    const qwenQuestions = [{ question: 'Which store?', options: [{ label: 'SQLite', description: 'One file' }] }];
    await daemon.prompt(asking, [{ permission: { _meta: { qwenInteractionKind: 'user_question', qwenQuestions } } }]);
    await daemon.prompt(asking, 'Later');
    await daemon.http('POST', '/file/write', { path: 'b.txt', content: '', mode: 'create' });

    const page = await openTab(t, daemon.url, tab);
    await page.getByLabel('Token').fill('owner');
    await assertAccessible(page, 'sign-in');
    await page.keyboard.press('Enter');
    for (const [view, text] of [
      ['', 'Waiting for you'],
      ['new', 'In a git worktree'],
      [`review/${asking}`, '+new'],
      [`review/${approving}`, 'No file differs'],
      ['workspaces', 'Audit'],
      ['changes', '+new'],
      ['files', 'a.txt'],
      ['files/a.txt', 'new'],
      ['status', 'Program'],
      ['audit', 'Write b.txt'],
      ['usage', 'Total tokens'],
      ['account', 'Role: admin'],
      [`session/${approving}`, '+new'],
      [`session/${asking}`, 'Later'],
    ]) {
      await page.goto(`${daemon.url}/#/${view}`);
      await seen(page, text);
      await assertAccessible(page, view);
    }
    await chooseInMenu(page, 'Rename');
    await assertAccessible(page, 'a dialog');
  });
