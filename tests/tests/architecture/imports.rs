//! Which module of a crate names which. A module and its own parts may name each other; siblings only one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{UseTree, visit::Visit};

type Name = Vec<String>;

pub(crate) struct Modules(BTreeMap<Name, Module>);

#[derive(Default)]
struct Module {
    /// What each imported name stands for.
    aliases: BTreeMap<String, Name>,
    named: Vec<Name>,
}

impl Modules {
    pub(crate) fn of(source: &Path) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.read(source, &[]);
        modules
    }

    /// Pairs of siblings, of which the first names something in the second.
    pub(crate) fn imports(&self) -> BTreeSet<(String, String)> {
        let mut imports = BTreeSet::new();
        for (from, module) in &self.0 {
            for to in module.named.iter().map(|path| self.resolve(from, path)) {
                if let Some(fork) = from.iter().zip(&to).position(|(one, other)| one != other) {
                    imports.insert((from[..=fork].join("::"), to[..=fork].join("::")));
                }
            }
        }
        imports
    }

    /// The imports that are part of a circle.
    pub(crate) fn circles(&self) -> Vec<String> {
        let imports = self.imports();
        let leads_back = |(from, to): &&(String, String)| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![to]);
            while let Some(module) = pending.pop() {
                let onward = imports.iter().filter(|(importer, _)| importer == module).map(|(_, imported)| imported);
                pending.extend(onward.filter(|imported| seen.insert(*imported)));
            }
            seen.contains(from)
        };
        imports.iter().filter(leads_back).map(|(from, to)| format!("{from} → {to}")).collect()
    }

    fn read(&mut self, folder: &Path, parent: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let name = match stem {
                "tests" => continue,
                "mod" | "lib" | "main" => parent.to_vec(),
                _ => [parent, &[stem.to_owned()]].concat(),
            };
            if path.is_dir() {
                self.read(&path, &name);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let file = syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap();
                self.0.entry(name).or_default().visit_file(&file);
            }
        }
    }

    /// The module that defines what `path` means in `from`.
    fn resolve(&self, from: &Name, path: &[String]) -> Name {
        let mut at = from.clone();
        for segment in path {
            let child = [&at[..], std::slice::from_ref(segment)].concat();
            match (segment.as_str(), self.0[&at].aliases.get(segment)) {
                ("crate", _) => at.clear(),
                ("super", _) => drop(at.pop()),
                ("self", _) => {}
                _ if self.0.contains_key(&child) => at = child,
                (_, Some(target)) if target.first() != Some(segment) => return self.resolve(&at, target),
                _ => break,
            }
        }
        at
    }
}

impl Module {
    fn add(&mut self, mut prefix: Name, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                return self.add(prefix, &path.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|item| self.add(prefix.clone(), item)),
            UseTree::Glob(_) => return self.named.push(prefix),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        prefix.push(name.to_string());
        self.aliases.insert(alias.to_string(), prefix.clone());
        self.named.push(prefix);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add(Name::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.named.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    /// Those that stand inside a file are its tests.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
