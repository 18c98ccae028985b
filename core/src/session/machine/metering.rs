//! Counts the tokens and the cost that the agent reports, for the turn that they belong to.

use std::sync::LazyLock;

use acpd_ports::{Cost, CostTally, RawObject, Usage};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::{Session, update::Update};

const REMEMBERED_LOADS: usize = 64;
const MAX_CURRENCIES: usize = 8;
const MAX_CURRENCY_BYTES: usize = 16;

/// The tokens of a running turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Meter(Usage);

impl Meter {
    /// The agent's result outranks what its updates have said.
    pub(super) fn note_result(&mut self, result: &RawObject) {
        let counts = counts_in(result);
        if !counts.is_empty() {
            self.0 = counts;
        }
    }
}

impl Session {
    pub(super) fn meter(&mut self, update: &Update) {
        // The search costs far less than parsing, and rules out nearly every update.
        static MENTION: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""usage"#));
        if MENTION.find(update.params.as_str().as_bytes()).is_none() {
            return;
        }
        let body = update.body();
        if let Some(turn) = self.durable.running.as_mut().filter(|turn| turn.prompt.open.started) {
            turn.meter.0.add_counts(counts_in(&body.get("_meta").unwrap_or_default()));
        }
        if let Some(cost) = body.get::<Cost>("cost").filter(|_| body.get("sessionUpdate") == Some("usage_update")) {
            self.note_running_cost(cost);
        }
    }

    /// All that a turn reports as it ends. `None` if the agent has reported nothing.
    pub(super) fn take_usage(&mut self, Meter(mut usage): Meter) -> Option<Usage> {
        let mut tallies = self.durable.details.costs.iter_mut();
        usage.cost = tallies.find_map(|(currency, tally)| Some(Cost::new(tally.unreported.take()?, currency.clone())));
        (!usage.is_empty()).then_some(usage)
    }

    /// An agent that loads a session may carry its total on, or start it again.
    pub(super) fn note_reload_for_cost(&mut self) {
        if !self.details().costs.is_empty() {
            self.details_mut().costs.values_mut().for_each(|tally| tally.is_reloaded = true);
        }
    }

    fn note_running_cost(&mut self, Cost { amount: total, currency, .. }: Cost) {
        let costs = &self.details().costs;
        let has_room = costs.contains_key(&currency) || costs.len() < MAX_CURRENCIES;
        if total >= 0.0 && has_room && currency.len() <= MAX_CURRENCY_BYTES {
            add_total(self.details_mut().costs.entry(currency).or_default(), total);
        }
    }
}

fn add_total(tally: &mut CostTally, total: f64) {
    let is_below = |former: &f64| *former <= total;
    let start = if std::mem::take(&mut tally.is_reloaded) {
        tally.totals.iter().copied().filter(is_below).reduce(f64::max)
    } else {
        tally.totals.pop().filter(is_below)
    };
    *tally.unreported.get_or_insert_default() += total - start.unwrap_or_default();
    tally.totals.push(total);
    tally.totals.drain(..tally.totals.len().saturating_sub(REMEMBERED_LOADS));
}

/// Those of the member `usage`. A count that is negative or no number is left out.
fn counts_in(holder: &RawObject) -> Usage {
    let (reported, mut usage) = (holder.get::<RawObject>("usage").unwrap_or_default(), Usage::default());
    for (name, count) in Usage::COUNTS.into_iter().zip(usage.counts_mut()) {
        *count = reported.get::<f64>(name).filter(|count| *count >= 0.0).map(|count| count as u64);
    }
    usage
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_total_counts_once_whether_a_reload_carries_it_on_or_starts_it_again() {
        let mut tally = CostTally::default();
        let steps = [(false, 1.0), (false, 3.0), (true, 3.5), (true, 0.25), (false, 1.0), (true, 4.0), (false, 0.5)];
        let rises = steps.map(|(is_reloaded, total)| {
            tally.is_reloaded = is_reloaded;
            add_total(&mut tally, total);
            tally.unreported.take().unwrap()
        });
        assert_eq!(rises, [1.0, 2.0, 0.5, 0.25, 0.75, 0.5, 0.5]);
    }
}
