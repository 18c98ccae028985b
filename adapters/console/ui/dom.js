// The page is described anew after each change, and only what differs is touched. So focus, selection and scroll stay.
// Every string becomes a text node. The one exception is `html`, for what the daemon has sanitised.

const SVG_TAGS = ['svg', 'path'];
/** A person changes these, so they are compared with the element and not with its last description. */
const LIVE_PROPERTIES = ['value', 'checked'];
const NO_ATTRIBUTES = ['key', 'ref', 'html', ...LIVE_PROPERTIES];
/** While the work of one of these runs, another is ignored. */
const ACTIONS = ['click', 'submit'];

/** @type {WeakMap<Node, Description>} */
const described = new WeakMap();
/** @type {WeakMap<Node, Map<string, ChildNode>>} */
const childrenByKey = new WeakMap();
const drawings = new EventTarget();
/** @type {{ view: () => Child, report: (error: unknown) => void } | undefined} */
let page;
let isDue = false;

export class Description {
  /**
   * @param {string} tag
   * @param {Props} props
   * @param {Child[]} children
   */
  constructor(tag, props, children) {
    this.tag = tag;
    this.props = props;
    this.children = children;
  }
}

/**
 * Describes an element. A child with a `key` keeps its element wherever it moves.
 * @param {string} selector a tag with classes, as in `p.muted`; `div` may be left out
 * @param {Props | Child} [first]
 * @param {...Child} rest
 * @returns {Description}
 */
export function h(selector, first, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const isProps = first?.constructor === Object;
  const props = isProps ? /** @type {Props} */ (first) : {};
  const children = isProps ? rest : [/** @type {Child} */ (first), ...rest];
  const className = [...classes, props.class].filter(Boolean).join(' ') || undefined;
  return new Description(tag || 'div', { ...props, class: className }, children);
}

/**
 * @param {() => Child} view
 * @param {(error: unknown) => void} report is given what an event's handler throws
 */
export function mount(view, report) {
  page = { view, report };
  document.body.replaceChildren();
  redraw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    updateChildren(document.body, [page?.view()]);
    drawings.dispatchEvent(new Event('drawn'));
  });
}

/**
 * @param {() => void} listener
 * @param {AbortSignal} [signal]
 */
export function afterEachDraw(listener, signal) {
  drawings.addEventListener('drawn', listener, { signal });
}

/**
 * Makes a cache of descriptions. One whose subject and inputs are the same as before costs nothing to draw.
 * @returns {(subject: object, inputs: unknown[], describe: () => Description) => Description}
 */
export function memo() {
  /** @type {WeakMap<object, { inputs: unknown[], description: Description }>} */
  const known = new WeakMap();
  return (subject, inputs, describe) => {
    const former = known.get(subject);
    if (former?.inputs.every((input, index) => input === inputs[index])) return former.description;
    const description = describe();
    known.set(subject, { inputs, description });
    return description;
  };
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function updateChildren(parent, children) {
  const former = childrenByKey.get(parent);
  /** @type {Map<string, ChildNode>} */
  const nodes = new Map();
  for (const [key, child] of keyed(children, '')) nodes.set(key, update(former?.get(key), child));
  for (const [key, node] of former ?? []) if (!nodes.has(key)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  childrenByKey.set(parent, nodes);
}

/**
 * A child with no key is known by its place, in which those that are left out count too.
 * @param {Child[]} children
 * @param {string} path
 * @returns {Generator<[string, Description | string]>}
 */
function* keyed(children, path) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* keyed(child, `${path}${index}.`);
    else if (child instanceof Description) yield [`${child.tag}:${path}${child.props.key ?? `#${index}`}`, child];
    else if (typeof child === 'string' && child) yield [`${path}${index}`, child];
  }
}

/**
 * @param {ChildNode | undefined} node
 * @param {Description | string} wanted
 * @returns {ChildNode}
 */
function update(node, wanted) {
  if (typeof wanted === 'string') return updateText(node, wanted);
  const { tag, props, children } = wanted;
  const namespace = SVG_TAGS.includes(tag) ? 'http://www.w3.org/2000/svg' : 'http://www.w3.org/1999/xhtml';
  const element = node instanceof Element ? node : document.createElementNS(namespace, tag);
  const former = described.get(element);
  if (former === wanted) return element;
  described.set(element, wanted);
  for (const name of Object.keys({ ...former?.props, ...props })) {
    if (props[name] !== former?.props[name]) setProp(element, name, props[name]);
  }
  if (props.html === undefined) updateChildren(element, children);
  else if (props.html !== former?.props.html) updateMarkup(element, props.html);
  for (const name of LIVE_PROPERTIES) {
    if (name in props && Reflect.get(element, name) !== props[name]) Reflect.set(element, name, props[name]);
  }
  if (!former) queueMicrotask(() => props.ref?.(/** @type {HTMLElement} */ (element)));
  return element;
}

/**
 * @param {ChildNode | undefined} node
 * @param {string} text
 * @returns {ChildNode}
 */
function updateText(node, text) {
  if (!(node instanceof Text)) return new Text(text);
  if (!text.startsWith(node.data)) node.data = text;
  else if (text !== node.data) node.appendData(text.slice(node.length));
  return node;
}

/**
 * Streamed text changes only at its end, so the blocks before that are left alone.
 * @param {Element} element
 * @param {string} html
 */
function updateMarkup(element, html) {
  const template = document.createElement('template');
  template.innerHTML = html;
  // They scroll sideways, and the keyboard must reach that.
  for (const block of template.content.querySelectorAll('pre, table')) block.setAttribute('tabindex', '0');
  const [shown, wanted] = [[...element.childNodes], [...template.content.childNodes]];
  const same = shown.findIndex((block, index) => !block.isEqualNode(wanted[index] ?? null));
  const kept = same < 0 ? shown.length : same;
  for (const block of shown.slice(kept)) block.remove();
  for (const block of wanted.slice(kept)) element.append(block);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {unknown} value
 */
function setProp(element, name, value) {
  if (NO_ATTRIBUTES.includes(name)) return;
  if (name.startsWith('on')) {
    const listener = typeof value === 'function' ? (/** @type {Event} */ event) => handle(element, event, value) : null;
    Reflect.set(element, name, listener);
  } else if (value === undefined || (value === false && !name.startsWith('aria-'))) element.removeAttribute(name);
  else element.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : String(value));
}

/**
 * @param {Element} element
 * @param {Event} event
 * @param {Function} handler
 */
async function handle(element, event, handler) {
  const isAction = ACTIONS.includes(event.type);
  if (event.type === 'submit') event.preventDefault();
  if (isAction && (element.ariaBusy || element.ariaDisabled === 'true')) return;
  try {
    const work = handler(event);
    redraw();
    if (isAction && work instanceof Promise) element.ariaBusy = 'true';
    await work;
  } catch (error) {
    page?.report(error);
  } finally {
    if (isAction) element.ariaBusy = null;
    redraw();
  }
}
