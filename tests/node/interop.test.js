import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { DaemonClient } from '@qwen-code/sdk';
import { Webhook } from 'standardwebhooks';
import { DEMO, startDaemon } from './harness.js';
import { startQwen } from './qwen.js';

test('with the Qwen SDK one client prompts Qwen Code, another approves, and the file is written', async (t) => {
  const replies = [];
  const daemon = await startQwen(t, replies);
  const file = join(daemon.workspace, 'hello.txt');
  replies.push(['write_file', { file_path: file, content: 'Hello\n' }], 'Written.');
  const [author, reviewer] = [1, 2].map(() => new DaemonClient({ baseUrl: daemon.url, fetchTimeoutMs: 120_000 }));
  const { sessionId, clientId } = await author.createOrAttachSession({ workspaceCwd: daemon.workspace });
  const joined = await reviewer.createOrAttachSession({ workspaceCwd: daemon.workspace });
  assert.deepEqual([joined.sessionId, joined.attached], [sessionId, true]);

  const turn = author.prompt(sessionId, { prompt: [{ type: 'text', text: 'Write hello.txt' }] }, undefined, clientId);
  for await (const { type, data } of reviewer.subscribeEvents(sessionId, { lastEventId: 0 })) {
    if (type === 'turn_complete' || type === 'turn_error') break;
    if (type !== 'permission_request') continue;
    assert.equal(existsSync(file), false);
    const { optionId } = data.options.find(({ kind }) => kind === 'allow_once');
    assert.ok(
      await reviewer.respondToSessionPermission(
        sessionId,
        data.requestId,
        { outcome: { outcome: 'selected', optionId } },
        joined.clientId,
      ),
    );
  }

  assert.equal((await turn).stopReason, 'end_turn');
  assert.equal(readFileSync(file, 'utf8'), 'Hello\n');
  assert.equal((await reviewer.readWorkspaceFile('hello.txt')).content, 'Hello\n');
  assert.deepEqual((await reviewer.deleteSessionsData([sessionId])).removed, [sessionId]);
});

test('a notice verifies with the standardwebhooks package', async (t) => {
  const secret = `whsec_${Buffer.from('a secret of some length').toString('base64')}`;
  const receiver = createServer().listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  t.after(() => receiver.close().closeAllConnections());
  const flags = [...DEMO, '--webhook', `http://127.0.0.1:${receiver.address().port}/hook`];
  const daemon = await startDaemon(t, flags, { env: { ACPD_WEBHOOK_SECRET: secret } });
  const sessionId = await daemon.session();
  await daemon.http('PATCH', `/session/${sessionId}/metadata`, { displayName: 'Grüße' });
  const [[request, response]] = await Promise.all([once(receiver, 'request'), daemon.prompt(sessionId, 'hello')]);
  const body = await text(request);
  response.end();

  const { type, data } = new Webhook(secret).verify(body, request.headers);
  assert.deepEqual([type, data.sessionId, data.displayName], ['turn.completed', sessionId, 'Grüße']);
  assert.throws(() => new Webhook(secret).verify(body.replace('end_turn', 'refusal'), request.headers));
});
