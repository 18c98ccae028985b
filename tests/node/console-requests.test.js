// Approving and answering.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  answered,
  buttonNamed,
  openSession,
  openTab,
  PHONE,
  press,
  promptBox,
  seen,
  sendPrompt,
  visit,
} from './browser.js';
import { DEMO, startDaemon, until } from './harness.js';

const waiting = async (daemon, sessionId) =>
  (await daemon.http('GET', `/session/${sessionId}/status`)).pendingInteractions.map(({ title }) => title);
const middleOf = async (button) => {
  const { x, y, width, height } = await button.boundingBox();
  return [x + width / 2, y + height / 2];
};
const request = (sessionId, title) => {
  const options = [{ optionId: 'yes', name: 'Allow', kind: 'allow_once' }];
  const params = { sessionId, options, toolCall: { toolCallId: title, title } };
  return { raw: JSON.stringify({ jsonrpc: '2.0', id: title, method: 'session/request_permission', params }) };
};

test('one tab starts a task, and a phone approves it', async (t) => {
  const daemon = await startDaemon(t, DEMO, { token: 'owner' });
  const { token } = await daemon.http('POST', '/tokens', { name: 'lead', role: 'admin' });
  const desk = await openTab(t, `${daemon.url}/#/new?token=owner`);
  await sendPrompt(desk, '/write hello.txt Hello');
  await seen(desk, 'Approval needed');

  const phone = await openTab(t, daemon.url, PHONE);
  await phone.getByLabel('Token').fill(token);
  await press(phone, 'Sign in');
  await visit(phone.getByRole('region', { name: 'Waiting for you' }), /Needs approval/);
  await seen(phone, '+Hello');
  assert.match(await phone.title(), /^\(1\) /);
  await press(phone, 'Allow');

  await seen(desk, 'Approved by lead');
  await seen(desk, 'I wrote hello.txt.');
  assert.equal(daemon.read('hello.txt'), 'Hello\n');
});

test('a double click, or a click on a card that has just come, settles only the request that was read', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  await daemon.prompt(sessionId, [
    request(sessionId, 'First'),
    request(sessionId, 'Second'),
    request(sessionId, 'Third'),
    'hang',
  ]);
  await seen(page, '2 more waiting');
  await buttonNamed(page, 'Allow').click({ trial: true });
  const place = await middleOf(buttonNamed(page, 'Allow'));
  // These clicks come at the very moment at which the next card does.
  await page.evaluate(() => {
    const clickAll = () => document.querySelectorAll('.request button').forEach((button) => void button.click());
    new MutationObserver(clickAll).observe(document.querySelector('.dock'), { childList: true });
  });
  await page.mouse.click(...place);
  await page.getByRole('heading', { name: 'Second' }).waitFor();
  await buttonNamed(page, 'Allow').click({ trial: true });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });

  await press(page, 'Allow');
  await page.getByRole('heading', { name: 'Third' }).waitFor();
  await buttonNamed(page, 'Allow').click({ trial: true });
  assert.deepEqual(await waiting(daemon, sessionId), ['Third']);
});

test('Stop takes no click as it appears', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  await page.evaluate(() => {
    const clickStop = () => [...document.querySelectorAll('button')].find((own) => own.textContent === 'Stop')?.click();
    new MutationObserver(clickStop).observe(document.querySelector('.dock'), { childList: true, subtree: true });
  });
  await sendPrompt(page, ['hang']);
  await buttonNamed(page, 'Stop').click({ trial: true });
  assert.equal((await daemon.http('GET', `/session/${sessionId}/status`)).hasActivePrompt, true);
  await press(page, 'Stop');
  await seen(page, 'Stopped');
});

test('the answer that is sent is the one that is shown as chosen', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  const qwenQuestions = [{ question: 'Which store?', options: [{ label: 'SQLite' }, { label: 'Files' }] }];
  const question = { permission: { _meta: { qwenInteractionKind: 'user_question', qwenQuestions } } };
  await daemon.prompt(sessionId, [question, question]);
  await page.getByLabel('Your own answer').fill('Redis');
  assert.ok(await page.getByLabel('Other').isChecked());
  await page.getByLabel('SQLite').check();
  await press(page, 'allow_once');
  await answered(page, 'allow_onceSQLite');

  await page.getByRole('radio', { name: 'Files' }).check();
  await page.getByLabel('Your own answer').fill('Tape');
  assert.ok(!(await page.getByRole('radio', { name: 'Files' }).isChecked()));
  await press(page, 'allow_once');
  await answered(page, 'allow_onceTape');
});

test('an answer that does not fit the form is refused with the cause, and stays in its field', async (t) => {
  const { daemon, sessionId, page } = await openSession(t);
  const requestedSchema = { type: 'object', properties: { count: { type: 'integer', maximum: 3 } } };
  await daemon.prompt(sessionId, [
    { request: ['elicitation/create', { mode: 'form', message: 'How many?', requestedSchema }] },
  ]);
  const field = page.getByRole('textbox', { name: 'How many?' });
  await field.fill('7');
  await page.locator('.request .primary').click();
  await page.locator('.request .notice', { hasText: '3' }).waitFor();
  assert.equal(await field.inputValue(), '7');
  await field.fill('2');
  await page.locator('.request .primary').click();
  await answered(page, '"count":2');
});

test('after kill -9 a request cannot be answered, and then it goes', async (t) => {
  const { daemon, page } = await openSession(t);
  await sendPrompt(page, [{ permission: { title: 'Edit' } }]);
  const allow = buttonNamed(page, 'allow_once');
  await allow.click({ trial: true });
  await daemon.kill('SIGKILL');
  await page.getByText('Connection lost').waitFor();
  await until(() => allow.isDisabled());
  await daemon.start();
  await seen(page, 'Interrupted: the daemon stopped');
  await allow.waitFor({ state: 'detached' });
  await sendPrompt(page, 'Still there');
  await answered(page, 'Still there');
  assert.equal(await promptBox(page).inputValue(), '');
});

test('hostile text stays text, hides nothing, and fetches nothing', async (t) => {
  const markup = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>';
  const { daemon, sessionId, page } = await openSession(t);
  const requested = [];
  page.on('request', (own) => requested.push(own.url()));
  const call = {
    title: markup,
    rawInput: { command: `ls\r\u202e${markup}` },
    content: [{ type: 'diff', path: markup, newText: markup }],
  };
  await daemon.http('PATCH', `/session/${sessionId}/metadata`, { displayName: markup });
  const say = `**bold** ${markup} ![pixel](http://127.0.0.1:1/p.png) [link](javascript:window.hacked=1)`;
  await daemon.prompt(sessionId, [{ say }, { permission: call }]);

  await page.locator('.markdown strong').waitFor();
  await seen(page, `+${markup}`);
  assert.equal(await page.locator('.request .command').textContent(), `ls␍‹U+202E›${markup}`);
  assert.equal(await page.locator('body :is(img, script, [onerror], [href^=javascript])').count(), 0);
  assert.equal(await page.evaluate(() => window.hacked), undefined);
  assert.deepEqual(
    requested.filter((url) => !url.startsWith(daemon.url)),
    [],
  );
});
