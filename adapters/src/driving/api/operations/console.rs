//! Rendering for the web console, so that the page needs no library of its own.

use acpd_ports::{Hunk, LossyText};

use super::*;
use crate::driving::render;

pub(super) fn declare(catalog: &mut Catalog) {
    let post = |route, id, summary| Operation::new(route, id, Read, summary).of_server();
    catalog.add(post("POST /render/markdown", "renderMarkdown", "Markdown as sanitised HTML"), markdown);
    catalog.add(post("POST /render/diff", "renderDiff", "The difference of two texts"), diff);
}

#[derive(Deserialize, JsonSchema)]
struct Texts {
    #[schemars(length(max = 1000))]
    texts: Vec<LossyText>,
}

#[derive(Serialize, JsonSchema)]
struct RenderedMarkdown {
    html: Vec<String>,
}

async fn markdown(_: DaemonCall, _: Nothing, Texts { texts }: Texts) -> Reply<RenderedMarkdown> {
    if texts.len() > 1000 {
        return Err(Failure::input("texts", "texts: expected at most 1000"));
    }
    let html = render::one_at_a_time(move || texts.iter().map(|text| render::markdown(&text.0)).collect()).await;
    ok_large(RenderedMarkdown { html }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Versions {
    old_text: LossyText,
    new_text: LossyText,
}

#[derive(Serialize, JsonSchema)]
struct RenderedDiff {
    hunks: Vec<Hunk>,
}

async fn diff(_: DaemonCall, _: Nothing, Versions { old_text, new_text }: Versions) -> Reply<RenderedDiff> {
    let hunks = render::one_at_a_time(move || render::bounded_diff(&old_text.0, &new_text.0)).await;
    let too_large = || Failure::TooLarge(format!("the texts differ over more than {} lines", render::MAX_DIFF_LINES));
    ok_large(RenderedDiff { hunks: hunks.ok_or_else(too_large)? }).await
}
