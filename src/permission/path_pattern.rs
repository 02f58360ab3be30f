//! What stands in the parentheses of a rule about files.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobMatcher, GlobSet};

use crate::workspace::Workspace;

const GLOB_CHARS: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Debug, Clone)]
pub(super) struct PathPattern {
    anchor: Anchor,
    /// From the anchor on.
    glob: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Anchor {
    /// `//etc/hosts`
    Filesystem,
    /// `~/notes`
    Home,
    /// `/src`
    Slash,
    /// `./src`
    Dot,
    /// `src`
    None,
}

impl PathPattern {
    pub(super) fn parse(specifier: &str) -> Result<Self, globset::Error> {
        let marks = [("//", Anchor::Filesystem), ("~/", Anchor::Home), ("./", Anchor::Dot), ("/", Anchor::Slash)];
        let specifier = if ["~", "."].contains(&specifier) { &format!("{specifier}/") } else { specifier };
        let marked = marks.into_iter().find_map(|(mark, anchor)| Some((anchor, specifier.strip_prefix(mark)?)));
        let (anchor, glob) = marked.unwrap_or((Anchor::None, specifier));
        let glob = if glob.is_empty() { "**" } else { glob.trim_end_matches('/') };
        builder(glob).build().map(|_| Self { anchor, glob: glob.to_owned() })
    }

    /// For a rule that allows: whether it names this resolved path, or a folder above it.
    pub(super) fn allows(&self, path: &Path, workspace: &Workspace) -> bool {
        let base = match self.anchor {
            Anchor::Filesystem => "/".into(),
            Anchor::Home => workspace.resolve(Path::new("~")),
            Anchor::Slash | Anchor::Dot | Anchor::None => workspace.boundary().to_owned(),
        };
        let matcher =
            path_glob(&if self.anchor == Anchor::None { self.glob.clone() } else { format!("./{}", self.glob) });
        let (Ok(relative), Ok(matcher)) = (path.strip_prefix(base), matcher) else { return false };
        relative.ancestors().any(|path| matcher.is_match(path))
    }

    /// For a rule that forbids: every place that its author may have meant, as a folder and a glob below it.
    pub(super) fn meanings(&self, workspace: &Workspace) -> Vec<(PathBuf, String)> {
        let own = [workspace.root().to_owned(), workspace.cwd().to_owned()];
        let bases = match self.anchor {
            Anchor::Filesystem => vec!["/".into()],
            Anchor::Home => vec![workspace.resolve(Path::new("~"))],
            // Claude Code starts at the folder of the settings, and the author may have meant the file system's root.
            Anchor::Slash => own.into_iter().chain(["/".into()]).chain(workspace.env.claude_dir()).collect(),
            Anchor::Dot | Anchor::None => own.to_vec(),
        };
        // To forbid all that is in a folder is to forbid the folder, which a command can name as a whole.
        let glob = self.glob.strip_suffix("/**").unwrap_or(&self.glob);
        let fixed_len = glob.find(GLOB_CHARS).map_or(glob.len(), |special| glob[..special].rfind('/').unwrap_or(0));
        let (fixed, rest) = (&glob[..fixed_len], glob[fixed_len..].trim_start_matches('/'));

        let mut meanings = Vec::new();
        for base in bases {
            // The rule holds for what a link on the way leads to, and for the name as it is written.
            meanings.extend(
                [workspace.resolve(&base.join(fixed)), workspace.normalise(&base.join(fixed))]
                    .map(|folder| (folder, rest.to_owned())),
            );
            // Brackets and braces may be part of a name, as in `app/[id]`.
            meanings.extend(glob.contains(['[', '{']).then(|| (base.join(glob), String::new())));
        }
        if matches!(self.anchor, Anchor::Dot | Anchor::None) && !glob.starts_with("**") {
            meanings.push((workspace.root().to_owned(), format!("**/{glob}")));
        }
        meanings.sort();
        meanings.dedup();
        meanings
    }
}

/// The paths that some rules forbid, in any letter case.
#[derive(Debug, Clone)]
pub(crate) struct PathSet {
    /// `None` if the globs could not be compiled. Then it holds every path.
    globs: Option<GlobSet>,
}

impl PathSet {
    pub(crate) fn of(meanings: impl IntoIterator<Item = (PathBuf, String)>) -> Self {
        let globs = meanings.into_iter().flat_map(|(folder, glob)| {
            let named = Path::new(&globset::escape(&folder.display().to_string()).replace('\\', r"\\")).join(glob);
            let named = named.display().to_string();
            [named.trim_end_matches('/').to_owned(), format!("{}/**", named.trim_end_matches('/'))]
        });
        let globs: Result<Vec<Glob>, _> = globs.map(|glob| builder(&glob).case_insensitive(true).build()).collect();
        Self { globs: globs.and_then(GlobSet::new).ok() }
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.globs.as_ref().is_none_or(|globs| globs.is_match(path))
    }
}

fn builder(glob: &str) -> GlobBuilder<'_> {
    let mut builder = GlobBuilder::new(glob);
    builder.literal_separator(true);
    builder
}

/// A glob that, like one in `.gitignore`, matches at any depth unless it has a slash.
pub(crate) fn path_glob(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    let pattern =
        if pattern.contains('/') { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
    Ok(builder(&pattern).build()?.compile_matcher())
}
