// Which entries have elements, and where the reader is among them. It follows the end until the reader scrolls up.

import { afterEachDraw, redraw } from '../ui/dom.js';
import { toastFailure } from '../ui/feedback.js';

const SHOWN_AT_END = 120;
const MAX_SHOWN = 360;
const STEP = 100;
const NEAR_END_PX = 60;
const NEAR_EDGE_PX = 600;

export class Viewport {
  #conversation;
  /** @type {number | undefined} the key of the first entry that is shown; absent while the end is followed */
  #firstKey;
  /** @type {HTMLElement | undefined} */
  #scroller;
  /** @type {{ element: HTMLElement, top: number } | undefined} what the reader looks at */
  #anchor;
  #lastTop = 0;
  #isMoving = false;
  #signal;

  /**
   * @param {import('./conversation.js').Conversation} conversation
   * @param {AbortSignal} signal
   */
  constructor(conversation, signal) {
    this.#conversation = conversation;
    this.#signal = signal;
  }

  /** @param {HTMLElement} scroller */
  attach(scroller) {
    this.#scroller = scroller;
    const observer = new ResizeObserver(() => this.#holdStill());
    for (const element of [scroller, ...scroller.children]) observer.observe(element);
    this.#signal.addEventListener('abort', () => observer.disconnect());
    scroller.addEventListener('scroll', () => this.#scrolled(scroller));
    afterEachDraw(() => this.#holdStill(), this.#signal);
  }

  /** @returns {Entry[]} */
  entries() {
    const start = this.#start();
    return this.#conversation.entries.slice(start, start + MAX_SHOWN);
  }

  /** @returns {boolean} */
  isFollowing() {
    return this.#firstKey === undefined;
  }

  /** @returns {boolean} */
  hasEarlier() {
    return this.#start() > 0 || this.#conversation.hasEarlier;
  }

  follow() {
    this.#firstKey = undefined;
    redraw();
  }

  async showEarlier() {
    this.#firstKey ??= this.entries()[0]?.key;
    if (this.#start() === 0 && this.#conversation.hasEarlier) await this.#conversation.loadEarlier();
    this.#move(-STEP);
  }

  /** @returns {number} */
  #start() {
    const [{ entries }, firstKey] = [this.#conversation, this.#firstKey];
    return Math.max(
      0,
      firstKey === undefined ? entries.length - SHOWN_AT_END : entries.findIndex(({ key }) => key >= firstKey),
    );
  }

  /** @param {number} count */
  #move(count) {
    if (this.isFollowing()) return;
    this.#firstKey = this.#conversation.entries[Math.max(0, this.#start() + count)]?.key;
    redraw();
  }

  /** @param {HTMLElement} scroller */
  async #scrolled(scroller) {
    const below = distanceToEnd(scroller);
    const hasLater = this.#start() + MAX_SHOWN < this.#conversation.entries.length;
    const wasFollowing = this.isFollowing();
    if (below < NEAR_END_PX && !hasLater && scroller.scrollTop >= this.#lastTop) this.#firstKey = undefined;
    else if (scroller.scrollTop < this.#lastTop && below > 1) this.#firstKey ??= this.entries()[0]?.key;
    this.#note(scroller);
    if (wasFollowing !== this.isFollowing()) redraw();
    if (hasLater && below < NEAR_EDGE_PX) this.#move(STEP);
    if (scroller.scrollTop > NEAR_EDGE_PX || this.isFollowing() || !this.hasEarlier() || this.#isMoving) return;
    this.#isMoving = true;
    await this.showEarlier().catch(toastFailure);
    this.#isMoving = false;
  }

  /** Not every browser anchors the scroll position by itself. */
  #holdStill() {
    const [scroller, anchor] = [this.#scroller, this.#anchor];
    if (!scroller) return;
    // A scroll event comes only with the next frame, and the reader must not be pulled back before it.
    const hasScrolledUp = scroller.scrollTop < this.#lastTop && distanceToEnd(scroller) > NEAR_END_PX;
    if (hasScrolledUp && this.isFollowing() && anchor?.element.offsetTop === anchor?.top) {
      this.#firstKey = this.entries()[0]?.key;
      redraw();
    }
    if (this.isFollowing()) scroller.scrollTop = scroller.scrollHeight;
    else if (anchor?.element.isConnected && anchor.element.offsetTop !== anchor.top)
      scroller.scrollTop += anchor.element.offsetTop - anchor.top;
    this.#note(scroller);
  }

  /** @param {HTMLElement} scroller */
  #note(scroller) {
    /** @type {HTMLElement[]} */
    const shown = Array.from(scroller.querySelectorAll('.entries > *'));
    const element = shown.find(({ offsetTop, offsetHeight }) => offsetTop + offsetHeight > scroller.scrollTop);
    [this.#anchor, this.#lastTop] = [element && { element, top: element.offsetTop }, scroller.scrollTop];
  }
}

/**
 * @param {HTMLElement} scroller
 * @returns {number}
 */
function distanceToEnd({ scrollHeight, scrollTop, clientHeight }) {
  return scrollHeight - scrollTop - clientHeight;
}
