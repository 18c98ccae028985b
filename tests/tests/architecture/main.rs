//! The dependency rule, the core's freedom from I/O, and the order of modules.
#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod imports;

use std::{fs, path::Path, process::Command};

use serde_json::Value;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const PURE_LIBRARIES: &str = "async-trait base64 bytes chardetng content_inspector encoding_rs futures-util globset indexmap itoa jiff \
    jsonc-parser memchr mockall percent-encoding ring schemars serde serde-saphyr serde_json subtle thiserror tokio toml tracing";

#[test]
fn a_crate_names_only_the_crates_inside_it() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let layers = ["acpd-ports", "acpd-core", "acpd-adapters", "acpd", "acpd-tests"];
    let layer_of = |name: &Value| layers.iter().position(|layer| name == layer);
    for package in metadata["packages"].as_array().unwrap() {
        let layer = layer_of(&package["name"]).expect("a known crate");
        for dependency in
            package["dependencies"].as_array().unwrap().iter().filter(|dependency| dependency["kind"].is_null())
        {
            let is_pure = PURE_LIBRARIES.split_whitespace().any(|library| dependency["name"] == library);
            let is_allowed = layer_of(&dependency["name"]).map_or(layer > 1 || is_pure, |inner| inner < layer);
            assert!(is_allowed, "{} must not depend on {}", package["name"], dependency["name"]);
        }
    }
}

#[test]
fn the_core_and_the_ports_do_no_io() {
    let io = [
        "std::fs",
        "std::net",
        "std::process",
        "std::io",
        "env::var",
        "SystemTime",
        "tokio::fs",
        "tokio::net",
        "tokio::process",
    ];
    assert_eq!(mentions(&["core/src", "ports/src"], &io), [""; 0]);
}

#[test]
fn the_workspace_service_never_names_the_bridge() {
    assert_eq!(mentions(&["core/src/workspace"], &["session::", "AcpSessionBridge"]), [""; 0]);
}

#[test]
fn driven_adapters_name_neither_the_core_nor_a_driving_adapter() {
    assert_eq!(mentions(&["adapters/src/driven"], &["acpd_core", "driving::"]), [""; 0]);
}

#[test]
fn driving_adapters_never_name_a_driven_one() {
    let modules = imports::Modules::of(&Path::new(ROOT).join("adapters/src"));
    assert!(!modules.imports().contains(&("driving".to_owned(), "driven".to_owned())));
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let circles = ["ports", "core", "adapters", "app"]
        .map(|name| imports::Modules::of(&Path::new(ROOT).join(name).join("src")).circles());
    assert_eq!(circles.concat(), [""; 0]);
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let folder = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c; pub use b::B;"),
        ("a.rs", "use crate::B;"),
        ("b.rs", "pub struct B; fn f() { super::a::g() }"),
        ("c.rs", "use crate::{a, b};"),
    ] {
        fs::write(folder.path().join(file), text).unwrap();
    }
    assert_eq!(imports::Modules::of(folder.path()).circles(), ["a → b", "b → a"]);
}

fn mentions(places: &[&str], words: &[&str]) -> Vec<String> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(places.iter().map(|place| Path::new(ROOT).join(place))));
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
        } else {
            let text = fs::read_to_string(&path).expect("a source file");
            found.extend(
                words.iter().filter(|word| text.contains(**word)).map(|word| format!("{word} in {}", path.display())),
            );
        }
    }
    found
}
