import assert from 'node:assert/strict';
import { test } from 'node:test';
import { answered, confirm, openTab, press, promptBox, seen, sendPrompt, visit } from './browser.js';
import { SCRIPTED, startDaemon } from './harness.js';

test('on a hub, a task runs on a host, and stays readable when that goes offline', async (t) => {
  const hub = await startDaemon(t, [], { command: 'hub', token: 'owner' });
  const { key } = await hub.http('POST', '/join-keys', { name: 'office' });
  const page = await openTab(t, `${hub.url}/#/workspaces?token=owner`);
  await seen(page, 'No host has joined');
  const host = await startDaemon(t, ['--hub', hub.url, '--hub-key', key, '--host-name', 'laptop', ...SCRIPTED]);
  const section = page.getByRole('region', { name: 'laptop' });
  await section.getByText('Online').waitFor();

  await section.getByRole('link', { name: 'New task' }).click();
  await sendPrompt(page, [{ permission: { title: 'Edit a file' } }, { say: 'All done' }]);
  await page.getByRole('region', { name: 'Approval' }).getByRole('button').first().click();
  await answered(page, 'All done');
  await seen(page, 'laptop: workspace');

  await host.kill('SIGKILL');
  await seen(page, 'laptop is offline');
  await page.reload();
  await answered(page, 'All done');
  assert.equal(await promptBox(page).count(), 0);
  await visit(page, 'Workspaces');
  await section.getByText('last seen').waitFor();
  await press(page, 'Forget');
  await confirm(page, 'Forget');
  await seen(page, 'No host has joined');
});
