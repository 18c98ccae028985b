// The token that this page signs in with.

const KEY = `acpd-token:${location.pathname}`;

/** @returns {string} */
export function token() {
  return sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? '';
}

/**
 * @param {string} secret
 * @param {'tab' | 'device'} reach
 */
export function keepToken(secret, reach) {
  sessionStorage.removeItem(KEY);
  (reach === 'tab' ? sessionStorage : localStorage).setItem(KEY, secret);
}

export function dropToken() {
  (sessionStorage.getItem(KEY) === null ? localStorage : sessionStorage).removeItem(KEY);
}

/**
 * Takes `#token=…` or `#code=…` out of the address bar and the tab's history.
 * @returns {{ kind: string, secret: string } | undefined}
 */
export function takeSecretFromLink() {
  const [, route, kind, encoded] = location.hash.match(/^#(?:(.*?)[?&])?(token|code)=([^&]*)/) ?? [];
  if (kind === undefined || encoded === undefined) return undefined;
  history.replaceState(null, '', `${location.pathname}${route ? `#${route}` : ''}`);
  return { kind, secret: new URLSearchParams(`a=${encoded.replaceAll('+', '%2B')}`).get('a') ?? '' };
}
