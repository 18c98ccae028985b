//! Follows a path to its real place, and tells whether an agent may have laid a link on the way.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Component, Path, PathBuf},
};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// The real paths of the places that agents can write.
#[derive(Default)]
pub(super) struct Suspects(Vec<PathBuf>);

pub(super) struct Followed {
    /// It need not exist.
    pub real: PathBuf,
    /// Each link on the way: where it lies, and what it says.
    pub links: Vec<(PathBuf, PathBuf)>,
    is_trusted: bool,
}

impl Suspects {
    /// A link that an agent has laid can only add a suspect here.
    pub(super) fn at(places: &[PathBuf]) -> Self {
        Self(places.iter().map(|place| Self::default().follow(place).real).collect())
    }

    pub(super) fn follow(&self, absolute: &Path) -> Followed {
        let mut followed = Followed { real: "/".into(), links: Vec::new(), is_trusted: true };
        self.walk(absolute, &mut followed);
        followed
    }

    /// The real path, unless an agent could change what is there.
    pub(super) fn out_of_reach(&self, path: &Path) -> Option<PathBuf> {
        let followed = self.follow(path).trusted().filter(|_| path.is_absolute())?;
        (!self.contain(&followed.real)).then_some(followed.real)
    }

    /// The daemon's PATH, less the folders that an agent could put a program in.
    pub(super) fn trusted_search_path(&self) -> OsString {
        let all = env::var_os("PATH").unwrap_or_default();
        let trusted = env::split_paths(&all).filter(|folder| self.out_of_reach(folder).is_some());
        // An empty PATH would mean the current folder.
        env::join_paths(trusted).ok().filter(|path| !path.is_empty()).unwrap_or_else(|| "/dev/null".into())
    }

    fn contain(&self, real: &Path) -> bool {
        self.0.iter().any(|place| real.starts_with(place))
    }

    fn walk(&self, path: &Path, followed: &mut Followed) {
        for component in path.components() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => _ = followed.real.pop(),
                other => followed.real.push(other),
            }
            let Ok(target) = fs::read_link(&followed.real) else { continue };
            if followed.links.len() == MAX_LINKS {
                followed.is_trusted = false;
                return;
            }
            followed.is_trusted &= !self.contain(&followed.real);
            followed.links.push((followed.real.clone(), target.clone()));
            followed.real.pop();
            self.walk(&target, followed);
        }
    }
}

impl Followed {
    /// `None` if a link on the way lies where an agent can write.
    pub(super) fn trusted(self) -> Option<Self> {
        self.is_trusted.then_some(self)
    }
}
