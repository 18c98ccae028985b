// Tokens and cost by day, as the agents report them.

import { get } from '../daemon/api.js';
import { daemon, workspaceChoices, workspaceOf } from '../daemon/state.js';
import { h } from '../ui/dom.js';
import { money } from '../ui/format.js';
import { Resource } from '../ui/resource.js';
import { nothing, picker, sheet, titleBar } from '../ui/widgets.js';

const DAY_MS = 24 * 60 * 60 * 1000;
/** @type {[string, string][]} */
const PERIODS = [
  ['7', 'Last 7 days'],
  ['30', 'Last 30 days'],
  ['', 'All time'],
];
const COLUMNS = ['Day (UTC)', 'Turns', 'Input', 'Output', 'Cache read', 'Total tokens', 'Cost'];

/** @type {View} */
export function usageView() {
  const filters = { days: '30', workspace: daemon.about?.hub ? (workspaceOf(null)?.id ?? '') : '' };
  /** @type {[string, string][]} a hub asks one host at a time */
  const all = daemon.about?.hub ? [] : [['', 'All']];
  /** @type {Resource<{ total: UsageSum, rows: UsageSum[], incomplete?: boolean }>} */
  const report = new Resource(() => {
    const since = filters.days
      ? new Date(Date.now() - (Number(filters.days) - 1) * DAY_MS).toISOString().slice(0, 10)
      : undefined;
    return get('usage', { since, workspace: filters.workspace || undefined });
  });
  const set = (/** @type {Partial<typeof filters>} */ news) => Object.assign(filters, news) && report.refresh();
  return () => [
    titleBar({ title: 'Usage', detail: 'Only what the agents report' }),
    sheet(
      'Usage',
      '.wide',
      h(
        '.filters',
        picker('Period', filters.days, PERIODS, (days) => set({ days })),
        daemon.workspaces.length > 1 &&
          picker('Workspace', filters.workspace, [...all, ...workspaceChoices()], (workspace) => set({ workspace })),
      ),
      report.view(({ total, rows, incomplete }) => [
        incomplete && h('p.notice.warn', 'Some of the history is not counted yet, or cannot be read.'),
        rows.length > 0 ? table(total, rows) : nothing('No turn has ended in this period.'),
        total.turnsWithoutUsage > 0 &&
          h('p.muted', `${total.turnsWithoutUsage} of these turns reported nothing, which a dash stands for.`),
      ]),
    ),
  ];
}

/**
 * @param {UsageSum} total
 * @param {UsageSum[]} days
 * @returns {Child}
 */
function table(total, days) {
  const most = Math.max(1, ...days.map(({ totalTokens }) => totalTokens ?? 0));
  const row = (/** @type {UsageSum} */ sum) => {
    const counts = [sum.turns, sum.inputTokens, sum.outputTokens, sum.cachedReadTokens, sum.totalTokens];
    const costs = Object.entries(sum.cost ?? {}).map(([currency, amount]) => money(amount, currency));
    const bar = sum.day && h('progress', { max: most, value: sum.totalTokens ?? 0, 'aria-hidden': true });
    return h(
      'tr',
      { key: sum.day },
      h('th', { scope: 'row' }, sum.day ?? 'Total', bar),
      counts.map((count) => h('td', count?.toLocaleString() ?? '–')),
      h('td', costs.join(' + ') || '–'),
    );
  };
  const heading = h(
    'thead',
    h(
      'tr',
      COLUMNS.map((name) => h('th', { scope: 'col' }, name)),
    ),
  );
  const region = { tabindex: 0, role: 'region', 'aria-label': 'Usage by day' };
  return h('.figures', region, h('table', heading, h('tbody', days.map(row)), h('tfoot', row(total))));
}
