// One real Chromium for all tests of a file.

import assert from 'node:assert/strict';
import { after } from 'node:test';
import { chromium } from 'playwright-core';
import { onPath, SCRIPTED, startDaemon } from './harness.js';

export const PHONE = { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true };

const args = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath('chromium'), args });
after(() => browser.close());

// The test fails if a script of the page throws, or breaks the Content-Security-Policy.
export async function openTab(t, url, options) {
  const page = await browser.newPage(options);
  const errors = [];
  page.on('pageerror', (error) => errors.push(error.stack));
  page.on('console', (message) => /Content Security Policy/.test(message.text()) && errors.push(message.text()));
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 60_000));
  t.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  await page.goto(url);
  return page;
}

// A daemon with the scripted agent, and a tab that shows a new session of it.
export async function openSession(t, { wishes, tab, ...options } = {}) {
  const daemon = await startDaemon(t, SCRIPTED, options);
  const sessionId = await daemon.session(wishes);
  const page = await openTab(t, `${daemon.url}/#/session/${sessionId}`, tab);
  await promptBox(page).waitFor();
  return { daemon, sessionId, page };
}

export async function sendPrompt(page, script) {
  await promptBox(page).fill(typeof script === 'string' ? script : JSON.stringify(script));
  await page.keyboard.press('Enter');
}

export async function chooseInMenu(page, name) {
  await press(page, 'More actions');
  await press(page, name);
}

export const promptBox = (page) => page.getByRole('textbox', { name: 'Prompt' });
export const buttonNamed = (page, name) => page.getByRole('button', { name, exact: true });
export const press = (page, name) => buttonNamed(page, name).click();
export const confirm = (page, name) => press(page.getByRole('dialog'), name);
export const visit = (page, name) => page.getByRole('link', { name }).first().click();
export const pick = (page, name, value) => page.getByRole('combobox', { name, exact: true }).selectOption(value);
export const seen = (page, text) => page.getByRole('main').getByText(text).filter({ visible: true }).first().waitFor();
export const answered = (page, text) => page.locator('.agent', { hasText: text }).first().waitFor();
