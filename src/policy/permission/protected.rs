//! The files that later run code, or decide what may. Nothing short of `bypassPermissions` writes them unasked.

use std::path::Path;

use crate::workspace::{DEFAULT_DIRECTORY, Workspace};

/// Files and folders, at any depth.
#[rustfmt::skip]
pub(crate) const PROTECTED_NAMES: &[&str] = &[
    // Git, agents and editors.
    ".git", ".gitconfig", ".gitmodules", ".config/git", ".githooks", ".husky", ".pre-commit-config.yaml",
    "lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml",
    ".claude", ".claude.json", ".mcp.json", ".qport.toml", ".config/qport", DEFAULT_DIRECTORY,
    ".vscode", ".idea", ".devcontainer", ".devcontainer.json", ".vimrc", ".exrc", ".nvim.lua", ".dir-locals.el",
    // Shells and logins.
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".config/fish", ".envrc", ".ripgreprc",
    ".ssh", ".config/autostart", ".config/systemd",
    // Package managers and build tools.
    ".cargo", ".npmrc", ".yarn", ".yarnrc", ".yarnrc.yml", ".pnp.cjs", ".pnp.loader.mjs", ".pnpmfile.cjs",
    "bunfig.toml", ".bunfig.toml", ".bazelrc", ".bazelversion", ".bazeliskrc", ".mvn",
    "gradle-wrapper.properties", "maven-wrapper.properties", "pyrightconfig.json",
];

/// The protected name in an absolute path, if it has one. `store` is the folder of session files.
pub(super) fn protected_part(path: &Path, workspace: &Workspace, store: &Path) -> Option<String> {
    // A work tree may itself lie in such a folder, as Claude Code's do.
    let inside = path.strip_prefix(workspace.root()).ok();
    let text = format!("/{}/", inside.unwrap_or(path).display()).to_lowercase();
    let by_name =
        PROTECTED_NAMES.iter().find(|name| text.contains(&format!("/{name}/"))).map(|name| (*name).to_owned());

    let moved = [workspace.env.claude_dir(), workspace.common_dir().map(Path::to_owned), Some(store.to_owned())];
    // What a protected name links to is as good as that name.
    let folders = [workspace.root().to_owned(), workspace.resolve(Path::new("~"))];
    let links = folders
        .iter()
        .flat_map(|folder| PROTECTED_NAMES.iter().map(|name| folder.join(name)))
        .filter(|name| name.is_symlink());
    let mut places = moved.into_iter().flatten().chain(links).map(|place| workspace.resolve(&place));
    let holds = |place: &std::path::PathBuf| {
        path.starts_with(place) && !(inside.is_some() && workspace.root().starts_with(place))
    };
    by_name.or_else(|| places.find(holds).map(|place| workspace.name_of(&place)))
}
