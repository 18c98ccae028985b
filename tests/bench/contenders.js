// The daemons, each with its best fair settings and telemetry off, behind one interface.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection, request, tokens } from './http.js';

/** @typedef {import('./reader.js').Reader} Reader */
/** @typedef {import('./agent.js').Order} Order */
/** @typedef {{ id: string, follow(reader: Reader, after?: number): Promise<{ close(): void }>, prompt(order: Order): Promise<unknown>, close?(): Promise<unknown> }} Session */

const AGENT = join(import.meta.dirname, 'agent.js');
const MODULES = join(import.meta.dirname, '../node_modules');
const BUILT = join(process.env.CARGO_TARGET_DIR ?? join(import.meta.dirname, '../../target'), 'release/acpd');
export const BINARY = process.env.ACPD_BINARY ?? BUILT;
const blocks = (/** @type {Order} */ order) => [{ type: 'text', text: JSON.stringify(order) }];

export class Acpd {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'acpd-bench-')));
  workspace = join(this.root, 'workspace');
  port = 0;
  pid = 0;
  health = 'GET /health';
  /** @type {string[]} */
  flags = [];
  /** @type {import('node:child_process').ChildProcess | undefined} */
  child;

  /** @returns {[string[], Record<string, string>]} the command line and more of the environment */
  command() {
    return [[BINARY, 'serve', '--port', `${this.port}`, ...this.flags, '--', process.execPath, AGENT], {}];
  }

  /** Resolves at the first healthy reply. */
  async start() {
    this.port ||= await freePort();
    mkdirSync(this.workspace, { recursive: true });
    const [[program, ...args], env] = this.command();
    const child = spawn(program, args, {
      cwd: this.workspace,
      env: { PATH: process.env.PATH, HOME: this.root, ...env },
      detached: true,
      stdio: 'ignore',
    });
    await once(child, 'spawn');
    [this.child, this.pid] = [child, Number(child.pid)];
    while (!(await request(this.port, this.health).catch(() => false))) {
      if (child.exitCode !== null) throw new Error(`${program} exited with ${child.exitCode}`);
      await sleep(1);
    }
  }

  /** qwen serve answers `/health` before it has loaded. */
  async ready() {
    for (;;) {
      try {
        await request(this.port, 'GET /capabilities');
        return;
      } catch (error) {
        if (!String(error).includes('daemon_runtime_starting')) throw error;
        await sleep(50);
      }
    }
  }

  async kill() {
    if (!this.child || this.child.exitCode !== null || this.child.signalCode) return;
    process.kill(-this.pid, 'SIGKILL');
    await once(this.child, 'exit');
  }

  async stop() {
    await this.kill();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  /**
   * Has it serve more folders from its next start.
   * @param {number} count with the primary one
   * @returns {string[]} all of them
   */
  serveFolders(count) {
    const folders = Array.from({ length: count }, (_, index) => `${this.workspace}${index || ''}`);
    for (const folder of folders) mkdirSync(folder, { recursive: true });
    this.flags.push(...folders.flatMap((folder) => ['--workspace', folder]));
    return folders;
  }

  /** @param {string} name */
  fileRoute(name) {
    return `GET /file?path=${name}`;
  }

  /**
   * @param {string} [cwd]
   * @returns {Promise<Session>}
   */
  async session(cwd) {
    const { sessionId } = JSON.parse(await request(this.port, 'POST /session', { sessionScope: 'thread', cwd }));
    return this.sessionNamed(sessionId);
  }

  /**
   * @param {string} id
   * @returns {Session}
   */
  sessionNamed(id) {
    /** @type {Connection | undefined} */
    let link;
    return {
      id,
      // The longest queue that qwen serve grants a subscriber.
      follow: async (reader, after) =>
        (await Connection.open(this.port)).follow(`/session/${id}/events?maxQueued=2048`, after, reader),
      prompt: async (order) => {
        if (!link?.isOpen()) link = await Connection.open(this.port);
        return link.request(`POST /session/${id}/prompt`, { prompt: blocks(order) });
      },
      close: () => {
        link?.close();
        return request(this.port, `DELETE /session/${id}`);
      },
    };
  }
}

export class Hub extends Acpd {
  /** @returns {[string[], Record<string, string>]} */
  command() {
    tokens.set(this.port, 'bench');
    return [[BINARY, 'hub', '--port', `${this.port}`, ...this.flags], { ACPD_TOKEN: 'bench' }];
  }

  /** @returns {Promise<string[]>} the flags with which a daemon joins it */
  async joinFlags() {
    const { key } = JSON.parse(await request(this.port, 'POST /join-keys', { name: crypto.randomUUID() }));
    return ['--hub', `http://127.0.0.1:${this.port}`, '--hub-key', key];
  }
}

export class QwenServe extends Acpd {
  /** @returns {[string[], Record<string, string>]} */
  command() {
    const settings = { privacy: { usageStatisticsEnabled: false }, general: { enableAutoUpdate: false } };
    mkdirSync(join(this.root, '.qwen'), { recursive: true });
    writeFileSync(join(this.root, '.qwen/settings.json'), JSON.stringify(settings));
    const env = {
      QWEN_CLI_ENTRY: AGENT,
      QWEN_DAEMON_LOG_FILE: '0',
      QWEN_USAGE_STATISTICS_ENABLED: 'false',
      QWEN_CODE_DISABLE_PRECONNECT: '1',
      // Its own launcher turns this cache on.
      NODE_COMPILE_CACHE: join(MODULES, '.cache'),
    };
    return [
      [
        process.execPath,
        join(MODULES, '@qwen-code/qwen-code/cli.js'),
        'serve',
        '--port',
        `${this.port}`,
        '--no-web',
        ...this.flags,
      ],
      env,
    ];
  }
}

/** It relays raw ACP. The agent takes the place of its built-in mock, and all sessions share one stream. */
export class SandboxAgent extends Acpd {
  health = 'GET /v1/health';
  #lastId = 0;

  /** @returns {[string[], Record<string, string>]} */
  command() {
    const launchers = join(this.root, '.local/share/sandbox-agent/bin/agent_processes');
    mkdirSync(launchers, { recursive: true });
    writeFileSync(join(launchers, 'mock-acp'), '#!/bin/sh\nexec "$BENCH_NODE" "$BENCH_AGENT"\n', { mode: 0o755 });
    this.#lastId = 0;
    const program = join(MODULES, `@sandbox-agent/cli-linux-${process.arch}/bin/sandbox-agent`);
    const quiet = {
      RUST_LOG: 'error',
      SANDBOX_AGENT_LOG_HTTP: '0',
      SANDBOX_AGENT_LOG_STDOUT: '1',
      SANDBOX_AGENT_REQUIRE_PREINSTALL: '1',
    };
    return [
      [program, 'server', '--no-token', '--no-telemetry', '--host', '127.0.0.1', '--port', `${this.port}`],
      { ...quiet, BENCH_NODE: process.execPath, BENCH_AGENT: AGENT },
    ];
  }

  async ready() {}

  /** @param {string} name */
  fileRoute(name) {
    return `GET /v1/fs/file?path=${encodeURIComponent(join(this.workspace, name))}`;
  }

  /** @returns {Promise<Session>} */
  async session() {
    const [relay, link] = ['/v1/acp/bench', await Connection.open(this.port)];
    const call = (/** @type {string} */ method, /** @type {object} */ params, query = '') =>
      link.request(`POST ${relay}${query}`, { jsonrpc: '2.0', id: ++this.#lastId, method, params });
    if (!this.#lastId) await call('initialize', { protocolVersion: 1, clientCapabilities: {} }, '?agent=mock');
    const { sessionId } = JSON.parse(await call('session/new', { cwd: this.workspace, mcpServers: [] })).result;
    return {
      id: sessionId,
      // It replays its whole ring unless it is told not to.
      follow: async (reader, after = Number.MAX_SAFE_INTEGER) =>
        (await Connection.open(this.port)).follow(relay, after, reader),
      prompt: (order) => call('session/prompt', { sessionId, prompt: blocks(order) }),
    };
  }
}

/** No daemon: the agent on a pipe, which is the physical limit. */
export class BarePipe extends Acpd {
  async start() {
    this.child = spawn(process.execPath, [AGENT], { env: {}, detached: true, stdio: ['pipe', 'pipe', 'ignore'] });
    this.pid = Number(this.child.pid);
  }

  /** @returns {Promise<Session>} */
  async session() {
    const { stdin, stdout } = this.child ?? {};
    const params = (/** @type {Order} */ order) => ({ sessionId: crypto.randomUUID(), prompt: blocks(order) });
    return {
      id: '',
      follow: async (reader) => {
        stdout?.on('data', (/** @type {Buffer} */ bytes) => reader.take(bytes));
        return { close() {} };
      },
      prompt: async (order) =>
        stdin?.write(`${JSON.stringify({ id: 1, method: 'session/prompt', params: params(order) })}\n`),
    };
  }
}

/** @returns {Promise<number>} */
async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  await once(server.close(), 'close');
  return port;
}
