// The page's own types.

type Child = import('./ui/dom.js').Description | string | boolean | null | undefined | Child[];

interface Props {
  key?: string | number;
  class?: string;
  /** Sanitised markup, in place of children. */
  html?: string;
  /** Is called once, when the element is new. */
  ref?: (element: HTMLElement) => unknown;
  oninput?: (event: Event) => unknown;
  onpaste?: (event: ClipboardEvent) => unknown;
  ondrop?: (event: DragEvent) => unknown;
  ondragover?: (event: DragEvent) => unknown;
  [attribute: string]: unknown;
}

interface Route {
  name: string;
  argument: string;
  query: URLSearchParams;
}

/** It is called when its route is entered, and gives what describes it. The signal tells that it is left. */
type View = (route: Route, signal: AbortSignal) => () => Child;

type Query = Record<string, string | number | boolean | undefined>;
type Tone = 'plain' | 'good' | 'busy' | 'warn' | 'bad';
type Group = 'waiting' | 'running' | 'unseen' | 'earlier';
