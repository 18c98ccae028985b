// Writes app/hot-code.ld: the functions that a start and a day's usual work call, as Valgrind sees them.
// The binary needs its symbols, which `tests/bench/run order-code` sees to.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Acpd } from './contenders.js';
import { request } from './http.js';
import { followed, replayed, turn } from './rows.js';

const HEADER = `/* Made by \`tests/bench/run order-code\`. The kernel maps code 64 KiB at a time, so putting the
   functions in use side by side saves megabytes of resident memory. A stale list only saves less. */`;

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
      env,
    ];
  }
}

const daemon = new Traced();
const other = join(daemon.root, 'other');
mkdirSync(other);
daemon.flags = ['--workspace', daemon.workspace, '--workspace', other];
const sections = new Set();
for (const _ of ['a first start', 'a restart']) {
  await daemon.start();
  await daemon.ready();
  writeFileSync(join(daemon.workspace, 'page.txt'), 'text\n');
  await request(daemon.port, daemon.fileRoute('page.txt'));
  const audience = await followed(daemon, 2);
  for (const order of [{ count: 3000 }, { count: 600, pauseMs: 1 }]) await turn(daemon, audience, order);
  await replayed(audience.session);
  await request(daemon.port, 'POST /session', { cwd: other });
  const exit = daemon.child && once(daemon.child, 'exit');
  daemon.child?.kill('SIGTERM');
  await exit;
  let isOwn = false;
  for (const line of readFileSync(`${daemon.root}/calls.${daemon.pid}`, 'utf8').split('\n')) {
    // Valgrind names no file for the code that is already ordered.
    if (line.startsWith('ob=')) isOwn = !/\.so(\.\d+)*$/.test(line);
    const name = isOwn && /^fn=([A-Za-z_][\w$.]*)/.exec(line)?.[1];
    // A hash changes with every build.
    if (name) sections.add(name.replace(/17h[0-9a-f]{16}E.*/, '17h*').replaceAll(/Cs\w{10,11}_(?=\d)/g, 'Cs*_'));
  }
}
await daemon.stop();
assert(sections.size > 0, 'no function was traced; the binary needs its symbols');
const lines = [...sections].sort().map((name) => `  .text*.${name}\n`);
writeFileSync(
  join(import.meta.dirname, '../../app/hot-code.ld'),
  `${HEADER}\nSECTIONS { .text.hot : { *(\n${lines.join('')}) } } INSERT BEFORE .text;\n`,
);
