// The address after `#`, which names the view.

/** @returns {Route} */
export function currentRoute() {
  const [path = '', query] = location.hash.slice(2).split('?');
  const [name = '', ...rest] = path.split('/');
  const argument = new URLSearchParams(`a=${rest.join('/').replace(/[+&]/g, encodeURIComponent)}`).get('a') ?? '';
  return { name, argument, query: new URLSearchParams(query) };
}

/**
 * @param {string} name
 * @param {string} [argument]
 * @param {Record<string, string | null | undefined>} [query]
 * @returns {string}
 */
export function linkTo(name, argument = '', query = {}) {
  const path = argument.split('/').map(encodeURIComponent).join('/');
  const given = Object.entries(query).flatMap(([key, value]) => (value ? [[key, value]] : []));
  return `#/${name}${path && `/${path}`}${given.length > 0 ? `?${new URLSearchParams(given)}` : ''}`;
}
