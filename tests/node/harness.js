// Starts the real binary on a scratch workspace and a scratch home.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';

const BUILT = join(process.env.CARGO_TARGET_DIR ?? join(import.meta.dirname, '../../target'), 'debug');
export const ACPD = process.env.ACPD_BINARY ?? join(BUILT, 'acpd');
export const SCRIPTED = ['--', join(BUILT, 'scripted-agent')];
export const DEMO = ['--agent', 'demo'];

export const onPath = (name) =>
  execFileSync('sh', ['-c', 'PATH=$PATH:/usr/sbin command -v "$0"', name], { encoding: 'utf8' }).trim();

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export async function until(probe) {
  for (;;) {
    const value = await probe().catch(() => undefined);
    if (value) return value;
    await setImmediate();
  }
}

// `files` start at the workspace, and are committed in a repository. The port stays the same across restarts.
export async function startDaemon(t, args, { token, env, files = {}, isRepository, command = 'serve' } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'acpd-')));
  const [workspace, home] = [join(root, 'workspace'), join(root, 'home')];
  for (const folder of [workspace, home]) mkdirSync(folder);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(workspace, path)), { recursive: true });
    writeFileSync(join(workspace, path), content);
  }
  const sh = (script, cwd = workspace) =>
    execFileSync('sh', ['-ec', script], {
      cwd,
      env: { PATH: process.env.PATH, HOME: home },
      encoding: 'utf8',
      stdio: 'pipe',
    });
  if (isRepository) {
    writeFileSync(join(home, '.gitconfig'), '[user]\nname = Test\nemail = test@example.com\n');
    sh('git init -qb main && git add -A && git commit -qm Start --allow-empty');
  }
  const port = await freePort();
  let child;
  const daemon = {
    root,
    workspace,
    port,
    sh,
    read: (path) => readFileSync(join(workspace, path), 'utf8'),
    async start() {
      const environment = { PATH: process.env.PATH, HOME: home, ...(token && { ACPD_TOKEN: token }), ...env };
      child = spawn(ACPD, [command, '--port', port, ...args], {
        cwd: workspace,
        env: environment,
        stdio: ['ignore', 'pipe', 'ignore'],
      });
      const [greeting] = await once(child.stdout, 'data');
      daemon.url = /listening on (\S+)/.exec(greeting)[1];
    },
    async kill(signal) {
      if (child.kill(signal)) await once(child, 'exit');
    },
    async http(method, path, body) {
      const headers = token ? { authorization: `Bearer ${token}` } : {};
      const text = await (await fetch(daemon.url + path, { method, headers, body: JSON.stringify(body) })).text();
      return text && JSON.parse(text);
    },
    async session(wishes) {
      return (await daemon.http('POST', '/session', { sessionScope: 'thread', ...wishes })).sessionId;
    },
    async turn(sessionId, script) {
      const { promptId } = await daemon.prompt(sessionId, script);
      await until(async () => (await daemon.http('GET', `/session/${sessionId}/turns/${promptId}`)).endedAt);
    },
    prompt(sessionId, script) {
      const text = typeof script === 'string' ? script : JSON.stringify(script);
      return daemon.http('POST', `/session/${sessionId}/prompt`, { prompt: [{ type: 'text', text }] });
    },
  };
  t.after(async () => {
    await daemon.kill('SIGTERM');
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  });
  await daemon.start();
  return daemon;
}
