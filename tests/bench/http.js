// HTTP/1.1 on a bare socket. Node's own client costs more than the daemons that it would measure.

import { once } from 'node:events';
import { connect } from 'node:net';

/** Shared, as each read is used up before the next. */
const scratch = Buffer.allocUnsafe(1 << 20);

/** @type {Map<number, string>} the token of each port that needs one */
export const tokens = new Map();

/** A keep-alive connection for one request at a time. */
export class Connection {
  #socket;
  #port;
  /** @type {'head' | 'body' | 'size' | 'chunk' | 'gap' | 'trailer'} */
  #state = 'head';
  #left = 0;
  #held = Buffer.alloc(0);
  #handlers = { head(/** @type {number} */ _status) {}, data(/** @type {Buffer} */ _bytes) {}, end() {}, close() {} };

  /** @param {number} port */
  constructor(port) {
    const callback = (/** @type {number} */ length) => this.#parse(scratch.subarray(0, length));
    this.#port = port;
    this.#socket = connect({ port, host: '127.0.0.1', noDelay: true, onread: { buffer: scratch, callback } });
    this.#socket.on('error', () => {}).on('close', () => this.#handlers.close());
  }

  /** @param {number} port */
  static async open(port) {
    const connection = new Connection(port);
    await once(connection.#socket, 'connect');
    return connection;
  }

  /**
   * @param {string} route a method and a path
   * @param {unknown} [json]
   * @returns {Promise<string>} the body of a 2xx response
   */
  request(route, json) {
    return new Promise((resolve, reject) => {
      let [status, body] = [0, ''];
      this.#handlers = {
        head(code) {
          status = code;
        },
        data(bytes) {
          body += bytes.toString('latin1');
        },
        end: () => (status < 300 ? resolve(body) : reject(new Error(`${route}: ${status} ${body}`))),
        close: () => reject(new Error(`${route}: the connection closed`)),
      };
      const text = JSON.stringify(json) ?? '';
      this.#send(
        route,
        text && `content-type: application/json\r\ncontent-length: ${Buffer.byteLength(text)}\r\n`,
        text,
      );
    });
  }

  /**
   * @param {string} path
   * @param {number | undefined} after
   * @param {import('./reader.js').Reader} reader
   * @returns {Promise<Connection>} once the stream is open
   */
  follow(path, after, reader) {
    return new Promise((resolve, reject) => {
      const head = (/** @type {number} */ status) =>
        status === 200 ? resolve(this) : reject(new Error(`${path}: ${status}`));
      this.#handlers = {
        head,
        data: (bytes) => reader.take(bytes),
        end: () => reader.end(),
        close: () => reader.end(),
      };
      this.#send(
        `GET ${path}`,
        `accept: text/event-stream\r\n${after === undefined ? '' : `last-event-id: ${after}\r\n`}`,
        '',
      );
    });
  }

  /** @returns {boolean} */
  isOpen() {
    return !this.#socket.destroyed;
  }

  close() {
    this.#socket.destroy();
  }

  /**
   * @param {string} route
   * @param {string} headers
   * @param {string} body
   */
  #send(route, headers, body) {
    const bearer = tokens.has(this.#port) ? `authorization: Bearer ${tokens.get(this.#port)}\r\n` : '';
    this.#socket.write(`${route} HTTP/1.1\r\nhost: 127.0.0.1:${this.#port}\r\n${bearer}${headers}\r\n${body}`);
  }

  /**
   * @param {Buffer} fresh
   * @returns {boolean} true, to go on reading
   */
  #parse(fresh) {
    const data = this.#held.length ? Buffer.concat([this.#held, fresh]) : fresh;
    let at = 0;
    while (at < data.length) {
      if (this.#state === 'body' || this.#state === 'chunk') {
        const piece = data.subarray(at, at + this.#left);
        at += piece.length;
        this.#left -= piece.length;
        this.#handlers.data(piece);
        if (!this.#left) this.#enter(this.#state === 'body' ? 'head' : 'gap');
        continue;
      }
      const separator = this.#state === 'head' ? '\r\n\r\n' : '\r\n';
      const end = data.indexOf(separator, at, 'latin1');
      if (end < 0) break;
      this.#takeLine(data.toString('latin1', at, end));
      at = end + separator.length;
    }
    this.#held = Buffer.from(data.subarray(at));
    return true;
  }

  /** @param {string} text */
  #takeLine(text) {
    if (this.#state === 'head') {
      this.#handlers.head(Number(text.split(' ', 2)[1]));
      this.#left = Number(/^content-length: *(\d+)/im.exec(text)?.[1] ?? 0);
      this.#enter(/^transfer-encoding: *chunked/im.test(text) ? 'size' : this.#left ? 'body' : 'head');
    } else if (this.#state === 'size') {
      this.#left = parseInt(text, 16);
      this.#enter(this.#left ? 'chunk' : 'trailer');
    } else this.#enter(this.#state === 'gap' ? 'size' : 'head');
  }

  /** @param {'head' | 'body' | 'size' | 'chunk' | 'gap' | 'trailer'} state */
  #enter(state) {
    this.#state = state;
    if (state === 'head') this.#handlers.end();
  }
}

/**
 * One request on a connection of its own.
 * @param {number} port
 * @param {string} route
 * @param {unknown} [json]
 * @returns {Promise<string>}
 */
export async function request(port, route, json) {
  const connection = await Connection.open(port);
  return connection.request(route, json).finally(() => connection.close());
}
