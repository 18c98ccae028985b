// A phone shows notifications only through a service worker. This one opens what was tapped, and caches nothing.

/** @typedef {Event & { notification: Notification, waitUntil: (work: Promise<unknown>) => void }} Tap */

addEventListener('notificationclick', (event) => {
  const tap = /** @type {Tap} */ (event);
  /** @type {{ openWindow: (url: string) => Promise<unknown> }} */
  const clients = Reflect.get(globalThis, 'clients');
  tap.notification.close();
  tap.waitUntil(clients.openWindow(tap.notification.data));
});
