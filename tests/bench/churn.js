// Whether memory grows with the sessions that have come and gone: a daemon with a hub gets many more than in a soak.
// The argument is their number.

import { setTimeout as sleep } from 'node:timers/promises';
import { Acpd, Hub } from './contenders.js';
import { request } from './http.js';
import { storeSession } from './rows.js';
import { footprint } from './usage.js';

const [SESSIONS, STEPS, CLIENTS] = [Number(process.argv[2] ?? 100_000), 10, 4];
const [daemon, hub] = [new Acpd(), new Hub()];
let begun = 0;

/** @param {number} goal how many sessions there have been afterwards */
async function client(goal) {
  while (begun < goal) {
    begun++;
    const sessionIds = [await storeSession(daemon, [{ count: 4 }])];
    await request(daemon.port, 'POST /sessions/delete', { sessionIds });
  }
}

try {
  await hub.start();
  daemon.flags = await hub.joinFlags();
  await daemon.start();
  console.log("| Sessions | Daemon's private MB | Hub's |\n|--:|--:|--:|");
  for (let step = 1; step <= STEPS; step++) {
    await Promise.all(Array.from({ length: CLIENTS }, () => client((SESSIONS * step) / STEPS)));
    // At rest, the index and the hub have caught up.
    await sleep(4000);
    const sizes = [daemon, hub].map((server) => footprint(server.pid).heap_mb.toFixed(2));
    console.log(`| ${[begun.toLocaleString('en-US'), ...sizes].join(' | ')} |`);
  }
} finally {
  await Promise.all([daemon.stop(), hub.stop()]);
}
