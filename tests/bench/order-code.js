// Writes app/hot-code.ld: the functions that a start and a day's usual work call, as Valgrind sees them.
// The binary needs its symbols, which `tests/bench/run order-code` sees to.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Acpd, BINARY } from './contenders.js';
import { request } from './http.js';
import { followed, replayed, turn } from './rows.js';

const HEADER = `/* Made by \`tests/bench/run order-code\`. The kernel maps code 64 KiB at a time, so putting the
   functions in use side by side saves megabytes of resident memory. A stale list only saves less.
   A generic function is named with the hash of each instance in use. Its other instances follow in .text.warm,
   which also takes all of them once another compiler or lock file has changed the hashes. */`;

/** In this time the turns are indexed, and the index is closed again. */
const BACKGROUND_WORK_MS = 15_000;

class Traced extends Acpd {
  /** @returns {[string[], Record<string, string>]} */
  command() {
    const [own, env] = super.command();
    // A bare name, so that the search of PATH is traced too.
    const command = own.map((word) => (word === process.execPath ? 'node' : word));
    return [
      [
        'valgrind',
        '--tool=callgrind',
        '--demangle=no',
        '--compress-strings=no',
        `--callgrind-out-file=${this.root}/calls.%p`,
        ...command,
      ],
      { ...env, OPENAI_API_KEY: 'a secret to keep out of logs' },
    ];
  }
}

const daemon = new Traced();
const [, other] = daemon.serveFolders(2);
mkdirSync(join(daemon.root, '.qwen'));
writeFileSync(join(daemon.root, '.qwen/settings.json'), '{"general":{"vimMode":true},"tools":{"approvalMode":"plan"}}');
/** @type {Set<string>} */
const called = new Set();
for (const _ of ['a first start', 'a restart']) {
  await daemon.start();
  await daemon.ready();
  writeFileSync(join(daemon.workspace, 'page.txt'), 'text\n');
  await request(daemon.port, daemon.fileRoute('page.txt'));
  const audience = await followed(daemon, 2);
  for (const order of [{ count: 3000 }, { count: 600, pauseMs: 1 }]) await turn(daemon, audience, order);
  await replayed(audience.session);
  await (await daemon.session(other)).prompt({ count: 100 });
  await sleep(BACKGROUND_WORK_MS);
  const exit = daemon.child && once(daemon.child, 'exit');
  daemon.child?.kill('SIGTERM');
  await exit;
  let isOwn = false;
  for (const line of readFileSync(`${daemon.root}/calls.${daemon.pid}`, 'utf8').split('\n')) {
    // Valgrind names no file for the code that is already ordered.
    if (line.startsWith('ob=')) isOwn = !/\.so(\.\d+)*$/.test(line);
    const name = isOwn && /^fn=([A-Za-z_][\w$.]*)/.exec(line)?.[1];
    if (name) called.add(name);
  }
}
await daemon.stop();
assert(called.size > 0, 'no function was traced; the binary needs its symbols');

const symbols = execFileSync('nm', ['--just-symbols', BINARY], { encoding: 'utf8', maxBuffer: Infinity }).split('\n');
const instances = Map.groupBy(symbols, withoutHash);
const isGeneric = (/** @type {string} */ name) =>
  name.includes('17h') && instances.get(withoutHash(name))?.length !== 1;
const hot = [...called].map((name) =>
  isGeneric(name) ? name.replace(/(17h[0-9a-f]{6}).*/, '$1*') : withoutHash(name),
);
const warm = [...called].filter(isGeneric).map(withoutHash);
writeFileSync(
  join(import.meta.dirname, '../../app/hot-code.ld'),
  `${HEADER}\nSECTIONS {\n${section('hot', hot)}${section('warm', warm)}} INSERT BEFORE .text;\n`,
);

/**
 * @param {string} name
 * @returns {string}
 */
function withoutHash(name) {
  return name.replace(/17h[0-9a-f]{16}E.*/, '17h*').replaceAll(/Cs\w{10,11}_(?=\d)/g, 'Cs*_');
}

/**
 * @param {string} name
 * @param {string[]} functions
 * @returns {string}
 */
function section(name, functions) {
  const lines = [...new Set(functions)].sort().map((pattern) => `  .text*.${pattern}\n`);
  return `.text.${name} : { *(\n${lines.join('')}) }\n`;
}
