// An ACP agent that only streams, fast enough not to be the bottleneck. A prompt is an `Order` in JSON.

import { randomUUID } from 'node:crypto';
import { appendFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { prose } from './prose.js';

/**
 * @typedef {object} Order
 * @property {number} count numbered chunks of 32 characters
 * @property {number} [ms] stops early after this long
 * @property {number} [pauseMs] sends them one by one, each with the time in µs
 * @property {number} [prose] first says 5,000 characters of words, made from this seed
 * @property {string} [edit] first adds a line to this file
 * @property {string} [report] a file that gets the number sent
 */

const BURST = 100;
const DIGITS = 8;

const lineOf = (/** @type {object} */ message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`;
const write = (/** @type {string | Buffer} */ data) => new Promise((done) => process.stdout.write(data, done));

/**
 * @param {string} sessionId
 * @param {number} number
 * @param {string | bigint} stamp
 * @returns {string}
 */
function chunk(sessionId, number, stamp) {
  return saying(sessionId, `${String(number).padStart(DIGITS, '0')} ${stamp}`.padEnd(32, 'x'));
}

/**
 * @param {string} sessionId
 * @param {string} text
 * @returns {string}
 */
function saying(sessionId, text) {
  const update = { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } };
  return lineOf({ method: 'session/update', params: { sessionId, update } });
}

/**
 * @param {string} sessionId
 * @param {Order} order
 * @returns {Promise<number>} how many were sent
 */
async function stream(sessionId, { count, ms = Infinity, pauseMs }) {
  const template = chunk(sessionId, 0, '');
  const lastDigit = template.indexOf('0'.repeat(DIGITS).concat(' ')) + DIGITS - 1;
  const burst = Buffer.from(template.repeat(Math.min(count, BURST)));
  let sent = 0;
  for (const deadline = performance.now() + ms; sent < count && performance.now() < deadline; ) {
    if (pauseMs) {
      await write(chunk(sessionId, sent++, process.hrtime.bigint() / 1000n));
      await sleep(pauseMs);
      continue;
    }
    let end = 0;
    for (; end < burst.length && sent < count; end += template.length, sent++) {
      for (let rest = sent, at = end + lastDigit; rest; rest = Math.floor(rest / 10)) burst[at--] = 0x30 + (rest % 10);
    }
    await write(burst.subarray(0, end));
  }
  return sent;
}

/**
 * @param {string} method
 * @param {{ sessionId: string, prompt: { text: string }[] }} params
 * @returns {Promise<object>}
 */
async function answer(method, params) {
  // qwen serve refuses an agent that lacks this mark.
  const _meta = { 'qwen-code/external-tool-guard-ready': 'required-v1' };
  if (method === 'initialize')
    return { result: { protocolVersion: 1, agentCapabilities: { loadSession: true }, authMethods: [], _meta } };
  if (method === 'session/new') return { result: { sessionId: randomUUID() } };
  if (method === 'session/load') return { result: {} };
  if (method !== 'session/prompt') return { error: { code: -32601, message: 'Method not found' } };
  /** @type {Order} */
  const order = JSON.parse(params.prompt[0].text);
  if (order.edit) appendFileSync(order.edit, 'line\n');
  if (order.prose !== undefined) await write(saying(params.sessionId, prose(order.prose)));
  const sent = await stream(params.sessionId, order);
  if (order.report) writeFileSync(order.report, String(sent));
  return { result: { stopReason: 'end_turn' } };
}

createInterface({ input: process.stdin })
  .on('close', () => process.exit())
  .on('line', async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id !== undefined && method) write(lineOf({ id, ...(await answer(method, params)) }));
  });
