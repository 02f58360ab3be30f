//! What stands in the parentheses of a rule about files.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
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
        let mut own = vec![workspace.root().to_owned(), workspace.cwd().to_owned()];
        own.dedup();
        let bases = match self.anchor {
            Anchor::Filesystem => vec!["/".into()],
            Anchor::Home => vec![workspace.resolve(Path::new("~"))],
            // Claude Code starts at the folder of the settings, and the author may have meant the file system's root.
            Anchor::Slash => own
                .into_iter()
                .chain(["/".into()])
                .chain(workspace.env.claude_dir().map(|folder| workspace.resolve(&folder)))
                .collect(),
            Anchor::Dot | Anchor::None => own,
        };
        // To forbid all that is in a folder is to forbid the folder, which a command can name as a whole.
        let glob = self.glob.strip_suffix("/**").unwrap_or(&self.glob);
        let fixed_len = glob.find(GLOB_CHARS).map_or(glob.len(), |special| glob[..special].rfind('/').unwrap_or(0));
        let fixed = &glob[..fixed_len];
        let rest = glob[fixed_len..].trim_start_matches('/');

        let mut meanings = Vec::new();
        for base in bases {
            // The rule holds for what a link on the way leads to, and for the name as it is written.
            meanings.extend(
                [workspace.resolve_below(&base, Path::new(fixed)), workspace.normalise(&base.join(fixed))]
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
///
/// Compiling a glob is slow, and there may be thousands. So each waits until a path holds its cue.
#[derive(Debug, Clone)]
pub(crate) struct PathSet {
    places: Vec<Place>,
    /// It has one pattern for each place. `None` if it could not be built; then the set holds every path.
    cues: Option<AhoCorasick>,
}

/// What a glob matches below a folder, with all that is inside that.
#[derive(Debug, Clone)]
struct Place {
    folder: String,
    glob: String,
    /// `None` if it could not be compiled. Then it matches every path that holds the cue.
    compiled: OnceLock<Option<GlobSet>>,
}

impl Place {
    /// A text that each of its paths holds.
    fn cue(&self) -> &str {
        let plain = self.glob.split(['[', '{', '\\']).next().unwrap_or_default();
        let longest = plain.split(['*', '?', '/']).max_by_key(|part| part.len()).filter(|part| !part.is_empty());
        longest.unwrap_or(self.folder.trim_end_matches('/'))
    }

    fn contains(&self, path: &Path) -> bool {
        let compile = || {
            let named = Path::new(&globset::escape(&self.folder).replace('\\', r"\\")).join(&self.glob);
            let named = named.display().to_string();
            let named = named.trim_end_matches('/');
            let globs = [named, &format!("{named}/**")].map(|glob| builder(glob).case_insensitive(true).build());
            globs.into_iter().collect::<Result<Vec<Glob>, _>>().and_then(GlobSet::new).ok()
        };
        self.compiled.get_or_init(compile).as_ref().is_none_or(|globs| globs.is_match(path))
    }
}

impl PathSet {
    pub(crate) fn of(meanings: impl IntoIterator<Item = (PathBuf, String)>) -> Self {
        let place = |(folder, glob): (PathBuf, String)| Place {
            folder: folder.display().to_string(),
            glob,
            compiled: OnceLock::new(),
        };
        let places: Vec<_> = meanings.into_iter().map(place).collect();
        let cues = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .prefilter(false)
            .build(places.iter().map(Place::cue));
        Self { cues: cues.ok(), places }
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.cues.as_ref().is_none_or(|cues| {
            let mut cued = cues.find_overlapping_iter(path.as_os_str().as_encoded_bytes());
            cued.any(|found| self.places[found.pattern()].contains(path))
        })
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
