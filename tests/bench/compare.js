// Measures acpd beside its peers, and prints the median of three runs as a Markdown table. Arguments choose rows.

import { availableParallelism, cpus } from 'node:os';
import { Acpd, BarePipe, QwenServe, SandboxAgent } from './contenders.js';
import { BACKLOG, ROWS } from './rows.js';
import { median, shown } from './usage.js';

const RUNS = 3;
const CONTENDERS = [Acpd, QwenServe, SandboxAgent, BarePipe];
const ON_BARE_PIPE = ['stream-1', 'latency', 'prompt'];

/**
 * @param {string} row
 * @param {typeof Acpd} Contender
 * @returns {Promise<Record<string, number>>}
 */
async function measure(row, Contender) {
  if (
    (Contender === BarePipe && !ON_BARE_PIPE.includes(row)) ||
    (Contender === SandboxAgent && ['glob', 'workspaces'].includes(row))
  )
    return {};
  const daemon = new Contender();
  // It replays from memory alone.
  if (Contender === QwenServe && row === 'replay') daemon.flags = ['--event-ring-size', `${BACKLOG + 100}`];
  const interrupt = () => daemon.stop().then(() => process.exit(130));
  process.once('SIGINT', interrupt);
  try {
    await daemon.start();
    const figures = await ROWS[row](daemon);
    return Contender === BarePipe ? { ...figures, cpu_us_per_event: NaN } : figures;
  } finally {
    process.off('SIGINT', interrupt);
    await daemon.stop();
  }
}

/**
 * @param {string} row
 * @returns {Promise<Record<string, number>[]>} the figures of each contender
 */
async function run(row) {
  const all = [];
  for (const Contender of CONTENDERS) all.push(await measure(row, Contender));
  if (row === 'latency') for (const figures of all.slice(0, -1)) figures.added_p50_us = figures.p50_us - all[3].p50_us;
  return all;
}

const rows = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(ROWS);
if (!rows.every((row) => Object.hasOwn(ROWS, row))) throw new Error(`the rows are ${Object.keys(ROWS).join(', ')}`);

console.log(`${cpus()[0].model}, ${availableParallelism()} cores, Node ${process.versions.node}\n`);
console.log(
  '| Row | Metric | acpd | qwen serve | sandbox-agent | Bare pipe | × qwen serve | × sandbox-agent |\n|---|---|--:|--:|--:|--:|--:|--:|',
);
for (const row of rows) {
  /** @type {Record<string, number>[][]} */
  const runs = [];
  while (runs.length < RUNS) runs.push(await run(row));
  if (runs.some(([own]) => own.faults)) process.exitCode = 1;
  for (const metric of Object.keys(runs[0][0])) {
    const pick = metric === 'faults' ? (/** @type {number[]} */ counts) => Math.max(...counts) : median;
    const values = CONTENDERS.map((_, column) => pick(runs.map((figures) => figures[column][metric])));
    const ratios = values.slice(1, 3).map((peer) => (metric.endsWith('_per_s') ? values[0] / peer : peer / values[0]));
    if (values.some(Boolean))
      console.log(`| ${[row, metric, ...values.map(shown), ...ratios.map(shown)].join(' | ')} |`);
  }
}
