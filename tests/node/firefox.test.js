// The main path in a second engine. Playwright needs its own build of Firefox, and Puppeteer drives the usual one.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import puppeteer from 'puppeteer-core';
import { DEMO, onPath, startDaemon } from './harness.js';

test('in Firefox a task is started in a worktree, approved, reviewed and merged', async (t) => {
  const daemon = await startDaemon(t, DEMO, { token: 'owner', isRepository: true });
  const browser = await puppeteer.launch({
    browser: 'firefox',
    executablePath: process.env.FIREFOX ?? onPath('firefox-esr'),
  });
  t.after(() => browser.close());
  const page = await browser.newPage();
  const errors = [];
  page.on('pageerror', (error) => errors.push(error.message));
  page.setDefaultTimeout(60_000);
  const click = (selector) => page.locator(selector).click();

  await page.goto(`${daemon.url}/#token=owner`);
  await click('a::-p-text(Start a task)');
  await click('label::-p-text(In a git worktree)');
  await page.type('textarea', '/write hello.txt Hello\n');
  await page.waitForSelector('.request .added::-p-text(+Hello)');
  await click('.request .primary[aria-disabled=false]');
  await page.waitForSelector('.turn-end a::-p-text(1 file changed)');
  await click('.bar a::-p-text(Review)');
  await page.waitForSelector('.file .added::-p-text(+Hello)');
  await click('button::-p-text(Merge)');
  await click('dialog .primary');
  await page.waitForSelector('::-p-text(Merged 1 file into main)');
  assert.deepEqual([daemon.read('hello.txt'), errors], ['Hello\n', []]);
});
