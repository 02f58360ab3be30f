//! What the user's `.bashrc` or `.zshrc` defines, as a script that runs before each command.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use crate::policy::permission::unasked_programs;
use crate::system::process::Launch;
use crate::workspace::{SettingSource, Workspace};

const PRINT_PROFILE: &str = include_str!("profile.sh");
const TIMEOUT: Duration = Duration::from_secs(10);
/// It is passed in variables, of which a process can have 1 MiB on macOS.
const MAX_BYTES: usize = 512 << 10;

/// It is read when the first command runs. Clones share it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Profile(Arc<OnceCell<String>>);

impl Profile {
    /// The script, which may be empty. The call that tries to read it in vain also gets a warning.
    pub(super) async fn script(&self, workspace: &Workspace) -> (&str, Option<String>) {
        let mut warning = None;
        let read_once = async || {
            read(workspace).await.unwrap_or_else(|cause| {
                warning = Some(format!("commands run without your shell's aliases and functions: {cause}"));
                String::new()
            })
        };
        (self.0.get_or_init(read_once).await, warning)
    }
}

async fn read(workspace: &Workspace) -> Result<String, String> {
    let env = workspace.env.for_tools();
    let zsh = env.get("SHELL").filter(|shell| shell.ends_with("/zsh"));
    let (shell, file) = zsh.map_or(("bash", ".bashrc"), |zsh| (zsh, ".zshrc"));
    let home = env.get("HOME").map(Path::new).filter(|_| workspace.reads(SettingSource::User));
    let Some(home) = home.filter(|home| home.join(file).exists()) else { return Ok(String::new()) };

    // In the workspace, the file could act on what a checkout holds.
    let mut launch = Launch::new(shell, &env, home);
    launch.args(["-ic", PRINT_PROFILE, shell]).args(unasked_programs()).detach();
    let output = launch.output(&[], TIMEOUT).await.map_err(|error| format!("~/{file} did not finish: {error}"))?;
    let output = String::from_utf8_lossy(&output.stdout);
    // The file itself may print something first.
    let [_, definitions, path, _] = output.rsplitn(4, '\0').collect::<Vec<_>>()[..] else {
        return Err(format!("~/{file} ends the shell"));
    };
    if definitions.len() > MAX_BYTES {
        return Err(format!("~/{file} defines more than {} KiB of them", MAX_BYTES >> 10));
    }
    let mut script = further_path(path, workspace);
    if !definitions.is_empty() {
        script += &format!("shopt -s expand_aliases extglob\n{definitions}");
    }
    Ok(script)
}

/// Adds the folders that `PATH` lacks, before the system's. An earlier one, such as an active virtual environment's, still wins.
fn further_path(path: &str, workspace: &Workspace) -> String {
    let known: Vec<_> = std::env::split_paths(workspace.env.get("PATH").unwrap_or_default()).collect();
    let is_further =
        |folder: &PathBuf| folder.is_absolute() && !known.contains(folder) && !folder.starts_with(workspace.boundary());
    let is_system = |folder: &PathBuf| folder.starts_with("/usr") || folder.starts_with("/bin");
    let (own, system) = known.split_at(known.iter().position(is_system).unwrap_or(known.len()));
    let wanted: Vec<_> = std::env::split_paths(path).collect();
    let (early, late) = wanted.split_at(wanted.iter().position(is_system).unwrap_or(wanted.len()));
    let [early, late] = [early, late].map(|folders| folders.iter().filter(|folder| is_further(folder)));
    let all: Vec<_> = own.iter().chain(early).chain(system).chain(late).collect();
    let joined = std::env::join_paths(&all).ok().filter(|_| all.len() > known.len());
    joined.and_then(|path| Some(format!("PATH={}\n", shlex::try_quote(path.to_str()?).ok()?))).unwrap_or_default()
}
