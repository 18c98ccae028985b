// 100 daemons with 1,000 workspaces behind two hubs on one PostgreSQL. Every question goes to the hub that holds no link.

import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Acpd, Hub } from './contenders.js';
import { Connection, request } from './http.js';
import { Reader } from './reader.js';
import { repeat, storeSession, timed, until } from './rows.js';
import { footprint, median, p99, shown, sum } from './usage.js';

const HOSTS = Number(process.argv[2] ?? 100);
const [WORKSPACES, SESSIONS, STREAMING_HOSTS, BACKLOG] = [10, 10, 10, 200_000];
const { ACPD_TEST_DATABASE_URL: DATABASE = '', ACPD_TEST_PG_CTL: PG_CTL = '' } = process.env;

const [holder, asked] = [new Hub(), new Hub()];
/** @type {Acpd[]} */
const hosts = [];
const run = promisify(execFile);
const report = (/** @type {string} */ what, /** @type {number[]} */ ...figures) =>
  console.log(`| ${what} | ${figures.map(shown).join(', ')} |`);
const counted = async (/** @type {string} */ sql) => Number((await run('psql', ['-XAtc', sql, DATABASE])).stdout);

/** @param {number} count it is how many there are afterwards, each with its closed sessions */
async function addHosts(count) {
  const flags = [...(await holder.joinFlags()), '--agent-idle-timeout-ms', '100'];
  const add = async () => {
    while (hosts.length < count) {
      const host = Object.assign(new Acpd(), { flags: [...flags] });
      hosts.push(host);
      const folders = host.serveFolders(WORKSPACES);
      await host.start();
      for (const folder of folders)
        for (let made = 0; made < SESSIONS; made++) await storeSession(host, [{ count: 10 }], folder);
    }
  };
  await Promise.all([add(), add()]);
  await until(
    async () => (await counted('SELECT count(*) FROM sessions WHERE busyness = 0')) === count * WORKSPACES * SESSIONS,
  );
  // Agents end, and workspaces go to rest.
  await sleep(10_000);
}

async function measureLists() {
  const link = await Connection.open(asked.port);
  for (const route of ['GET /sessions', 'GET /capabilities']) {
    const times = await repeat(3000, () => timed(() => link.request(route)));
    report(`\`${route}\` with ${hosts.length * WORKSPACES} workspaces, median and p99, ms`, median(times), p99(times));
  }
}

/**
 * A new session on each of these hosts, with a subscriber there and one on the hub.
 * @param {Acpd[]} some
 */
function watched(some) {
  const watch = async (/** @type {Acpd} */ host) => {
    const session = await host.session();
    await until(() => request(asked.port, `GET /session/${session.id}/status`).then(Boolean, () => false));
    const [local, remote] = [new Reader(), new Reader()];
    await Promise.all([session.follow(local), asked.sessionNamed(session.id).follow(remote)]);
    return { session, local, remote };
  };
  return Promise.all(some.map(watch));
}

/**
 * @param {Awaited<ReturnType<typeof watched>>} streams
 * @param {import('./agent.js').Order} order
 * @returns {Promise<number>} the events that the hub's subscribers have lost or got twice
 */
async function streamAll(streams, order) {
  for (const { local, remote } of streams) [local.delays, remote.delays] = [[], []];
  const stream = async (
    /** @type {(typeof streams)[number]} */ { session, local, remote },
    /** @type {number} */ at,
  ) => {
    // Hosts do not speak in step.
    await sleep((at * (order.pauseMs ?? 0)) / streams.length);
    await Promise.all([local.nextTurn(), remote.nextTurn(), session.prompt(order)]);
  };
  await Promise.all(streams.map(stream));
  return sum(streams.map(({ remote }) => order.count - remote.delivered + remote.disordered));
}

/** @returns {number} the median time of a transaction that adds one row, in µs */
function commitTime() {
  const script = join(holder.root, 'commit.sql');
  writeFileSync(script, "INSERT INTO probe VALUES ('x');");
  execFileSync('psql', ['-Xqc', 'CREATE TABLE probe (line TEXT)', DATABASE]);
  execFileSync('pgbench', [
    '-n',
    '-f',
    script,
    '-R',
    '100',
    '-T',
    '3',
    '-l',
    '--log-prefix',
    join(holder.root, 'log'),
    DATABASE,
  ]);
  const log = execFileSync('sh', ['-c', 'cat log.*'], { cwd: holder.root, encoding: 'utf8' }).trim().split('\n');
  // Each line has the transaction's time, and as its last field how late it began.
  return median(log.map((line) => line.split(' ').map(Number)).map((fields) => fields[2] - fields[6]));
}

async function measureDelay() {
  const streams = await watched(hosts.slice(0, STREAMING_HOSTS));
  await streamAll(streams, { count: 100, pauseMs: 20 });
  assert.equal(await streamAll(streams, { count: 300, pauseMs: 50 }), 0);
  const [local, remote] = [
    streams.flatMap(({ local }) => local.delays ?? []),
    streams.flatMap(({ remote }) => remote.delays ?? []),
  ];
  report('delay to a subscriber of the host, median and p99, µs', median(local), p99(local));
  report('added by the hubs, median and p99, µs', median(remote) - median(local), p99(remote) - p99(local));
  report('one commit of the database, median, µs', commitTime());
  return streams;
}

/** @param {Awaited<ReturnType<typeof watched>>} streams */
async function measureFailures(streams) {
  const faults = streamAll(streams, { count: 1500, pauseMs: 10 });
  await sleep(2000);
  await holder.kill();
  await holder.start();
  await sleep(4000);
  await run(PG_CTL, ['stop', '--mode', 'immediate']);
  await sleep(1000);
  await run(PG_CTL, ['start']);
  report('events lost or doubled as a hub and then the database are killed', await faults);
  if (await faults) process.exitCode = 1;
}

async function measureCatchUp() {
  await Promise.all([holder.kill(), asked.kill()]);
  const count = BACKLOG / hosts.length;
  /** @type {string[]} */
  const ids = [];
  for (const host of hosts) {
    const [session, reader] = [await host.session(), new Reader()];
    const stream = await session.follow(reader);
    await Promise.all([reader.nextTurn(), session.prompt({ count })]);
    stream.close();
    ids.push(session.id);
  }
  const caughtUp = `SELECT count(*) FROM sessions WHERE last_event = host_head AND last_event > ${count} AND id IN ('${ids.join("','")}')`;
  const ms = await timed(async () => {
    await Promise.all([holder.start(), asked.start()]);
    while ((await counted(caughtUp)) < hosts.length) await sleep(200);
  });
  let faults = 0;
  for (const id of ids) {
    const reader = new Reader();
    const [, stream] = await Promise.all([reader.nextTurn(), asked.sessionNamed(id).follow(reader, 0)]);
    stream.close();
    faults += count - reader.delivered + reader.disordered;
  }
  report(
    `catch-up of ${BACKLOG.toLocaleString('en-US')} events, with the hosts' wait to dial, events a second`,
    (BACKLOG * 1000) / ms,
  );
  report('events lost or doubled in it', faults);
  if (faults) process.exitCode = 1;
}

const stopAll = () => Promise.all([holder, asked, ...hosts].map((server) => server.stop()));
process.once('SIGINT', () => stopAll().then(() => process.exit(130)));
try {
  console.log(`${cpus()[0].model}, ${availableParallelism()} cores\n\n| Measured | Result |\n|---|--:|`);
  for (const hub of [holder, asked]) await Object.assign(hub, { flags: ['--database', DATABASE] }).start();
  const alone = footprint(holder.pid).heap_mb;
  await addHosts(1);
  await measureLists();
  await addHosts(HOSTS);
  report(`hub memory for each of ${HOSTS} idle hosts, MB`, (footprint(holder.pid).heap_mb - alone) / HOSTS);
  await measureLists();
  await measureFailures(await measureDelay());
  await measureCatchUp();
} finally {
  await stopAll();
}
