// Sessions, streams and editors come and go on a daemon with three repositories, kept agents and a hub, and an agent is
// killed now and then. The argument is the minutes.

import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Acpd, Hub } from './contenders.js';
import { request } from './http.js';
import { Reader } from './reader.js';
import { footprint, shown } from './usage.js';

const KILL_EVERY_MS = 7000;
const [daemon, hub] = [new Acpd(), new Hub()];
const totals = { sessions: 0, cutShort: 0, kills: 0 };

/**
 * One session from its creation to its deletion: a turn that edits a file, with a stream and an editor, and a search.
 * @param {Acpd} server
 * @param {string} folder
 */
async function visit(server, folder) {
  const [session, reader] = [await server.session(folder), new Reader()];
  const editor = new WebSocket(`ws://127.0.0.1:${server.port}/acp`, [
    'acpd',
    `qwen-bearer.${Buffer.from('bench').toString('base64url')}`,
  ]);
  const [stream] = await Promise.all([session.follow(reader), once(editor, 'open')]);
  try {
    for (const method of ['initialize', 'session/load'])
      editor.send(JSON.stringify({ jsonrpc: '2.0', id: method, method, params: { sessionId: session.id } }));
    const order = {
      count: 100,
      pauseMs: 2,
      prose: totals.sessions,
      edit: join(folder, `${totals.sessions % 100}.txt`),
    };
    await Promise.all([reader.nextTurn(), session.prompt(order)]);
    totals[reader.delivered === 100 ? 'sessions' : 'cutShort']++;
    await request(server.port, `GET /workspaces/${encodeURIComponent(folder)}/sessions/search?q=00000042`);
  } finally {
    editor.close();
    stream.close();
    await session.close?.();
    await request(server.port, 'POST /sessions/delete', { sessionIds: [session.id] });
  }
}

/** @returns {string[]} the ids of all processes that work below the daemon's folder, even if they have lost their parent */
function family() {
  const isOurs = (/** @type {string} */ pid) => {
    try {
      return readlinkSync(`/proc/${pid}/cwd`).startsWith(daemon.root);
    } catch {
      return false;
    }
  };
  return readdirSync('/proc').filter((name) => /^\d+$/.test(name) && isOurs(name));
}

function killAgent() {
  try {
    const agents = family().filter((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8').startsWith(process.execPath));
    if (agents.length > 0 && process.kill(Number(agents[totals.kills % agents.length]), 'SIGKILL')) totals.kills++;
  } catch {
    // One of them has just ended.
  }
}

/**
 * @param {Acpd} server
 * @returns {Promise<string>}
 */
async function figuresOf(server) {
  const { heap_mb, descriptors } = footprint(server.pid);
  const tasks = /^acpd_tasks (\d+)/m.exec(await request(server.port, 'GET /metrics'))?.[1];
  return `${heap_mb.toFixed(2)}, ${descriptors}, ${tasks}`;
}

await hub.start();
daemon.flags = ['--keep-agents', '--keep-timeout-ms', '1000', ...(await hub.joinFlags())];
const folders = daemon.serveFolders(3);
for (const cwd of folders) execFileSync('git', ['init', '-q'], { cwd });
await daemon.start();
await sleep(1000);
console.log(
  "| Minute | Sessions | Cut short | Kills | Daemon's private MB, descriptors, tasks | Hub's | Processes |\n|--:|--:|--:|--:|--:|--:|--:|",
);
for (let minute = 1; minute <= Number(process.argv[2] ?? 30); minute++) {
  const [end, killer] = [performance.now() + 55_000, setInterval(killAgent, KILL_EVERY_MS)];
  const client = async (/** @type {Acpd} */ server, /** @type {string} */ folder) => {
    while (performance.now() < end) await visit(server, folder).catch(() => totals.cutShort++);
  };
  await Promise.all([
    client(hub, folders[0]),
    client(hub, folders[1]),
    client(daemon, folders[1]),
    client(daemon, folders[2]),
  ]);
  clearInterval(killer);
  // Measured at rest, with every agent running, so that the minutes can be compared.
  for (const folder of folders) await visit(daemon, folder).catch(() => totals.cutShort++);
  await sleep(3000);
  const counts = [minute, ...Object.values(totals)].map((count) => count.toLocaleString('en-US'));
  console.log(`| ${[...counts, await figuresOf(daemon), await figuresOf(hub), shown(family().length)].join(' | ')} |`);
}
await Promise.all([daemon.stop(), hub.stop()]);
