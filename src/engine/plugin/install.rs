//! The plugin's folder. Claude Code loads any plugin that lies among the skills, with no setting.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::{Config, OWN_PLUGIN};
use crate::error::Input;
use crate::system::disk::{self, read_regular};
use crate::workspace::replace_file;
use crate::{Error, Result};

const MANIFEST: &str = ".claude-plugin/plugin.json";
/// It holds the binary's path. That is this machine's, so git ignores the file.
const PROGRAM: &str = "program";
const SCRIPT: &str = "${CLAUDE_PLUGIN_ROOT}/qport.sh";
const DESCRIPTION: &str = "Records every session in qport, so that it can be searched, rewound and carried";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Longer than a hook ever takes. Claude Code would report its own timeout as an error.
const HOOK_TIMEOUT_SECONDS: u32 = 15;
#[rustfmt::skip]
const EVENTS: [&str; 13] = [
    "SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure", "PostToolBatch",
    "Stop", "StopFailure", "Interrupt", "SubagentStop", "PostCompact", "SessionEnd",
];

/// Whose plugin it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum PluginScope {
    /// It records in all the user's projects.
    User,
    /// It lies in the checkout, and records there once Claude Code trusts that.
    Project,
}

/// What is in the plugin's folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PluginState {
    /// Nothing.
    #[strum(serialize = "not installed")]
    NotInstalled,
    /// The plugin as this release writes it.
    #[strum(serialize = "installed")]
    Installed,
    /// The plugin, but from another release, or edited.
    #[strum(serialize = "outdated or changed")]
    Outdated,
    /// The plugin, but the binary that it runs is gone.
    #[strum(serialize = "its binary is missing")]
    NoBinary,
    /// Something that qport has not written.
    #[strum(serialize = "something else has this name")]
    Foreign,
}

/// A place for the plugin.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Installation {
    /// Whose it is.
    pub scope: PluginScope,
    /// The plugin's folder.
    pub folder: PathBuf,
    /// What is there now.
    pub state: PluginState,
    /// The binary that its hooks run.
    pub program: Option<PathBuf>,
}

fn files() -> [(&'static str, String); 8] {
    let run = |args: &[&str]| json!({"command": "/bin/sh", "args": ([&[SCRIPT], args].concat())});
    let mut hook = run(&["plugin", "hook"]);
    hook["type"] = "command".into();
    hook["timeout"] = HOOK_TIMEOUT_SECONDS.into();
    let mut hooks: serde_json::Map<_, _> =
        EVENTS.iter().map(|event| ((*event).to_owned(), json!([{"hooks": [hook]}]))).collect();
    // No call has to wait for this one.
    hooks["PostToolBatch"][0]["hooks"][0]["async"] = true.into();
    let manifest = json!({
        "name": OWN_PLUGIN, "version": env!("CARGO_PKG_VERSION"), "description": DESCRIPTION, "author": {"name": "qport"},
    });
    [
        (".gitignore", format!("/{PROGRAM}\n")),
        ("qport.sh", include_str!("files/qport.sh").to_owned()),
        ("hooks/mod.js", include_str!("files/mod.js").to_owned()),
        ("hooks/hooks.json", format!("{:#}\n", json!({"hooks": hooks, "modules": ["./mod.js"]}))),
        (".mcp.json", format!("{:#}\n", json!({"mcpServers": {"qport": run(&["mcp", "serve"])}}))),
        ("commands/pin.md", include_str!("files/pin.md").to_owned()),
        ("commands/unpin.md", include_str!("files/unpin.md").to_owned()),
        // It comes last, since it makes the folder a plugin.
        (MANIFEST, format!("{manifest:#}\n")),
    ]
}

impl Config {
    /// The plugin's place for this scope, and what is there.
    pub fn plugin(&self, scope: PluginScope) -> Result<Installation> {
        let (workspace, _) = self.locate()?;
        let claude_dir = match scope {
            PluginScope::User => self.env.claude_dir().map(|folder| workspace.resolve(&folder)),
            PluginScope::Project => Some(workspace.root().join(".claude")),
        };
        let claude_dir = claude_dir
            .ok_or_else(|| Error::invalid(Input::Folder, "there is no home folder; set CLAUDE_CONFIG_DIR"))?;
        let folder = claude_dir.join("skills").join(OWN_PLUGIN);
        let read = |name: &str| read_regular(&folder.join(name), MAX_FILE_BYTES).ok();
        let named = read(PROGRAM).map(|line| PathBuf::from(OsString::from_vec(line.trim_ascii_end().to_vec())));
        let program = named.filter(|path| path.is_file()).or_else(|| self.env.find_program("qport".as_ref(), &folder));
        // A link that came with a checkout could lead to any file of the user's.
        let leads_out =
            |name: &str| scope == PluginScope::Project && workspace.resolve(&folder.join(name)) != folder.join(name);
        let state = if names().any(leads_out) {
            PluginState::Foreign
        } else if !disk::exists(&folder) || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            PluginState::NotInstalled
        } else if !is_qports(read(MANIFEST), read("qport.sh").is_some()) {
            PluginState::Foreign
        } else if files().iter().any(|(name, text)| read(name).is_none_or(|bytes| bytes != text.as_bytes())) {
            PluginState::Outdated
        } else if program.is_none() {
            PluginState::NoBinary
        } else {
            PluginState::Installed
        };
        let program = program.filter(|_| !matches!(state, PluginState::NotInstalled | PluginState::Foreign));
        Ok(Installation { scope, folder, state, program })
    }
}

/// An installation that was cut off has the script, and no manifest yet.
fn is_qports(manifest: Option<Vec<u8>>, has_script: bool) -> bool {
    #[derive(Deserialize)]
    struct Manifest {
        name: String,
    }
    has_script
        || manifest
            .and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok())
            .is_some_and(|found| found.name == OWN_PLUGIN)
}

fn names() -> impl Iterator<Item = &'static str> {
    [PROGRAM].into_iter().chain(files().map(|(name, _)| name))
}

impl Installation {
    /// The files that [`Self::install`] writes.
    pub fn files(&self) -> Vec<PathBuf> {
        names().map(|name| self.folder.join(name)).collect()
    }

    fn ensure_own(&self) -> Result<()> {
        if self.state != PluginState::Foreign {
            return Ok(());
        }
        Err(Error::invalid(
            Input::Folder,
            format!("{} is not qport's plugin, or is a link; move it away", self.folder.display()),
        ))
    }

    /// Writes the plugin, whose hooks are to run the binary `program`.
    pub fn install(&self, program: &Path) -> Result<()> {
        self.ensure_own()?;
        let write = |name: &str, bytes: &[u8]| {
            let path = self.folder.join(name);
            replace_file(&path, bytes, 0o644).map_err(Error::io("write", &path))
        };
        let [ignore, script, rest @ ..] = files();
        for (name, text) in [script, ignore] {
            write(name, text.as_bytes())?;
        }
        write(PROGRAM, &[program.as_os_str().as_bytes(), b"\n"].concat())?;
        rest.iter().try_for_each(|(name, text)| write(name, text.as_bytes()))
    }

    /// Removes the plugin's files. Sessions are not kept among them, and files of the user's stay.
    pub fn uninstall(&self) -> Result<()> {
        self.ensure_own()?;
        for path in self.files().iter().rev() {
            disk::remove(path)?;
            // A folder goes only if it is empty.
            let _ = path.parent().map(std::fs::remove_dir);
        }
        Ok(())
    }
}
