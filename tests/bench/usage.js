// What one process uses, without its children.

import { readdirSync, readFileSync } from 'node:fs';

const TICK_US = 10_000;

/**
 * @param {number} pid
 * @returns {() => number} gives the CPU time used since, in µs
 */
export function cpuMeter(pid) {
  const start = cpuTimes(pid);
  return () => {
    const [exact, coarse] = cpuTimes(pid).map((time, index) => time - start[index]);
    // The scheduler's exact figure leaves out threads that have ended.
    return exact > 0 && Math.abs(exact - coarse) <= 2 * TICK_US ? exact : coarse;
  };
}

/**
 * @param {number} pid
 * @returns {{ rss_mb: number, heap_mb: number, threads: number, descriptors: number }}
 */
export function footprint(pid) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const field = (/** @type {string} */ name) => Number(new RegExp(`${name}:\\s*(\\d+)`).exec(status)?.[1]);
  return {
    rss_mb: field('VmRSS') / 1024,
    heap_mb: field('RssAnon') / 1024,
    threads: field('Threads'),
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
  };
}

/**
 * @param {number} pid
 * @returns {number[]}
 */
function cpuTimes(pid) {
  const ofThread = (/** @type {string} */ thread) => {
    try {
      return parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10) / 1000;
    } catch {
      return 0;
    }
  };
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return [sum(readdirSync(`/proc/${pid}/task`).map(ofThread)), (Number(user) + Number(system)) * TICK_US];
}

export const sum = (/** @type {number[]} */ numbers) => numbers.reduce((total, number) => total + number, 0);

export const median = (/** @type {number[]} */ numbers) =>
  numbers.toSorted((one, other) => one - other)[Math.ceil(numbers.length / 2) - 1];

export const p99 = (/** @type {number[]} */ numbers) =>
  numbers.toSorted((one, other) => one - other)[Math.ceil(numbers.length * 0.99) - 1];

export const shown = (/** @type {number} */ number) =>
  Number.isFinite(number) ? Number(number.toPrecision(3)).toLocaleString('en-US') : '';
