// What a user feels: a busy daemon, a long history, and the cost of checkpoints, search and the keeper.
// Each row measures a cost and what it is held against by turns. Arguments choose rows.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { globSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Acpd } from './contenders.js';
import { request } from './http.js';
import { prose } from './prose.js';
import { followed, plantTree, storeSession, timed, turn, until } from './rows.js';
import { cpuMeter, footprint, median, p99, shown } from './usage.js';

/** @typedef {[what: string, cost: number, baseline: number]} Comparison */

/** @type {Acpd[]} */
const running = [];
const longTurns = (/** @type {number} */ events) => Array.from({ length: events / 100 }, () => ({ count: 98 }));
const timedGet = (/** @type {Acpd} */ daemon, /** @type {string} */ path) =>
  timed(() => request(daemon.port, `GET ${path}`));
const timedProgram = (/** @type {string} */ cwd, /** @type {string[]} */ [program, ...args]) =>
  timed(async () => execFileSync(program, args, { cwd, env: { PATH: process.env.PATH, LC_ALL: 'C' } }));

/** @type {Record<string, () => Promise<Comparison[]>>} */
const ROWS = {
  async interference() {
    const daemon = await started();
    const [long, short] = [await storeSession(daemon, longTurns(200_000)), await storeShort(daemon, 10_000)];
    await atRest(daemon);
    const audience = await followed(daemon);
    const delay = async () => {
      audience.readers[0].delays = [];
      await turn(daemon, audience, { count: 1000, pauseMs: 2 });
      return p99(audience.readers[0].delays) / 1000;
    };
    const besideOthers = async () => {
      const others = spawn(process.execPath, [
        join(import.meta.dirname, 'others.js'),
        `${daemon.port}`,
        long,
        ...short.splice(-200),
      ]);
      await once(others.stdout, 'data');
      return delay().finally(() => others.kill());
    };
    return [['p99 delay of a stream beside others, against alone, ms', ...(await byTurns(5, besideOthers, delay))]];
  },

  async list() {
    const [many, few] = [await started(), await started()];
    await storeShort(many, 10_000);
    await storeShort(few, 100);
    await atRest(many);
    const pages = await byTurns(
      200,
      () => timedGet(many, '/sessions?limit=20'),
      () => timedGet(few, '/sessions?limit=20'),
    );
    return [['a page among 10,000 sessions, against 100, ms', ...pages]];
  },

  async open() {
    const daemon = await started();
    const [long, short] = [
      await storeSession(daemon, longTurns(200_000)),
      await storeSession(daemon, longTurns(20_000)),
    ];
    await atRest(daemon);
    const firstRead = (/** @type {string} */ id) => async () => {
      await daemon.kill().then(() => daemon.start());
      return timedGet(daemon, `/session/${id}/conversation`);
    };
    return [
      ['the end of 200,000 events, against 20,000, ms', ...(await byTurns(25, firstRead(long), firstRead(short)))],
    ];
  },

  async checkpoint() {
    const [kept, plain] = [await started(), await started('--no-checkpoints')];
    plantTree(kept.workspace);
    const commit =
      'git init -q && git add . && git -c gc.auto=0 -c user.name=a -c user.email=a@example.com commit -qm a';
    await timedProgram(kept.workspace, ['sh', '-c', commit]);
    // Neither git nor acpd trusts the times of a file that is only a moment old.
    await sleep(3000);
    const [withThem, without] = [await followed(kept), await followed(plain)];
    const order = { count: 1, edit: join(kept.workspace, 'dir4/dir5/dir6/file0.rs') };
    const added = async () =>
      (await timed(() => turn(kept, withThem, order))) - (await timed(() => turn(plain, without, order)));
    const status = () => timedProgram(kept.workspace, ['git', 'status', '--porcelain']);
    return [
      ['what they add to a turn among 20,000 files, against `git status`, ms', ...(await byTurns(25, added, status))],
    ];
  },

  async search() {
    const daemon = await started();
    const texts = join(daemon.root, 'texts');
    mkdirSync(texts);
    for (let session = 0; session < 2000; session++) {
      const seeds = [0, 1, 2, 3, 4].map((at) => session * 5 + at);
      const id = await storeSession(
        daemon,
        seeds.map((seed) => ({ count: 0, prose: seed })),
      );
      writeFileSync(join(texts, id), seeds.map(prose).join('\n'));
    }
    await request(daemon.port, `GET ${searchFor(daemon, 'anything')}`);
    await atRest(daemon);
    const phrase = (/** @type {number} */ round) =>
      prose(round * 100)
        .slice(2000, 2030)
        .trim();
    const query = (/** @type {number} */ round) =>
      timed(async () =>
        assert.equal(
          JSON.parse(await request(daemon.port, `GET ${searchFor(daemon, phrase(round))}`)).results.length,
          1,
        ),
      );
    const grep = (/** @type {number} */ round) => timedProgram(texts, ['grep', '-rliF', phrase(round), '.']);
    return [['a phrase in 50 MB of text, against `grep`, ms', ...(await byTurns(25, query, grep))]];
  },

  async keeper() {
    const [kept, plain] = [await started('--keep-agents', '--keep-timeout-ms', '1000'), await started()];
    const [ofKept, ofPlain, count] = [await followed(kept), await followed(plain), 200_000];
    const [record] = globSync(join(kept.root, '.local/state/acpd/*/keepers/*/keeper.json'));
    const { pid } = JSON.parse(readFileSync(record, 'utf8'));
    const withKeeper = async () => {
      const keeperCpu = cpuMeter(pid);
      return (await turn(kept, ofKept, { count })).cpu_us_per_event + keeperCpu() / count;
    };
    const cpu = await byTurns(7, withKeeper, async () => (await turn(plain, ofPlain, { count })).cpu_us_per_event);
    return [
      ['CPU for an event with it, against without, µs', ...cpu],
      ["its private memory, against the daemon's, MB", footprint(pid).heap_mb, footprint(kept.pid).heap_mb],
    ];
  },
};

/**
 * @param {string[]} flags
 * @returns {Promise<Acpd>}
 */
async function started(...flags) {
  const daemon = Object.assign(new Acpd(), { flags });
  running.push(daemon);
  await daemon.start();
  return daemon;
}

/**
 * @param {Acpd} daemon
 * @param {number} count
 * @returns {Promise<string[]>}
 */
async function storeShort(daemon, count) {
  const ids = [];
  while (ids.length < count) ids.push(await storeSession(daemon, [{ count: 4 }]));
  return ids;
}

/**
 * Waits until it has indexed what it has stored.
 * @param {Acpd} daemon
 */
async function atRest(daemon) {
  await until(async () => {
    const cpu = cpuMeter(daemon.pid);
    await sleep(3000);
    return cpu() < 20_000;
  });
}

/**
 * @param {Acpd} daemon
 * @param {string} text
 * @returns {string}
 */
function searchFor(daemon, text) {
  return `/workspace/${encodeURIComponent(daemon.workspace)}/sessions/search?q=${encodeURIComponent(text)}`;
}

/**
 * @param {number} rounds
 * @param {(round: number) => Promise<number>} one
 * @param {(round: number) => Promise<number>} other
 * @returns {Promise<[number, number]>} the median of each
 */
async function byTurns(rounds, one, other) {
  const pairs = [];
  while (pairs.length < rounds) pairs.push([await one(pairs.length), await other(pairs.length)]);
  return [median(pairs.map(([first]) => first)), median(pairs.map(([, second]) => second))];
}

const stopAll = () => Promise.all(running.splice(0).map((daemon) => daemon.stop()));
process.once('SIGINT', () => stopAll().then(() => process.exit(130)));
const rows = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(ROWS);
if (!rows.every((row) => Object.hasOwn(ROWS, row))) throw new Error(`the rows are ${Object.keys(ROWS).join(', ')}`);
console.log('| Row | Measured | Cost | Against | Ratio |\n|---|---|--:|--:|--:|');
for (const row of rows) {
  for (const [what, cost, baseline] of await ROWS[row]().finally(stopAll))
    console.log(`| ${[row, what, ...[cost, baseline, cost / baseline].map(shown)].join(' | ')} |`);
}
