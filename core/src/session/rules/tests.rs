use std::path::{Path, PathBuf};

use super::{facts::NamedPath, *};

const RULES: &str = r#"
    [[rule]]
    action = "deny"
    paths = ["**/.env", "config/secrets", "~/.ssh/**"]

    [[rule]]
    action = "allow"
    kind = "edit"
    paths = ["src/**"]

    [[rule]]
    action = "allow"
    commands = ["cargo test"]

    [[rule]]
    action = "allow"
    kind = "read"
"#;

/// The workspace is `/home/u/app`.
fn call(kind: ToolKind, paths: &[&str]) -> Facts {
    let place = |path: &&str| {
        let absolute = Path::new("/home/u/app").join(path);
        let below = |root| absolute.strip_prefix(root).ok().map(PathBuf::from);
        NamedPath { in_workspace: below("/home/u/app"), in_home: below("/home/u"), is_target: true, absolute }
    };
    Facts { kind: Some(kind), places: paths.iter().map(place).collect(), ..Facts::default() }
}

fn decide(call: Facts) -> Option<(Verdict, usize)> {
    PermissionRules::parse(RULES).unwrap().decide(&call).map(|ruling| (ruling.verdict, ruling.rule))
}

#[test]
fn an_allow_needs_every_path_and_a_deny_needs_one() {
    assert_eq!(decide(call(ToolKind::Edit, &["src/a.rs", "src/b/c.rs"])), Some((Verdict::Allow, 2)));
    assert_eq!(decide(call(ToolKind::Edit, &["src/a.rs", "Cargo.toml"])), None);
    assert_eq!(decide(call(ToolKind::Edit, &["src/a.rs", "/etc/hosts"])), None);
    assert_eq!(decide(call(ToolKind::Edit, &[])), None);
    assert_eq!(decide(call(ToolKind::Delete, &["src/a.rs"])), None);
    assert_eq!(decide(call(ToolKind::Edit, &["src/a.rs", "src/.env"])), Some((Verdict::Deny, 1)));
}

#[test]
fn a_deny_holds_below_a_folder_outside_the_workspace_and_at_home() {
    for path in ["config/secrets/prod/key", "/srv/other/.env", "/home/u/.ssh/id", "/home/u/.ssh"] {
        assert_eq!(decide(call(ToolKind::Read, &[path])), Some((Verdict::Deny, 1)), "{path}");
    }
    for path in ["config/secrets.md", ".ssh/id"] {
        assert_eq!(decide(call(ToolKind::Read, &[path])), Some((Verdict::Allow, 4)), "{path}");
    }
}

#[test]
fn nothing_is_allowed_outside_or_in_doubt() {
    assert_eq!(decide(call(ToolKind::Read, &["/etc/hosts"])), None);
    assert_eq!(decide(call(ToolKind::Read, &[])), None);
    assert_eq!(decide(call(ToolKind::Read, &["config"])), None);
    assert_eq!(decide(Facts { has_unknown_path: true, ..call(ToolKind::Read, &["a"]) }), None);
}

#[test]
fn a_command_is_compared_whole() {
    let running = |command: &str| Facts { command: Some(command.to_owned()), ..call(ToolKind::Execute, &[]) };
    assert_eq!(decide(running("cargo test")), Some((Verdict::Allow, 3)));
    assert_eq!(decide(running("cargo test; rm -r .")), None);
    assert_eq!(decide(Facts { runs_outside: true, ..running("cargo test") }), None);
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    let parse = |flaw| PermissionRules::parse(&format!("\u{feff}[[rule]]\r\naction = \"deny\"\r\n{flaw}"));
    for (flaw, line) in
        [("path = []", 3), ("paths = [\n\"ok\",\n\"[\"]", 5), ("kind = \"Edit\"", 3), ("paths = [\"secrets/\"]", 3)]
    {
        assert_eq!(parse(flaw).unwrap_err().line, line, "{flaw}");
    }
    for (flaw, line) in [("paths = []", 3), ("paths = ['ok',\n'a\\b']", 4), ("paths = [' a']", 3)] {
        assert_eq!(
            Vec::from_iter(parse(flaw).unwrap().warnings().iter().map(|warning| warning.line)),
            [line],
            "{flaw}"
        );
    }
}

#[test]
fn where_case_is_ignored_a_deny_covers_every_spelling_and_an_allow_only_its_own() {
    let rules = PermissionRules::parse(RULES).unwrap().ignoring_case();
    let verdict = |path| rules.decide(&call(ToolKind::Edit, &[path])).map(|ruling| ruling.verdict);
    assert_eq!(
        ["src/.ENV", "Config/Secrets/key", "SRC/a.rs"].map(verdict),
        [Some(Verdict::Deny), Some(Verdict::Deny), None]
    );
}
