//! Who is told when a session waits or a turn ends.

use std::{env, ffi::OsStr, path::PathBuf, sync::Arc};

use acpd_adapters::{NotifyProgram, WEBHOOK_SECRET_VARIABLE, Webhook, WebhookSecret};
use acpd_core::session::NoticeSettings;
use anyhow::Context;
use clap::{Arg, Args, Command, builder::TypedValueParser, error::ErrorKind};
use reqwest::Url;

#[derive(Args)]
#[command(next_help_heading = "Notices of waits and ended turns")]
pub(super) struct NoticeFlags {
    /// Post each to this URL, signed with ACPD_WEBHOOK_SECRET if that is set; repeatable
    #[arg(long, value_name = "URL", value_parser = HttpUrl)]
    webhook: Vec<Url>,
    /// Run this program for each, with the notice on stdin; repeatable
    #[arg(long, value_name = "PROGRAM")]
    notify_command: Vec<PathBuf>,
    /// The console's address in their links [default: the daemon's own]
    #[arg(long, value_name = "URL", value_parser = HttpUrl)]
    public_url: Option<Url>,
}

/// Its error does not repeat the URL, which may hold a secret.
#[derive(Clone)]
pub(crate) struct HttpUrl;

impl NoticeFlags {
    /// `console_url` stays empty unless a flag gives it.
    pub(super) fn settings(&self, warnings: &mut Vec<String>) -> anyhow::Result<NoticeSettings> {
        let mut settings = NoticeSettings::default();
        for url in &self.webhook {
            settings.receivers.push(Arc::new(Webhook::new(url.clone(), secret()?)));
        }
        for program in self.programs() {
            if which::which(&program).is_err() {
                let program = program.display();
                warnings
                    .push(format!("--notify-command: {program} cannot be run; it is one program, with no arguments"));
            }
            settings.receivers.push(Arc::new(NotifyProgram(program)));
        }
        let mut keys = std::collections::HashSet::new();
        settings.receivers.retain(|receiver| keys.insert(receiver.key()));
        if let Some(url) = &self.public_url {
            settings.console_url = url.origin().ascii_serialization() + url.path().trim_end_matches('/');
        }
        Ok(settings)
    }

    /// A relative path starts where it was typed.
    pub(super) fn programs(&self) -> impl Iterator<Item = PathBuf> {
        self.notify_command.iter().map(|program| match std::path::absolute(program) {
            Ok(path) if program.components().count() > 1 => path,
            _ => program.clone(),
        })
    }
}

fn secret() -> anyhow::Result<Option<WebhookSecret>> {
    let Some(text) = env::var_os(WEBHOOK_SECRET_VARIABLE) else { return Ok(None) };
    let secret = text.to_str().and_then(WebhookSecret::parse);
    secret.map(Some).with_context(|| format!("{WEBHOOK_SECRET_VARIABLE}: expected whsec_ and base64"))
}

impl TypedValueParser for HttpUrl {
    type Value = Url;

    fn parse_ref(&self, _: &Command, arg: Option<&Arg>, value: &OsStr) -> Result<Url, clap::Error> {
        let url = value.to_str().and_then(|text| Url::parse(text).ok());
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            let flag = arg.and_then(Arg::get_long).unwrap_or_default();
            clap::Error::raw(ErrorKind::ValueValidation, format!("--{flag}: expected an http or https URL"))
        })
    }
}
