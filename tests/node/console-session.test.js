// The conversation and the composer.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  answered,
  chooseInMenu,
  confirm,
  openSession,
  openTab,
  pick,
  press,
  promptBox,
  seen,
  sendPrompt,
  visit,
} from './browser.js';
import { SCRIPTED, startDaemon, until } from './harness.js';

const PNG = readFileSync(join(import.meta.dirname, '../../adapters/console/icon-192.png'));
const modeOf = (page) => page.getByRole('combobox', { name: 'Mode', exact: true }).inputValue();
const toolCall = (title) => ({ update: { sessionUpdate: 'tool_call', toolCallId: title, title, status: 'completed' } });

test('the picker shows the mode in force: in a new session, after a restart, and in a closed one', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  assert.equal(await modeOf(page), 'default');
  await pick(page, 'Mode', 'plan');
  await seen(page, 'Mode: plan');
  await daemon.kill('SIGKILL');
  await daemon.start();
  await page.reload();
  assert.equal(await modeOf(page), 'plan');
  await sendPrompt(page, ['mode']);
  await answered(page, 'plan');

  await daemon.http('DELETE', `/session/${sessionId}`);
  await page.reload();
  assert.equal(await modeOf(page), 'plan');
});

test('a mode that only the agent had chosen is not shown as in force once that agent is gone', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  await daemon.turn(sessionId, [{ update: { sessionUpdate: 'current_mode_update', currentModeId: 'plan' } }]);
  await until(async () => (await modeOf(page)) === 'plan');
  await daemon.kill('SIGKILL');
  await daemon.start();
  await until(async () => (await modeOf(page)) === '');
  await sendPrompt(page, 'again');
  await until(async () => (await modeOf(page)) === 'default');
});

test('a running turn can be steered', async (t) => {
  const { page } = await openSession(t, { env: { STEERING: '1' } });
  await sendPrompt(page, ['hang']);
  await page.getByRole('button', { name: 'Steer' }).waitFor();
  await sendPrompt(page, 'left');
  await answered(page, 'steered: "left"');
});

test('a queued prompt that is removed, or lost in a restart, is named with its fate', async (t) => {
  const { daemon, page } = await openSession(t);
  await sendPrompt(page, ['hang']);
  for (const text of ['Unwanted', 'Unlucky']) {
    await until(async () => (await promptBox(page).inputValue()) === '');
    await promptBox(page).fill(text);
    await press(page, 'Queue');
  }
  const queue = page.getByRole('list', { name: 'Queued prompts' });
  await press(queue.getByRole('listitem').filter({ hasText: 'Unwanted' }), 'Remove');
  await page.locator('.notice', { hasText: /removed from the queue.*Unwanted/ }).waitFor();
  assert.equal(await page.getByText('Stopped').count(), 0);

  await daemon.kill('SIGKILL');
  await daemon.start();
  await page.locator('.notice', { hasText: /never ran, as the daemon stopped.*Unlucky/ }).waitFor();
});

test('a draft and its focus outlast another session, a reload, a lost connection and a refusal', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  const isKept = async () => {
    await page.locator('textarea:focus').waitFor();
    assert.equal(await promptBox(page).inputValue(), 'Half a thought');
  };
  await page.keyboard.type('Half a thought');
  await page.goto(`${daemon.url}/#/session/${await daemon.session()}`);
  await until(async () => (await promptBox(page).inputValue()) === '');
  await page.goto(`${daemon.url}/#/session/${sessionId}`);
  await until(() => isKept().then(() => true));
  await page.reload();
  await isKept();

  await daemon.kill('SIGKILL');
  await page.getByText('Connection lost').waitFor();
  await page.keyboard.press('Enter');
  await seen(page, 'The daemon cannot be reached.');
  await daemon.start();
  await page.getByText('Connection lost').waitFor({ state: 'detached' });
  await isKept();
});

test('a session of 50,000 events and over 4 MB needs few elements, and reads back to its start', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED);
  const sessionId = await daemon.session();
  await daemon.turn(sessionId, 'The very start');
  const steps = Array.from({ length: 250 }, (_, n) => [toolCall(`Step ${n}`), { flood: 199 }]).flat();
  await daemon.turn(sessionId, [...steps, toolCall('Last'), { say: 'The end' }]);
  const page = await openTab(t, `${daemon.url}/#/session/${sessionId}`);
  await answered(page, 'The end');
  const start = page.locator('.user', { hasText: 'The very start' });
  await until(async () => {
    await page.getByRole('region', { name: 'Session' }).evaluate((scroller) => scroller.scrollBy(0, -20_000));
    return start.isVisible();
  });
  assert.ok((await page.locator('main *').count()) < 2500);
  await press(page, 'Go to the end');
  await answered(page, 'The end');
});

test('what is being read stays put while text streams', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  const calls = (name) => Array.from({ length: 150 }, (_, n) => toolCall(`${name} ${n}`));
  await daemon.prompt(sessionId, [...calls('Before'), { await: 'go' }, ...calls('After'), { flood: 3000 }]);
  const read = page.locator('.tool', { hasText: 'Before 100' });
  await page.locator('.tool', { hasText: 'Before 149' }).waitFor();
  await read.evaluate((element) => element.scrollIntoView());
  await page.getByRole('button', { name: 'Go to the end' }).waitFor();
  const { y } = await read.boundingBox();
  daemon.sh('touch go');
  await page.locator('.turn-end').waitFor();
  assert.equal((await read.boundingBox()).y, y);
});

for (const agent of ['claude', 'codex', 'opencode'])
  test(`the tool calls of ${agent} show their command, output and change, also after a reload`, async (t) => {
    const { daemon, sessionId, page } = await openSession(t);
    const recorded = readFileSync(join(import.meta.dirname, `../fixtures/tool-calls/${agent}.jsonl`), 'utf8');
    await daemon.turn(
      sessionId,
      recorded
        .trim()
        .split('\n')
        .map((line) => ({ update: JSON.parse(line) })),
    );
    for (const show of [() => {}, () => page.reload()]) {
      await show();
      await page.locator('.turn-end').waitFor();
      const [passing, failing, writing] = await page.locator('.tool').all();
      for (const call of [passing, failing, writing]) await call.locator('summary').click();
      assert.match(await passing.locator('.command').textContent(), /^printf .* \$\(\(6\*7\)\)$/);
      assert.equal(await passing.locator('.output').textContent(), 'passed 42');
      assert.equal(await passing.locator('.output .ink-green').textContent(), 'passed');
      assert.match(await failing.locator('.output').textContent(), /broken 2$/);
      assert.equal(await failing.locator('.badge').textContent(), 'Failed');
      await writing.getByText(/fresh/).waitFor();
    }
  });

test('a plan shows once in its latest state, and so do an image and the usage', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  const plan = (status) => ({ update: { sessionUpdate: 'plan', entries: [{ content: 'Measure', status }] } });
  const content = { type: 'image', mimeType: 'image/png', data: PNG.toString('base64') };
  const image = {
    update: {
      sessionUpdate: 'agent_message_chunk',
      content,
      _meta: { usage: { inputTokens: 1200, outputTokens: 40 } },
    },
  };
  await daemon.turn(sessionId, [plan('pending'), image, plan('completed')]);
  await seen(page, '1.2K in · 40 out');
  assert.deepEqual(await page.locator('.plan li').allTextContents(), ['✓Measure']);
  await until(() => page.locator('.agent img').evaluate((own) => own.naturalWidth === 192));

  await visit(page, 'Usage');
  await page.getByRole('row', { name: /^Total 1 1,200 40 – – –$/ }).waitFor();
});

test('files are attached by pick, paste and drop, and one that will not do is refused', async (t) => {
  const { page } = await openSession(t, { env: { IMAGES: '1' } });
  const give = (type, name) =>
    promptBox(page).evaluate(
      (box, [type, name]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([`inside ${name}`], name));
        const options = { bubbles: true, clipboardData: transfer, dataTransfer: transfer };
        box.dispatchEvent(type === 'paste' ? new ClipboardEvent(type, options) : new DragEvent(type, options));
      },
      [type, name],
    );
  await page.getByLabel('Attach files').setInputFiles({ name: 'core.bin', mimeType: '', buffer: Buffer.from([1, 0]) });
  await page.getByText('core.bin is neither UTF-8 text').waitFor();
  await page.getByLabel('Attach files').setInputFiles({ name: 'shot.png', mimeType: 'image/png', buffer: PNG });
  await give('paste', 'pasted.txt');
  await give('drop', 'dropped.txt');
  await until(async () => (await page.locator('.attachments li').count()) === 3);
  await sendPrompt(page, 'Look');
  await page.locator('.user img').waitFor();
  for (const name of ['pasted', 'dropped']) await page.locator('.user', { hasText: `inside ${name}.txt` }).waitFor();
});

test('a session can be renamed, closed, reopened and deleted', async (t) => {
  const { daemon, page } = await openSession(t);
  await sendPrompt(page, 'hello');
  await answered(page, 'hello');
  await chooseInMenu(page, 'Rename');
  await page.getByRole('textbox', { name: 'Name' }).fill('Greeting');
  await confirm(page, 'Save');
  await page.getByRole('heading', { name: 'Greeting' }).waitFor();
  await chooseInMenu(page, 'Close');
  await page.locator('.bar .badge', { hasText: 'Closed' }).waitFor();
  await chooseInMenu(page, 'Reopen');
  await page.locator('.bar .badge', { hasText: 'Idle' }).waitFor();
  await chooseInMenu(page, 'Delete');
  await confirm(page, 'Delete');
  await seen(page, 'No tasks yet');
  assert.deepEqual((await daemon.http('GET', '/sessions')).sessions, []);
});

test('an export has the approvals, the errors and who did what', async (t) => {
  const daemon = await startDaemon(t, SCRIPTED, { token: 'owner' });
  const { token } = await daemon.http('POST', '/tokens', { name: 'lead', role: 'admin' });
  const page = await openTab(t, `${daemon.url}/#/session/${await daemon.session()}?token=${token}`);
  await sendPrompt(page, [{ permission: { title: 'Clean' } }, { crash: 'no cheese' }]);
  await press(page, 'allow_once');
  await page.locator('.turn-end', { hasText: 'no cheese' }).waitFor();
  const exported = async (format) => {
    const [download] = await Promise.all([page.waitForEvent('download'), chooseInMenu(page, `Export as ${format}`)]);
    return readFileSync(await download.path(), 'utf8');
  };
  for (const format of ['Markdown', 'HTML'])
    assert.match(await exported(format), /User \(lead\).*Clean: allow_once, by lead.*The turn failed.*no cheese/s);
  const { events } = JSON.parse(await exported('JSON'));
  assert.deepEqual(
    events.map(({ type, by }) => `${type} ${by}`),
    ['prompt lead', 'permission lead', 'turn_failed lead'],
  );
});
