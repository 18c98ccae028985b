// What is measured. Each row gets a daemon that has just started.

import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection, request } from './http.js';
import { Reader } from './reader.js';
import { cpuMeter, footprint, median, sum } from './usage.js';

/** @typedef {import('./contenders.js').Acpd} Daemon */
/** @typedef {import('./contenders.js').Session} Session */
/** @typedef {Record<string, number>} Figures `faults` counts lost and disordered events, and closed streams */

/** qwen serve cuts a replay off at 8 MiB, which is a little more than this. */
export const BACKLOG = 25_000;
const WARM_UP = { count: 3000, ms: 400 };

/** @type {Record<string, (daemon: Daemon) => Promise<Figures>>} */
export const ROWS = {
  async startup(daemon) {
    await daemon.session();
    const restart = async () => {
      await daemon.kill();
      const took = await timed(() => daemon.start());
      await daemon.session();
      return took;
    };
    return { healthy_ms: median(await repeat(2500, restart)) };
  },

  async idle(daemon) {
    await daemon.ready();
    await sleep(1500);
    return { rss_mb: footprint(daemon.pid).rss_mb };
  },

  async sessions(daemon) {
    for (let made = 0; made < 32; made++) await turn(daemon, await followed(daemon), { count: 100 });
    await sleep(500);
    return { rss_mb: footprint(daemon.pid).rss_mb };
  },

  async history(daemon) {
    const { faults } = await turn(daemon, await followed(daemon), { count: 200_000 });
    await sleep(500);
    return { rss_mb: footprint(daemon.pid).rss_mb, faults };
  },

  async workspaces(daemon) {
    await daemon.kill();
    const folders = daemon.serveFolders(32);
    await daemon.start();
    await daemon.ready();
    for (const folder of folders) await turn(daemon, await followed(daemon, 1, folder), { count: 100 });
    await sleep(1500);
    return { rss_mb: footprint(daemon.pid).rss_mb };
  },

  'stream-1': (daemon) => stream(daemon, 1, 500_000),

  'stream-32': (daemon) => stream(daemon, 32, 100_000),

  async latency(daemon) {
    const audience = await followed(daemon);
    await turn(daemon, audience, WARM_UP);
    audience.readers[0].delays = [];
    const { faults } = await turn(daemon, audience, { count: 1000, pauseMs: 1 });
    return { p50_us: median(audience.readers[0].delays), faults };
  },

  async prompt(daemon) {
    const { session, readers } = await followed(daemon);
    const roundTrip = async () => {
      const end = readers[0].nextTurn();
      const [took] = await Promise.all([timed(() => end), session.prompt({ count: 1 })]);
      assert.equal(readers[0].delivered, 1);
      return took * 1000;
    };
    await repeat(500, roundTrip);
    return { p50_us: median(await repeat(1500, roundTrip)) };
  },

  async file(daemon) {
    await daemon.ready();
    const links = await Promise.all(Array.from({ length: 8 }, () => Connection.open(daemon.port)));
    const load = async (/** @type {number} */ ms, /** @type {string} */ word) => {
      writeFileSync(join(daemon.workspace, 'page.txt'), `${word.padEnd(63, '.')}\n`.repeat(64));
      const read = async (/** @type {Connection} */ link) =>
        assert((await link.request(daemon.fileRoute('page.txt'))).includes(word), 'a stale reply');
      return (await Promise.all(links.map((link) => repeat(ms, () => read(link))))).flat().length;
    };
    await load(700, 'warm');
    const cpu = cpuMeter(daemon.pid);
    const count = await load(1500, 'measured');
    return { cpu_us_per_request: cpu() / count };
  },

  async glob(daemon) {
    plantTree(daemon.workspace);
    await daemon.ready();
    let expected = 2000;
    const search = async () => {
      writeFileSync(join(daemon.workspace, `dir4/dir5/dir6/new${++expected}.rs`), '');
      const start = performance.now();
      const body = await request(daemon.port, 'GET /glob?pattern=**/*.rs&maxResults=50000');
      const took = performance.now() - start;
      assert.equal(new Set(JSON.parse(body).matches).size, expected, 'a stale reply');
      return took;
    };
    await search();
    return { ms: median(await repeat(1500, search)) };
  },

  async replay(daemon) {
    const audience = await followed(daemon);
    await turn(daemon, audience, { count: BACKLOG });
    const cpu = cpuMeter(daemon.pid);
    const counts = await repeat(1500, () => replayed(audience.session));
    return { cpu_us_per_event: cpu() / sum(counts), faults: BACKLOG - Math.min(...counts) };
  },
};

/**
 * A new session with its subscribers.
 * @param {Daemon} daemon
 * @param {number} [count]
 * @param {string} [cwd]
 * @returns {Promise<{ session: Session, readers: Reader[] }>}
 */
export async function followed(daemon, count = 1, cwd) {
  const [session, readers] = [await daemon.session(cwd), Array.from({ length: count }, () => new Reader())];
  for (const reader of readers) await session.follow(reader);
  return { session, readers };
}

/**
 * Runs a turn to its end at every reader, and accounts for each chunk that the agent sent.
 * @param {Daemon} daemon
 * @param {{ session: Session, readers: Reader[] }} audience
 * @param {import('./agent.js').Order} order
 * @returns {Promise<Figures>}
 */
export async function turn(daemon, { session, readers }, order) {
  const [report, cpu] = [join(daemon.root, 'sent'), cpuMeter(daemon.pid)];
  const ms = await timed(() =>
    Promise.all([...readers.map((reader) => reader.nextTurn()), session.prompt({ ...order, report })]),
  );
  const [used, sent, delivered] = [
    cpu(),
    Number(readFileSync(report, 'utf8')),
    sum(readers.map((reader) => reader.delivered)),
  ];
  const faults = sum(readers.map((reader) => sent - reader.delivered + reader.disordered + Number(reader.hasEnded)));
  return { events_per_s: (delivered * 1000) / ms, cpu_us_per_event: used / delivered, faults };
}

/**
 * @param {Session} session
 * @returns {Promise<number>} the chunks of the first turn that a replay from the start gives
 */
export async function replayed(session) {
  const [reader, start] = [new Reader(), performance.now()];
  const end = reader.nextTurn();
  const link = await session.follow(reader, 0);
  // A replay that was cut short never reaches the end of the turn.
  const watchdog = setInterval(
    () => performance.now() - Math.max(start, reader.lastDeliveryAt) > 2000 && reader.end(),
    250,
  );
  await end;
  clearInterval(watchdog);
  link.close();
  return reader.delivered;
}

/**
 * @param {() => Promise<unknown>} action
 * @returns {Promise<number>} milliseconds
 */
export async function timed(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/**
 * @param {Daemon} daemon
 * @param {number} subscribers
 * @param {number} count
 * @returns {Promise<Figures>}
 */
async function stream(daemon, subscribers, count) {
  const audience = await followed(daemon, subscribers);
  await turn(daemon, audience, WARM_UP);
  return turn(daemon, audience, { count, ms: 2000 });
}

/**
 * Calls `action` for `ms`, and at least three times.
 * @template Result
 * @param {number} ms
 * @param {() => Promise<Result>} action
 * @returns {Promise<Result[]>}
 */
export async function repeat(ms, action) {
  const results = [];
  for (const end = performance.now() + ms; results.length < 3 || performance.now() < end; )
    results.push(await action());
  return results;
}

/** @param {() => Promise<boolean> | boolean} isSo */
export async function until(isSo) {
  while (!(await isSo())) await sleep(20);
}

/**
 * 20,000 files in 1,000 folders, a tenth of them `.rs`.
 * @param {string} root
 */
export function plantTree(root) {
  const extensions = ['rs', 'ts', 'md', 'json', 'txt', 'py', 'c', 'h', 'toml', 'yml'];
  for (let folder = 1000; folder < 2000; folder++) {
    const path = join(root, ...[...String(folder).slice(1)].map((digit) => `dir${digit}`));
    mkdirSync(path, { recursive: true });
    for (let file = 0; file < 20; file++)
      writeFileSync(join(path, `file${file}.${extensions[file % 10]}`), `${folder} ${file}\n`);
  }
}

/**
 * Stores a closed session with one turn for each order.
 * @param {Daemon} daemon
 * @param {import('./agent.js').Order[]} orders
 * @param {string} [cwd]
 * @returns {Promise<string>} its id
 */
export async function storeSession(daemon, orders, cwd) {
  const [session, reader] = [await daemon.session(cwd), new Reader()];
  const stream = await session.follow(reader);
  for (const order of orders) await Promise.all([reader.nextTurn(), session.prompt(order)]);
  stream.close();
  await session.close?.();
  return session.id;
}
