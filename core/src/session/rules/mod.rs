//! Permission rules: what may be approved or refused with nobody watching.

mod facts;
mod pattern;
mod prefix;
#[cfg(test)]
mod tests;

pub(super) use facts::Facts;
use facts::ToolKind;
use pattern::Pattern;
use prefix::Prefix;
use serde::Deserialize;
use toml::Spanned;

/// Ordered rules. The first match wins, and no match asks a person.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PermissionRules {
    #[serde(default, rename = "rule")]
    rules: Vec<Rule>,
    #[serde(skip)]
    warnings: Vec<RulesError>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct RulesError {
    pub line: usize,
    pub message: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    action: Action,
    kind: Option<ToolKind>,
    paths: Option<Vec<Pattern>>,
    commands: Option<Vec<String>>,
    command_prefixes: Option<Vec<Prefix>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Allow,
    Deny,
    Ask,
}

/// What a rule says of a call, with that rule's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ruling {
    pub verdict: Verdict,
    pub rule: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Allow,
    Deny,
}

/// The order is such that the least of a rule's conditions is the rule's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    /// The call does not say enough.
    Unsure,
    Yes,
}

/// The globs of a file, with their places in it.
#[derive(Deserialize)]
struct PlacedRules {
    #[serde(default)]
    rule: Vec<PlacedRule>,
}

#[derive(Deserialize)]
struct PlacedRule {
    paths: Option<Spanned<Vec<Spanned<String>>>>,
}

impl PermissionRules {
    pub fn parse(toml: &str) -> Result<Self, RulesError> {
        let at = |offset: usize, message: String| RulesError {
            line: toml.get(..offset).unwrap_or_default().matches('\n').count() + 1,
            message,
        };
        let refusal =
            |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), error.message().to_owned());
        let mut rules: Self = toml::from_str(toml).map_err(refusal)?;
        let placed: PlacedRules = toml::from_str(toml).map_err(refusal)?;
        for paths in placed.rule.into_iter().filter_map(|rule| rule.paths) {
            if paths.get_ref().is_empty() {
                rules.warnings.push(at(paths.span().start, "paths is empty, so this rule never matches".to_owned()));
            }
            for glob in paths.get_ref() {
                rules
                    .warnings
                    .extend(pattern::likely_mistake(glob.get_ref()).map(|message| at(glob.span().start, message)));
            }
        }
        Ok(rules)
    }

    /// For volumes that ignore letter case: a `deny` or an `ask` then covers every spelling of its paths.
    pub fn ignoring_case(mut self) -> Self {
        let stopping = self.rules.iter_mut().filter(|rule| rule.action != Action::Allow);
        stopping.flat_map(|rule| rule.paths.iter_mut().flatten()).for_each(Pattern::ignore_case);
        self
    }

    /// What is valid, but probably does not do what its author meant.
    pub fn warnings(&self) -> &[RulesError] {
        &self.warnings
    }

    /// `None` leaves the call to a person. Nothing is allowed that an earlier rule may have meant to stop.
    pub(super) fn decide(&self, call: &Facts) -> Option<Ruling> {
        let mut is_in_doubt = false;
        for (rule, number) in self.rules.iter().zip(1..) {
            match (rule.judge(call), rule.action) {
                (Match::No, _) | (Match::Unsure, Action::Allow) => {}
                (Match::Unsure, Action::Deny | Action::Ask) => is_in_doubt = true,
                (Match::Yes, Action::Deny) => return Some(Ruling { verdict: Verdict::Deny, rule: number }),
                (Match::Yes, Action::Allow) if !is_in_doubt => {
                    return Some(Ruling { verdict: Verdict::Allow, rule: number });
                }
                (Match::Yes, Action::Allow | Action::Ask) => return None,
            }
        }
        None
    }
}

impl Rule {
    fn judge(&self, call: &Facts) -> Match {
        let by_paths = match self.action {
            Action::Allow => self.allows_paths(call),
            Action::Deny | Action::Ask => self.stops_paths(call),
        };
        self.fits_kind(call).min(self.fits_command(call)).min(by_paths)
    }

    fn fits_kind(&self, call: &Facts) -> Match {
        match (self.kind, call.kind) {
            // ACP's default is `other`.
            (None, _) | (Some(ToolKind::Other), None) => Match::Yes,
            (Some(_), None) => Match::Unsure,
            (wanted, kind) => (wanted == kind).into(),
        }
    }

    fn fits_command(&self, call: &Facts) -> Match {
        if self.commands.is_none() && self.command_prefixes.is_none() {
            return Match::Yes;
        }
        let Some(command) = &call.command else {
            return if call.kind == Some(ToolKind::Execute) { Match::Unsure } else { Match::No };
        };
        let fits = if self.action == Action::Allow { Prefix::starts } else { Prefix::occurs_in };
        let is_listed = self.commands.iter().flatten().any(|listed| listed.trim() == command.trim());
        (is_listed || self.command_prefixes.iter().flatten().any(|prefix| fits(prefix, command))).into()
    }

    /// Every path must match, and none may lie outside the workspace.
    fn allows_paths(&self, call: &Facts) -> Match {
        if !call.stays_inside() {
            return Match::No;
        }
        let Some(patterns) = &self.paths else { return Match::Yes };
        let mut targets = call.targets().peekable();
        (targets.peek().is_some() && targets.all(|place| patterns.iter().any(|pattern| pattern.allows(place)))).into()
    }

    /// One path is enough, by any of its names.
    fn stops_paths(&self, call: &Facts) -> Match {
        let Some(patterns) = &self.paths else { return Match::Yes };
        let any = |test: fn(&Pattern, &facts::NamedPath) -> bool| {
            patterns.iter().any(|pattern| call.places.iter().any(|place| test(pattern, place)))
        };
        if any(Pattern::covers) {
            return Match::Yes;
        }
        if call.hides_paths() || any(Pattern::lies_below) { Match::Unsure } else { Match::No }
    }
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}
