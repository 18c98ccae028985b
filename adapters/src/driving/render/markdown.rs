//! Markdown as HTML.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// A mark may become an element, which takes some hundred bytes to sanitise. A long answer has a few thousand.
const MAX_MARKS: usize = 50_000;
/// The parser's time can grow with the square of the emphasis marks in one paragraph.
const MAX_EMPHASES: usize = 2000;
/// Of quotes, lists and emphasis. The sanitiser's time grows with the square of the depth.
const MAX_DEPTH: usize = 32;

/// HTML that is safe to show: markup in `text` stays text, and an image becomes a link, so that nothing is fetched.
pub(crate) fn markdown(text: &str) -> String {
    if is_too_costly(text) {
        return format!("<pre>{}</pre>", escaped(text));
    }
    let mut depth = 0;
    let is_shallow = |event: &Event<'_>| {
        depth += usize::from(matches!(event, Event::Start(_)));
        let is_kept = depth <= MAX_DEPTH || !matches!(event, Event::Start(_) | Event::End(_));
        depth -= usize::from(matches!(event, Event::End(_)));
        is_kept
    };
    let events =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS);
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.filter(is_shallow).map(defuse));
    let mut sanitiser = ammonia::Builder::default();
    sanitiser.rm_tags(["img"]).url_schemes(["http", "https", "mailto"].into()).url_relative(ammonia::UrlRelative::Deny);
    sanitiser.set_tag_attribute_value("a", "target", "_blank").clean(&html).to_string()
}

/// Counts marks, and the cells that a table's short rows are filled up with.
fn is_too_costly(text: &str) -> bool {
    let count = |line: &str, marks: &[u8]| line.bytes().filter(|byte| marks.contains(byte)).count();
    let (mut marks, mut columns, mut emphases, mut is_in_code) = (0, 0, 0, false);
    for line in text.lines().flat_map(|line| line.split('\r')) {
        if line.trim_matches([' ', '\t']).is_empty() {
            (columns, emphases) = (0, 0);
        }
        is_in_code ^= line.starts_with("```");
        columns = count(line, b"|").max(columns);
        emphases += if is_in_code { 0 } else { count(line, b"*_~") };
        marks += 1 + columns + count(line, b"*_~`[<>-+#&\\");
        if marks > MAX_MARKS || emphases > MAX_EMPHASES {
            return true;
        }
    }
    false
}

fn defuse(event: Event<'_>) -> Event<'_> {
    match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
            Event::Start(Tag::Link { link_type, dest_url, title, id })
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        Event::TaskListMarker(is_done) => Event::Text(if is_done { "☑ " } else { "☐ " }.into()),
        other => other,
    }
}

pub(crate) fn escaped(text: &str) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, [Event::Text(text.into())].into_iter());
    html
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_markdown_stays_text() {
        let html = markdown(
            "<script>a()</script>\n\n**b** <img src=x onerror=c()> ![d](https://e.test/f.png) [g](javascript:h())",
        );
        assert!(html.contains("&lt;script&gt;") && html.contains("<strong>b</strong>"), "{html}");
        assert!(!html.contains("<img") && !html.contains("javascript:"), "{html}");
    }

    #[test]
    fn deep_nesting_is_flattened() {
        let html = markdown(&format!("{}deep", "> ".repeat(5000)));
        assert_eq!((html.matches("<blockquote>").count(), html.contains("deep")), (MAX_DEPTH, true));
    }

    #[test]
    fn a_text_whose_shape_would_cost_too_much_is_shown_as_it_is() {
        let sparse_table = format!("{}|\n{}|\n{}", "|a".repeat(500), "|-".repeat(500), "|<b>\n".repeat(500));
        for text in [sparse_table, "*a* ".repeat(50_000)] {
            assert_eq!(markdown(&text), format!("<pre>{}</pre>", escaped(&text)));
        }
        assert!(markdown("|a|b|\n|-|-|\n|c|d|").starts_with("<table>"));
    }
}
