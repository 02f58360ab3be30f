//! The instructions that the user and the project give: `CLAUDE.md` and its like, rules, and what those import.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;

use super::text_file::read_text;
use super::{SettingSource, Workspace};
use crate::system::text::{FrontMatter, mentions, without_comments};

const SHARED_NAMES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"];
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_RULES_DEPTH: usize = 8;
const MAX_FILES: usize = 500;

/// The text of one file.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Instruction {
    pub name: String,
    pub text: String,
}

impl std::fmt::Display for Instruction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "## {}\n\n{}", self.name, self.text)
    }
}

/// Collects instructions, the most general first.
pub(crate) struct Instructions<'a> {
    workspace: &'a Workspace,
    visited: Vec<PathBuf>,
    /// What the checkout asks for that needs trust.
    requests: Vec<String>,
    pub found: Vec<Instruction>,
    pub warnings: Vec<String>,
}

/// A folder that may hold instructions.
struct Place {
    /// The files for everything below it.
    files: Vec<PathBuf>,
    rules: Option<PathBuf>,
    /// Where the `paths` of its rules start.
    base: PathBuf,
    /// Its files may bring in nothing from outside this folder without trust.
    boundary: Option<PathBuf>,
}

impl<'a> Instructions<'a> {
    fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, visited: Vec::new(), requests: Vec::new(), found: Vec::new(), warnings: Vec::new() }
    }

    /// Those that hold from the start: the administrator's, the user's, and those from `/` down to the starting folder.
    pub(crate) fn standing(workspace: &'a Workspace) -> Self {
        let mut all = Self::new(workspace);
        let of_settings = |text: &String| Instruction { name: "Managed settings".to_owned(), text: text.clone() };
        all.found.extend(workspace.customisation.managed_instructions.iter().map(of_settings));
        for place in places_down_to(workspace.cwd(), workspace) {
            all.add_place(&place, true, None);
        }
        all
    }

    /// Those that hold only once the model works on `file`: the ones in the folders above it, and rules with `paths`.
    pub(crate) fn scoped(workspace: &'a Workspace, file: &Path) -> Self {
        let mut all = Self::new(workspace);
        let folder = file.parent().filter(|folder| folder.starts_with(workspace.root()));
        for place in folder.into_iter().flat_map(|folder| places_down_to(folder, workspace)) {
            all.add_place(&place, !workspace.cwd().starts_with(&place.base), Some(file));
        }
        all
    }

    /// One line for each file outside the checkout that its standing instructions would bring in.
    pub(crate) fn requests(workspace: &Workspace) -> Vec<String> {
        Instructions::standing(workspace).requests
    }

    /// Adds what holds for the whole place if that is wanted, and its rules whose `paths` cover `file`.
    fn add_place(&mut self, place: &Place, wants_general: bool, file: Option<&Path>) {
        let boundary = place.boundary.as_deref();
        let (local, shared): (Vec<_>, Vec<_>) =
            place.files.iter().filter(|_| wants_general).partition(|path| path.ends_with("CLAUDE.local.md"));
        for path in shared {
            self.add_file(path, boundary, 0);
        }
        for path in place.rules.iter().flat_map(|folder| rule_files(folder)) {
            let Some(text) = self.read(&path, boundary) else { continue };
            let (front, body) = FrontMatter::split(&text);
            let globs = front.list("paths");
            let is_general = globs.iter().all(|glob| glob == "**");
            let applies = if is_general {
                wants_general
            } else {
                file.is_some_and(|file| self.covers(&globs, &place.base, file, &path))
            };
            if applies {
                self.add_text(&path, body, boundary, 0);
            }
        }
        for path in local {
            self.add_file(path, boundary, 0);
        }
    }

    /// A rule whose globs cannot be understood holds for every file.
    fn covers(&mut self, globs: &[String], base: &Path, file: &Path, rule: &Path) -> bool {
        let mut builder = GitignoreBuilder::new(base);
        let added = globs.iter().try_for_each(|glob| {
            builder
                .add_line(None, glob.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(glob))
                .map(drop)
        });
        match added.and_then(|()| builder.build()) {
            Ok(matcher) => matcher.matched_path_or_any_parents(file, false).is_ignore(),
            Err(error) => {
                self.warnings.push(format!(
                    "{} holds for every file, since its paths are not understood: {error}",
                    rule.display()
                ));
                true
            }
        }
    }

    /// `None` if there is no such file, it has been read already, or a warning says why not.
    fn read(&mut self, path: &Path, boundary: Option<&Path>) -> Option<String> {
        let real = path.canonicalize().ok().filter(|real| !self.visited.contains(real))?;
        if self.is_excluded(path) || self.is_excluded(&real) {
            return None;
        }
        self.visited.push(real.clone());
        let is_outside = boundary.is_some_and(|boundary| !real.starts_with(boundary));
        let request = is_outside.then(|| format!("instructions from outside the checkout: {}", real.display()));
        self.requests.extend(request.clone());
        let text = if request.is_some_and(|request| !self.workspace.customisation.trusted.contains(&request)) {
            Err("it leads outside the workspace, which needs trust".to_owned())
        } else if self.visited.len() > MAX_FILES {
            Err(format!("there are more than {MAX_FILES} files of instructions"))
        } else {
            self.workspace
                .guarded
                .check_link(path)
                .and_then(|()| read_text(&real, None))
                .map_err(|error| error.to_string())
        };
        text.inspect_err(|cause| self.warnings.push(format!("{} was not read: {cause}", path.display()))).ok()
    }

    fn is_excluded(&self, path: &Path) -> bool {
        let settings = &self.workspace.customisation;
        let is_managed = settings.managed_folder.as_ref().is_some_and(|folder| path.starts_with(folder));
        !is_managed
            && (settings.skips_instructions || settings.excluded_instructions.iter().any(|glob| glob.is_match(path)))
    }

    fn add_file(&mut self, path: &Path, boundary: Option<&Path>, depth: usize) {
        if let Some(text) = self.read(path, boundary) {
            self.add_text(path, &text, boundary, depth);
        }
    }

    fn add_text(&mut self, path: &Path, text: &str, boundary: Option<&Path>, depth: usize) {
        let text = without_comments(text).trim().to_owned();
        // One file is often a copy of another.
        if text.is_empty() || self.found.iter().any(|earlier| earlier.text == text) {
            return;
        }
        let folder = self.workspace.resolve(path).parent().map(Path::to_owned).unwrap_or_default();
        let locate = |name: &String| {
            let name = Path::new(name.split('#').next().unwrap_or_default());
            Some(self.workspace.normalise(&if name.starts_with("~") { name.to_owned() } else { folder.join(name) }))
                .filter(|path| path.is_file())
        };
        let imports: Vec<_> = mentions(&text).iter().filter_map(|readings| readings.iter().find_map(locate)).collect();
        self.found.push(Instruction { name: self.workspace.name_of(path), text });
        for import in imports {
            let obstacle = if self.workspace.guarded.contains(&import) {
                "a rule guards it".to_owned()
            } else if depth == MAX_IMPORT_DEPTH {
                format!("imports go at most {MAX_IMPORT_DEPTH} deep")
            } else {
                self.add_file(&import, boundary, depth + 1);
                continue;
            };
            self.warnings.push(format!("{} was not imported: {obstacle}", import.display()));
        }
    }
}

fn places_down_to(lowest: &Path, workspace: &Workspace) -> Vec<Place> {
    let root = workspace.root();
    let own = |folder: PathBuf| Place {
        files: vec![folder.join("CLAUDE.md")],
        rules: Some(folder.join("rules")),
        base: root.to_owned(),
        boundary: None,
    };
    let managed = workspace.customisation.managed_folder.clone().filter(|_| !workspace.is_bare);
    let of_user = workspace.env.claude_dir().filter(|_| workspace.reads(SettingSource::User));
    let in_folder = |folder: &Path| {
        let is_shared = workspace.reads(SettingSource::Project);
        // The home folder's `.claude` is the user's.
        let has_own_claude =
            workspace.env.claude_dir().is_none_or(|own| workspace.resolve(&own) != folder.join(".claude"));
        let shared =
            SHARED_NAMES.into_iter().filter(|name| is_shared && (has_own_claude || !name.starts_with(".claude")));
        Place {
            files: shared
                .chain(workspace.reads(SettingSource::Local).then_some("CLAUDE.local.md"))
                .map(|name| folder.join(name))
                .collect(),
            rules: (is_shared && has_own_claude).then(|| folder.join(".claude/rules")),
            base: folder.to_owned(),
            boundary: Some(
                if folder.starts_with(workspace.boundary()) { workspace.boundary() } else { folder }.to_owned(),
            ),
        }
    };
    let mut places: Vec<_> =
        lowest.ancestors().map(in_folder).chain(of_user.into_iter().chain(managed).map(own)).collect();
    places.reverse();
    places
}

fn rule_files(folder: &Path) -> Vec<PathBuf> {
    const MAX_ENTRIES: usize = 10_000;
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true).max_depth(Some(MAX_RULES_DEPTH)).sort_by_file_name(Ord::cmp);
    let paths = walk.build().take(MAX_ENTRIES).flatten().map(ignore::DirEntry::into_path);
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) && !path.is_dir())
        .collect()
}
