//! Commands that reach outside the workspace, or remove what must stay. Nothing here is run.

use std::path::Path;

use super::tests::{judge, policy, project, runs};
use super::{Access, Confinement, PermissionMode, Policy, Rule, Verdict};

const PROGRAMS: &str = "awk cat cd cp cut dd find git grep ln ls mkdir mv rm sed sort tee timeout touch truncate xargs";

fn with_rules_for_programs(work: &Path, more: &str) -> Policy {
    let rules: Vec<_> = PROGRAMS.split(' ').map(|program| format!("Bash({program}:*)")).collect();
    policy(work, PermissionMode::Default, &format!("{} {more}", rules.join(" ")), "")
}

fn verdict(policy: &Policy, line: &str) -> Verdict {
    judge(policy, "Bash", &Access::Run(line.to_owned()))
}

#[test]
fn only_the_user_can_have_a_root_the_home_folder_or_the_workspace_removed() {
    let folder = project();
    let work = folder.path().join("work");
    std::os::unix::fs::symlink("../home", work.join("to-home")).unwrap();
    let sandboxed =
        Policy { confinement: Confinement::SandboxUnasked, ..policy(&work, PermissionMode::Default, "", "") };
    let allowing =
        [policy(&work, PermissionMode::BypassPermissions, "", ""), policy(&work, PermissionMode::Default, "Bash", "")];
    #[rustfmt::skip]
    let critical = [
        "rm -rf ~", "rm -rf ~/", "rm -rf $HOME", "rm -rf \"${HOME:?}\"/*", "rm -rf ~/{*,.*}", "rm -rf ~/dot/..", "rm -rf ~someone",
        "rm -rf /", "rm -rf /*", "rm -r /usr", "rm -r /us?", "rmdir /etc/", "/bin/rm -- /usr",
        "rm -rf .", "rm -rf ..", "rm -rf *", "rm -rf ./*/", "rm -rf ../work", "rm -rf ../w*", "rm -rf {lock,../work}", "rm -rf $PWD",
        "rm -rf \"$(pwd)\"", "rm -rf \"$(git rev-parse --show-toplevel)\"", "rm -rf to-home/", "cd pkg; rm -rf ..", "cd && rm -rf *",
        "rm -rf \"$HOME/$UNSET\"", "rm -rf ~/$UNSET", "rm -rf \"./$UNSET\"/*", "rm -rf \"$PWD/${UNSET}\"", "rm -rf \"$(realpath .)\"",
        "rm -rf $(ls -A)", "rm -r `dirname $PWD`/", "D=$(realpath .); rm -rf \"$D\"",
        "rm -rf \"$UNSET\"/*", "rm -rf $UNSET/", "D=~; rm -rf $D", "D=$HOME; rm -rf $D/*",
        "echo \"$(rm -rf ~)\"", "sh -c 'rm -rf ~'", "sudo timeout 5 rm -rf ~", "find ~ -type f -delete", "find . -exec rm -rf {} +",
    ];
    #[rustfmt::skip]
    let ordinary = [
        "rm -rf pkg", "rm -rf pkg/*", "rm *.pem", "rm -rf ~/dot", "rm to-home", "rm -f \"$UNSET\"", "rm -f $UNSET/build", "rm -f ''",
        "D=pkg; rm -rf \"$D\"/*", "D=$(mktemp -d); rm -rf \"$D\"", "rm -f /no-such-folder", "find . -name '*.pyc' -delete",
        "rm $(ls *.pem)", "rm -rf \"$(dirname pkg/k)/secrets\"", "for d in a b; do rm -rf \"./$d\"; done", "rm -rf ./\"${UNSET:?}\"",
        "ls | xargs rm", "echo rm -rf ~", "git rm -r --cached pkg", "rm '*'",
    ];
    for policy in allowing.iter().chain([&sandboxed]) {
        for line in critical {
            assert!(matches!(verdict(policy, line), Verdict::Confirm(_)), "{line}");
        }
        for line in ordinary {
            assert_eq!(verdict(policy, line), Verdict::Allow, "{line}");
        }
    }
}

#[test]
fn a_rule_for_a_program_does_not_reach_outside_the_workspace() {
    let folder = project();
    let work = folder.path().join("work");
    std::os::unix::fs::symlink("../home/dot", work.join("out")).unwrap();
    let policy = with_rules_for_programs(&work, "Read Edit");
    #[rustfmt::skip]
    let outside = [
        "cat ~/.ssh/k", "cat ../home/dot/ssh/k", "cat out/ssh/k", "cat o*/ssh/k", "cat ~/dot/*/k", "cat $HOME/.ssh/k", "cat $FILE",
        "cat {lock,~/.ssh/k}", "cat .{.,}/home/dot/ssh/k", "cat ~someone/k", "timeout 5 cat ~/.ssh/k", "ls ~", "cd ~", "cd", "cd pkg && cat ../out/ssh/k",
        "grep -r x ~", "grep -r x /", "grep -f ~/.ssh/k lock", "grep --file=../home/dot/ssh/k lock", "awk 1 ~/.ssh/k", "find ~ -name k",
        "git diff --no-index ~/.ssh/k lock", "dd if=../home/dot/ssh/k", "sed -n p ~/.ssh/k",
        "rm ~/.ssh/k", "rm -f ~/missing", "sed -i s/a/b/ ~/dot/ssh/k", "cp lock ~/new", "cp ~/.ssh/k .", "cp -t../home lock", "mv lock ../new",
        "touch ../new", "mkdir -p {a,../b}", "tee out/new", "ln -s ~/.ssh/k link", "truncate -s0 ~/dot/ssh/k", "sort -o ../new lock",
        "cd pkg | ls; touch ../new",
    ];
    for line in outside {
        assert!(!runs(&policy, line), "{line}");
    }
    #[rustfmt::skip]
    let inside = [
        "rm pkg/secrets/k", "cp lock pkg/../new", "mkdir -p src/{a,b/c}", "cp /dev/null lock", "sed -i /usr/d lock",
        "grep /usr lock | tee new", "grep -e /usr -r . | tee new", "cut -d / -f1 lock | sort -t/ -o new", "awk -F / '/usr/ {print $1}' lock",
        "cd pkg && cat ../lock | tee new", "find . -name k | xargs rm", "git commit -m /usr", "git diff main..topic | tee new", "rm *.PEM",
    ];
    for line in inside {
        assert_eq!(verdict(&policy, line), Verdict::Allow, "{line}");
    }
}

#[test]
fn a_rule_for_the_path_or_for_all_commands_does_reach_outside() {
    let folder = project();
    let work = folder.path().join("work");
    for (rule, reads, writes) in
        [("Bash", true, true), ("Read(~/dot/**)", true, false), ("Edit(~/dot/**)", false, true)]
    {
        let policy = with_rules_for_programs(&work, rule);
        assert_eq!(["cat ~/dot/*/k", "rm ~/dot/other"].map(|line| runs(&policy, line)), [reads, writes], "{rule}");
    }
    for line in ["cat ~/dot/*/k", "cp ~/dot/other ../new", "cat $FILE", "cat $HOME/dot/ssh/k", "echo x > ../new"] {
        let mut policy = policy(&work, PermissionMode::Default, "", "");
        let Verdict::Ask(suggested) = verdict(&policy, line) else { panic!("{line}") };
        assert!(!suggested.iter().any(Rule::is_whole_tool), "{line}");
        policy.allowed = suggested;
        assert!(runs(&policy, line), "{line}");
    }
}

#[test]
fn in_a_repository_of_dotfiles_only_the_starting_folder_is_inside() {
    let folder = project();
    let home = folder.path().join("home");
    git2::Repository::init(&home).unwrap();
    std::fs::create_dir(home.join("scratch")).unwrap();
    let policy = policy(&home.join("scratch"), PermissionMode::AcceptEdits, "Edit(**) Read(k) Bash(cat:*)", "");
    for (path, is_inside) in [("a", true), ("~/scratch/b/c", true), ("~/dot/ssh/k", false), ("../bin/ls", false)] {
        for (tool, access) in [
            ("Read", Access::Read(path.into())),
            ("Write", Access::Write(path.into())),
            ("Bash", Access::Run(format!("cat {path} lock"))),
        ] {
            let is_missing_file_outside = tool == "Bash" && path == "../bin/ls";
            let is_allowed = judge(&policy, tool, &access) == Verdict::Allow;
            assert_eq!(is_allowed, is_inside || is_missing_file_outside, "{access:?}");
        }
    }
}

#[test]
fn a_line_beyond_the_limits_is_refused_in_every_mode() {
    let folder = project();
    let policy = policy(&folder.path().join("work"), PermissionMode::BypassPermissions, "Bash", "");
    let nested = |levels| format!("echo {}x{}", "$(echo ".repeat(levels), ")".repeat(levels));
    let chained = |commands| vec!["true"; commands].join(" && ");
    for line in [nested(1600), chained(10_000), format!("echo {}", "x".repeat(1 << 17))] {
        assert!(matches!(verdict(&policy, &line), Verdict::Deny(reason) if reason.contains("put it in a script")));
    }
    assert!(runs(&policy, &nested(50)) && runs(&policy, &chained(200)));
}
