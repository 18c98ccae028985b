// Four clients that list, export, open and delete, each ten times a second, until they are killed. They have a process
// of their own, so that their replies do not delay the stream's reader. Arguments: a port, a long session, ones to delete.

import { setTimeout as sleep } from 'node:timers/promises';
import { request } from './http.js';

const [port, long, ...doomed] = process.argv.slice(2);
const chores = [
  () => request(Number(port), 'GET /sessions'),
  () => request(Number(port), `GET /session/${long}/export`),
  () => request(Number(port), `GET /session/${long}/history`),
  () => request(Number(port), 'POST /sessions/delete', { sessionIds: [doomed.pop() ?? 'none'] }),
];
console.log('started');
await Promise.all(
  chores.map(async (chore) => {
    for (;;) await chore().then(() => sleep(100));
  }),
);
