//! The arguments that a user may pass on to Claude Code.

use crate::error::Input;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// Arguments that qport sets itself, or that would end the protocol or get around the permissions.
const RESERVED_ARGS: [&str; 31] = [
    "--",
    "-p",
    "--print",
    "-c",
    "--continue",
    "-r",
    "--resume",
    "--resume-session-at",
    "--session-id",
    "--fork-session",
    "--input-format",
    "--output-format",
    "--replay-user-messages",
    "--permission-prompt-tool",
    "--permission-prompts",
    "--permission-mode",
    "--dangerously-skip-permissions",
    "--allow-dangerously-skip-permissions",
    "--setting-sources",
    "--model",
    "--max-turns",
    "--bg",
    "--background",
    "--cloud",
    "--teleport",
    "-w",
    "--worktree",
    "-h",
    "--help",
    "-v",
    "--version",
];

/// The user's further arguments, and `--bare` if they asked for it.
pub(crate) fn checked_args(extra_args: &[String], workspace: &Workspace) -> Result<Vec<String>> {
    let is_reserved = |arg: &&String| RESERVED_ARGS.contains(&arg.split('=').next().unwrap_or_default());
    if let Some(arg) = extra_args.iter().find(is_reserved) {
        return Err(Error::invalid(
            Input::Setting,
            format!("{arg} cannot be passed to Claude Code, since qport controls that itself; leave it out"),
        ));
    }
    let mut extra_args = extra_args.to_vec();
    extra_args.extend(workspace.is_bare.then(|| "--bare".to_owned()));
    Ok(extra_args)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::process::Environment;

    #[test]
    fn a_reserved_argument_is_refused_in_both_spellings() {
        let folder = tempfile::tempdir().unwrap();
        let workspace = Workspace::discover(folder.path(), Environment::new(Vec::new())).unwrap();
        let check = |arg: &str| checked_args(&[arg.to_owned()], &workspace);
        assert!(check("--permission-mode").is_err());
        assert!(check("--permission-mode=plan").is_err());
        assert_eq!(check("--model-x=--print").unwrap(), ["--model-x=--print"]);
    }
}
