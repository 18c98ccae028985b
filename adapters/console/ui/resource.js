// Something that is fetched for a view.

import { h, redraw } from './dom.js';
import { problem } from './feedback.js';

/** @template T */
export class Resource {
  /** @type {T | undefined} it stays while a newer one is fetched, and if that fails */
  value;
  /** @type {unknown} */
  error;
  #fetch;
  /** @type {Promise<void> | undefined} */
  #running;
  #isOutdated = false;

  /** @param {() => Promise<T>} fetch */
  constructor(fetch) {
    this.#fetch = fetch;
    this.refresh();
  }

  /** @returns {Promise<void>} resolves once the value is newer than this call */
  refresh() {
    this.#isOutdated = true;
    this.#running ??= this.#run();
    return this.#running;
  }

  /**
   * @param {(value: T) => Child} describe
   * @returns {Child}
   */
  view(describe) {
    const isLoading = this.value === undefined && !this.error;
    return [
      problem(this.error),
      isLoading && h('p.muted.loading', 'Loading…'),
      this.value !== undefined && describe(this.value),
    ];
  }

  async #run() {
    while (this.#isOutdated) {
      this.#isOutdated = false;
      try {
        [this.value, this.error] = [await this.#fetch(), undefined];
      } catch (error) {
        this.error = error;
      }
      redraw();
    }
    this.#running = undefined;
  }
}
