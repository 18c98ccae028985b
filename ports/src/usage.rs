//! What agents report of their use of a model. acpd knows no prices, and what was not reported is absent.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Of one turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_read_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_write_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thought_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Cost {
    pub amount: f64,
    pub currency: String,
}

/// Of many turns. A count that none of them reported is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UsageSum {
    /// Those that an agent ran.
    pub turns: u64,
    pub turns_without_usage: u64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub total_tokens: Option<u64>,
    pub cached_read_tokens: Option<u64>,
    pub cached_write_tokens: Option<u64>,
    pub thought_tokens: Option<u64>,
    /// By currency.
    pub cost: Option<BTreeMap<String, f64>>,
}

/// An agent's running total of a session's cost in one currency. Its JSON is part of the storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct CostTally {
    /// The last total of each load of the session, the latest last.
    pub totals: Vec<f64>,
    /// The session has been loaded since the last total.
    pub is_reloaded: bool,
    /// The rise that the next turn to end will report.
    pub unreported: Option<f64>,
}

impl Usage {
    /// ACP's names, in the order of [`Self::counts_mut`].
    pub const COUNTS: [&str; 6] =
        ["inputTokens", "outputTokens", "totalTokens", "cachedReadTokens", "cachedWriteTokens", "thoughtTokens"];

    pub fn counts_mut(&mut self) -> [&mut Option<u64>; 6] {
        [
            &mut self.input_tokens,
            &mut self.output_tokens,
            &mut self.total_tokens,
            &mut self.cached_read_tokens,
            &mut self.cached_write_tokens,
            &mut self.thought_tokens,
        ]
    }

    pub fn add_counts(&mut self, mut other: Self) {
        for (own, other) in self.counts_mut().into_iter().zip(other.counts_mut()) {
            add_count(own, *other);
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Cost {
    pub fn new(amount: f64, currency: String) -> Self {
        Self { amount: rounded(amount), currency }
    }
}

impl UsageSum {
    pub fn of_turn(usage: Usage) -> Self {
        Self {
            turns: 1,
            turns_without_usage: usage.is_empty().into(),
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            total_tokens: usage.total_tokens,
            cached_read_tokens: usage.cached_read_tokens,
            cached_write_tokens: usage.cached_write_tokens,
            thought_tokens: usage.thought_tokens,
            cost: usage.cost.map(|Cost { amount, currency }| [(currency, amount)].into()),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.turns += other.turns;
        self.turns_without_usage += other.turns_without_usage;
        add_count(&mut self.input_tokens, other.input_tokens);
        add_count(&mut self.output_tokens, other.output_tokens);
        add_count(&mut self.total_tokens, other.total_tokens);
        add_count(&mut self.cached_read_tokens, other.cached_read_tokens);
        add_count(&mut self.cached_write_tokens, other.cached_write_tokens);
        add_count(&mut self.thought_tokens, other.thought_tokens);
        for (currency, amount) in other.cost.iter().flatten() {
            let sum = self.cost.get_or_insert_default().entry(currency.clone()).or_default();
            *sum = rounded(*sum + amount);
        }
    }
}

fn add_count(sum: &mut Option<u64>, count: Option<u64>) {
    if let Some(count) = count {
        *sum = Some(sum.unwrap_or_default().saturating_add(count));
    }
}

/// So that 0.3 less 0.1 is 0.2.
fn rounded(amount: f64) -> f64 {
    const STEPS: f64 = 1e12;
    if amount < 1e3 { (amount * STEPS).round() / STEPS } else { amount }
}
