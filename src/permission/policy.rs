//! Applies the rules and the mode to one call.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::rule::Rule;
use super::shell::Script;
use crate::store::DEFAULT_DIRECTORY;
use crate::workspace::Workspace;

/// These files and folders decide what runs later, so `acceptEdits` does not cover them.
const PROTECTED: [&str; 5] = [".git", ".claude", ".mcp.json", ".qport.toml", DEFAULT_DIRECTORY];

/// What may run without a rule. The names are Claude Code's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
#[non_exhaustive]
pub enum PermissionMode {
    /// Reads inside the workspace.
    #[default]
    Default,
    /// Reads and edits inside the workspace, except in `.git`, settings and the store.
    #[serde(alias = "acceptedits")]
    AcceptEdits,
    /// Reads inside the workspace. Edits and commands are refused, whatever the rules allow.
    Plan,
    /// Everything that no rule forbids.
    #[serde(alias = "bypasspermissions")]
    BypassPermissions,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Allow,
    /// With the rules that would allow the call; none if a rule says to ask.
    Ask(Vec<Rule>),
    /// With the reason.
    Deny(String),
}

#[derive(Debug, Clone)]
pub(crate) struct Policy {
    pub mode: PermissionMode,
    pub allowed: Vec<Rule>,
    pub asked: Vec<Rule>,
    pub disallowed: Vec<Rule>,
    pub workspace: Workspace,
    pub store: PathBuf,
}

impl Policy {
    pub(crate) fn judge(&self, tool: &str, access: &Access) -> Verdict {
        let verdict = self.judge_against(&self.disallowed, tool, access);
        let is_asked =
            || !self.asked.is_empty() && matches!(self.judge_against(&self.asked, tool, access), Verdict::Deny(_));
        if !matches!(verdict, Verdict::Deny(_)) && is_asked() { Verdict::Ask(Vec::new()) } else { verdict }
    }

    /// The verdict if `against` were the rules that forbid.
    fn judge_against(&self, against: &[Rule], tool: &str, access: &Access) -> Verdict {
        let applies = |rule: &&Rule| rule.is_for(tool) || access.family().is_some_and(|family| rule.is_for(family));
        let allowed: Vec<_> = self.allowed.iter().filter(applies).collect();
        let mut disallowed = against.iter().filter(applies);

        let (forbidding, missing) = match access {
            Access::PlanFile => (None, Vec::new()),
            Access::Session | Access::Subagent | Access::AskUser | Access::ProposePlan(_) => {
                (disallowed.next(), Vec::new())
            }
            // qport cannot interpret the input, so any deny rule for the tool applies, and only a rule for the whole tool allows it.
            Access::Unknown if allowed.iter().any(|rule| rule.is_whole_tool()) => (disallowed.next(), Vec::new()),
            Access::Unknown => (disallowed.next(), vec![Rule::for_tool(tool)]),
            Access::Run(command) => {
                let script = Script::parse(command);
                (disallowed.find(|rule| rule.may_match(&script)), rules_missing_for(command, &script, &allowed))
            }
            Access::Read(path) | Access::Write(path) => {
                let real = self.workspace.resolve(path);
                // A rule against a link's name holds as well as one against its target.
                let names = [&real, &self.workspace.cwd().join(path)];
                let matches = |rule: &&Rule| names.iter().any(|name| rule.may_mean_path(name, &self.workspace));
                // What must not be read or replaced must not be edited either.
                let is_related = |rule: &&Rule| rule.is_for("Read") || (rule.is_for("Write") && !access.is_read_only());
                let related = against.iter().filter(|rule| is_related(rule) && !rule.is_whole_tool());
                let is_allowed = self.is_allowed_by_mode(access, &real)
                    || allowed.iter().any(|rule| rule.matches_path(&real, &self.workspace));
                let missing =
                    (!is_allowed).then(|| Rule::for_path(access.family().unwrap_or(tool), &real, &self.workspace));
                (disallowed.chain(related).find(matches), missing.into_iter().collect())
            }
        };
        match (forbidding, self.mode) {
            (Some(rule), _) => Verdict::Deny(format!("the rule {rule} forbids it")),
            (None, PermissionMode::Plan) if !access.is_read_only() => Verdict::Deny("plan mode only reads".to_owned()),
            (None, mode) if mode == PermissionMode::BypassPermissions || missing.is_empty() => Verdict::Allow,
            (None, _) => Verdict::Ask(missing),
        }
    }

    /// Whether a rule forbids reading this file, so that searches and diffs must leave it out.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        let is_against_reading = |rule: &&Rule| {
            rule.is_for("Read") || (!rule.is_whole_tool() && (rule.is_for("Grep") || rule.is_for("Glob")))
        };
        self.disallowed.iter().filter(is_against_reading).any(|rule| rule.may_mean_path(path, &self.workspace))
    }

    /// Whether the mode alone allows this access.
    fn is_allowed_by_mode(&self, access: &Access, real: &Path) -> bool {
        let Ok(inside) = real.strip_prefix(self.workspace.root()) else { return false };
        let is_protected = inside.iter().any(|part| PROTECTED.iter().any(|name| part.eq_ignore_ascii_case(name)));
        access.is_read_only()
            || (self.mode == PermissionMode::AcceptEdits && !is_protected && !real.starts_with(&self.store))
    }
}

/// The rules to add before `allowed` covers a command line.
fn rules_missing_for(command: &str, script: &Script, allowed: &[&Rule]) -> Vec<Rule> {
    if allowed.iter().any(|rule| rule.is_whole_tool() || rule.is_exactly(command)) {
        return Vec::new();
    }
    if !script.is_plain {
        return vec![Rule::for_tool("Bash")];
    }
    let uncovered = script.commands.iter().filter(|words| !allowed.iter().any(|rule| rule.matches_words(words)));
    let mut missing: Vec<_> = uncovered.map(|words| Rule::for_command(words)).collect();
    missing.dedup();
    missing
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Environment;

    fn policy(folder: &Path, mode: PermissionMode, allowed: &str, disallowed: &str) -> Policy {
        let workspace = Workspace::discover(folder, Environment::default()).unwrap();
        let (allowed, disallowed) = (Rule::parse_list(allowed).unwrap(), Rule::parse_list(disallowed).unwrap());
        Policy { mode, asked: Vec::new(), allowed, disallowed, store: workspace.root().join("kept"), workspace }
    }

    #[test]
    fn nothing_rides_on_an_allowed_prefix() {
        let folder = tempfile::tempdir().unwrap();
        let policy =
            policy(folder.path(), PermissionMode::Default, "Bash(cargo test:*), Bash(tail *) Bash(git status)", "");
        let is_allowed = |command| policy.judge("Bash", &Access::Run(String::from(command))) == Verdict::Allow;
        for command in [
            "cargo test",
            "cargo  'test' --lib \"a b\" -- '$(x); y'",
            "cargo test 2>&1 | tail -n 5",
            "git status && cargo test $FILTER >/dev/null; cargo test # rm x",
            "cargo test \\\n  --all",
        ] {
            assert!(is_allowed(command), "{command:?}");
        }
        for command in [
            "",
            "cargo testing",
            "git status --short",
            "cargo test; touch x",
            "cargo test && touch x",
            "cargo test || touch x",
            "cargo test | tee x",
            "cargo test & touch x",
            "cargo test\ntouch x",
            "cargo test\n\\\ntouch x",
            "cargo test\rtouch x",
            "cargo test $(touch x)",
            "cargo test \"$(touch x)\"",
            "cargo test `touch x`",
            "cargo test <(touch x)",
            "cargo test ${x:=y}",
            "cargo test $((x))",
            "cargo test $[x]",
            "cargo test > x",
            "cargo test >> x",
            "cargo test 2>x",
            "cargo test >&x",
            "cargo test >/dev/null/../x",
            "cargo test < /etc/passwd",
            "cargo test >/d ev/null",
            "cargo test <<E\n`touch x`\nE",
            "cargo test a\\ #; touch x",
            "cargo test \\ #; touch x",
            "RUSTC=./x cargo test",
            "(cargo test); f() { x; }",
            "cargo test 'unclosed",
            "'cargo test'",
        ] {
            assert!(!is_allowed(command), "{command:?}");
        }
    }

    #[test]
    fn a_forbidden_command_is_found_wherever_it_stands() {
        let folder = tempfile::tempdir().unwrap();
        let policy = policy(folder.path(), PermissionMode::BypassPermissions, "Bash", "Bash(rm:*),Bash(git tag:*)");
        let is_denied = |command| matches!(policy.judge("Bash", &Access::Run(String::from(command))), Verdict::Deny(_));
        for command in [
            "rm x",
            "a && rm x",
            "echo $(rm x)",
            "/bin/rm x",
            "\\rm x",
            "'r'm x",
            "X=1 rm x",
            "env -i rm x",
            "ls | xargs rm",
            "sh -c 'a; rm x'",
            "if a; then rm x; fi",
            "bash -euo pipefail -c 'rm x'",
            "bash <<E\nrm x\nE",
            "sh <<< 'rm x'",
            "stdbuf -o0 rm x",
            "git 2>/dev/null tag x",
            "rm x 'unclosed",
        ] {
            assert!(is_denied(command), "{command:?}");
        }
        for command in ["echo rm", "rmdir x", "git log > 'rm x'"] {
            assert!(!is_denied(command), "{command:?}");
        }
    }

    #[test]
    fn accepted_edits_stay_inside_the_workspace() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        std::fs::create_dir_all(root.join(".claude")).unwrap();
        for (link, target) in [("out", ".."), ("dangling", "../new"), ("inner", ".claude")] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let policy = policy(&root, PermissionMode::AcceptEdits, "", "Read(.env)");
        let verdict = |path| policy.judge("Write", &Access::Write(PathBuf::from(path)));
        for path in ["a", "new/deep/a", "out/root/a", ".github/a"] {
            assert_eq!(verdict(path), Verdict::Allow, "{path}");
        }
        for path in [
            "../a",
            "out/a",
            "dangling",
            "none/../out/a",
            "inner/a",
            "sub/.git/config",
            ".GIT/a",
            ".port_sessions/a",
            "kept/a",
        ] {
            assert!(matches!(verdict(path), Verdict::Ask(_)), "{path}");
        }
        assert!(matches!(verdict("sub/.env"), Verdict::Deny(_)));
    }

    #[test]
    fn a_rule_that_forbids_never_silently_does_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let policy =
            policy(folder.path(), PermissionMode::BypassPermissions, "", "Write(w.txt) Read(/etc/**) Grep(private/**)");
        for (tool, access) in [("Edit", Access::Write("w.txt".into())), ("Read", Access::Read("/etc/hosts".into()))] {
            assert!(matches!(policy.judge(tool, &access), Verdict::Deny(_)), "{access:?}");
        }
        assert!(policy.hides(&policy.workspace.root().join("private/a")));
        assert!("Bahs".parse::<Rule>().is_err() && "Task".parse::<Rule>().is_ok());
    }

    #[test]
    fn the_suggested_rules_allow_the_call() {
        let folder = tempfile::tempdir().unwrap();
        for (tool, access) in [
            ("Bash", Access::Run("cargo test --all | grep 'a b'".into())),
            ("Bash", Access::Run("'./my script' x".into())),
            ("Bash", Access::Run("echo x > y".into())),
            ("Write", Access::Write("src/[id] (1), x.rs".into())),
            ("Edit", Access::Write("top.rs".into())),
            ("Grep", Access::Read("/etc".into())),
        ] {
            let Verdict::Ask(rules) = policy(folder.path(), PermissionMode::Default, "", "").judge(tool, &access)
            else {
                panic!("{access:?}")
            };
            let rules = rules.iter().map(Rule::to_string).collect::<Vec<_>>().join(",");
            assert_eq!(
                policy(folder.path(), PermissionMode::Default, &rules, "").judge(tool, &access),
                Verdict::Allow,
                "{rules}"
            );
        }
    }
}
