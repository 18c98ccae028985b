// Requests to the daemon. Paths are relative, so the page also works under a prefix.

const TOKEN_KEY = `acpd-token:${location.pathname}`;
/** The daemon sends something every 2 s. */
const SILENCE_LIMIT_MS = 5000;

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token */
export function keepToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
}

/**
 * Moves a token from `#token=…` out of the address bar and the history.
 * @returns {boolean} whether there was one
 */
export function takeTokenFromLink() {
  const [, route, token] = location.hash.match(/^#(.*?)[?&]?token=([^&]*)/) ?? [];
  if (token === undefined) return false;
  history.replaceState(null, '', `${location.pathname}${route ? `#${route}` : ''}`);
  keepToken(new URLSearchParams(`token=${token.replaceAll('+', '%2B')}`).get('token') ?? '');
  return true;
}

/** @returns {string | undefined} the code of a link `#code=…`, which leaves the address bar and the history */
export function takeCodeFromLink() {
  const code = location.hash.match(/^#code=(.*)/)?.[1];
  if (code !== undefined) history.replaceState(null, '', location.pathname);
  return code;
}

/**
 * Exchanges a code for this tab's token.
 * @param {string} code
 * @returns {Promise<void>}
 */
export async function logIn(code) {
  keepToken(/** @type {{ token: string }} */ (await post('login', { code })).token);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<Response>}
 */
export async function send(method, path, body) {
  const token = tokenBytes();
  const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.error ?? `The daemon answered ${response.status}.`);
}

/**
 * @template Reply
 * @param {string} path
 * @param {Record<string, string>} [query]
 * @returns {Promise<Reply>}
 */
export async function get(path, query) {
  return (await send('GET', query ? `${path}?${new URLSearchParams(query)}` : path)).json();
}

/**
 * @template Reply
 * @param {string} path
 * @param {unknown} body
 * @returns {Promise<Reply>}
 */
export async function post(path, body) {
  return (await send('POST', path, body)).json();
}

/**
 * @param {string} sessionId
 * @param {string} rest
 * @returns {string}
 */
export function inSession(sessionId, rest) {
  return `session/${encodeURIComponent(sessionId)}/${rest}`;
}

/**
 * Gives each pushed message to `receive`, and resolves when the connection ends or falls silent.
 * @template Message
 * @param {Record<string, string>} topic
 * @param {(messages: Message[]) => void} receive
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function listen(topic, receive, signal) {
  const url = new URL(`console/live?${new URLSearchParams(topic)}`, location.href);
  url.protocol = url.protocol.replace('http', 'ws');
  const token = btoa(tokenBytes()).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
  const socket = new WebSocket(url, token ? ['acpd', `qwen-bearer.${token}`] : []);
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(watchdog);
      signal?.removeEventListener('abort', end);
      socket.onmessage = null;
      socket.close();
      resolve();
    };
    let watchdog = setTimeout(end, SILENCE_LIMIT_MS);
    socket.onclose = end;
    socket.onmessage = (/** @type {MessageEvent<string>} */ { data }) => {
      if (data)
        receive(
          data
            .trimEnd()
            .split('\n')
            .map((line) => JSON.parse(line)),
        );
      clearTimeout(watchdog);
      watchdog = setTimeout(end, SILENCE_LIMIT_MS);
    };
    signal?.addEventListener('abort', end);
  });
}

/**
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** @returns {string} the token in UTF-8, one character a byte, as headers need it */
function tokenBytes() {
  return String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(TOKEN_KEY) ?? ''));
}
