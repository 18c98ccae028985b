// Requests to the daemon. Paths are relative, so the page also works under a prefix.

import { token } from './token.js';

/** The daemon sends something every 2 s. */
const SILENCE_LIMIT_MS = 5000;

/** The daemon has answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{ error?: string, code?: string, errorKind?: string, files?: string[] }} body
   */
  constructor(status, { error, code, errorKind, files }) {
    super(error ?? `The daemon answered ${status}.`);
    this.status = status;
    this.code = code ?? errorKind;
    this.files = files ?? [];
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 * @returns {error is Refusal}
 */
export function isRefusal(error, code) {
  return error instanceof Refusal && error.code === code;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<Response>}
 */
export async function send(method, path, body) {
  const secret = tokenBytes();
  const headers = { 'content-type': 'application/json', ...(secret && { authorization: `Bearer ${secret}` }) };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error('The daemon cannot be reached.');
  });
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
  return response;
}

/**
 * @template Reply
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<Reply>}
 */
export async function get(path, query = {}) {
  return (await send('GET', withQuery(path, query))).json();
}

/**
 * @template Reply
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<Reply>}
 */
export async function post(path, body = {}) {
  return (await send('POST', path, body)).json();
}

/**
 * @param {string} workspaceId
 * @returns {string} the start of its routes
 */
export function workspacePath(workspaceId) {
  return `workspaces/${encodeURIComponent(workspaceId)}`;
}

/**
 * @param {SessionName} session
 * @returns {string} the start of its routes
 */
export function sessionPath({ sessionId, workspaceId }) {
  return `${workspaceId ? `${workspacePath(workspaceId)}/` : ''}session/${encodeURIComponent(sessionId)}`;
}

/**
 * Gives each pushed message to `receive`, and resolves when the connection ends or falls silent.
 * @template Message
 * @param {Query} topic
 * @param {(message: Message) => void} receive
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function listen(topic, receive, signal) {
  const url = new URL(withQuery('console/live', topic), location.href);
  url.protocol = url.protocol.replace('http', 'ws');
  const secret = btoa(tokenBytes()).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
  const socket = new WebSocket(url, secret ? ['acpd', `qwen-bearer.${secret}`] : []);
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(watchdog);
      signal.removeEventListener('abort', end);
      socket.onmessage = null;
      socket.close();
      resolve();
    };
    let watchdog = setTimeout(end, SILENCE_LIMIT_MS);
    socket.onclose = end;
    socket.onmessage = (/** @type {MessageEvent<string>} */ { data }) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(end, SILENCE_LIMIT_MS);
      if (data) receive(JSON.parse(data));
    };
    signal.addEventListener('abort', end);
  });
}

/**
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * @param {string} path
 * @param {Query} query
 * @returns {string}
 */
export function withQuery(path, query) {
  const given = Object.entries(query).flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]]));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

/** @returns {string} the token in UTF-8, one character a byte, as headers need it */
function tokenBytes() {
  return String.fromCharCode(...new TextEncoder().encode(token()));
}
