//! The commands that run unasked, and those that look like them.

use std::path::Path;

use super::PermissionMode;
use super::tests::{policy, project, runs};

#[track_caller]
fn assert_unasked(folder: &Path, disallowed: &str, expected: bool, lines: &str) {
    for mode in [PermissionMode::Default, PermissionMode::Plan] {
        let policy = policy(folder, mode, "", disallowed);
        let wrong: Vec<_> = lines.lines().map(str::trim).filter(|line| runs(&policy, line) != expected).collect();
        assert_eq!(wrong, [""; 0], "in the mode {mode}");
    }
}

#[test]
fn commands_that_only_read_inside_run_unasked() {
    let lines = r#"ls -la pkg && pwd
        cd pkg && cat .env ../lock | tail -n 1
        grep -rn '/api/v1' . 2>/dev/null | cut -d / -f 1 | sort -u | uniq -c; echo "exit $?"
        find . -name '*.rs' -not -path './target/*' | wc -l
        sed -n '10,20p;/^fn [a-z]*/p' lock
        sed 's/a\/b/c/g' lock
        rg --type=rust -n 'fn main' pkg
        head -5 pkg/*/k *.PEM
        grep -rn --include=*.rs -A 3 .. pkg
        test -f lock && ls
        printf '%s\n' yes
        git config --get user.name; git reflog -n 5
        git status --short; git diff HEAD~1 -- pkg; git --no-pager log --oneline -SOption main..HEAD
        git -C pkg show HEAD:lock
        cd pkg && git branch -vv && git tag --list 'v*' && git stash list && git remote -v"#;
    assert_unasked(&project().path().join("work"), "", true, lines);
}

#[test]
fn what_writes_runs_or_leaves_the_workspace_is_no_read() {
    let folder = project();
    let work = folder.path().join("work");
    std::os::unix::fs::symlink("../home", work.join("out")).unwrap();
    std::fs::write(work.join("pkg/--output=x"), "").unwrap();
    let lines = r#"sort -o x lock
        sort -uox lock
        sort --out=x lock
        sort --compress-program=sh lock
        cd pkg; sort *
        sort {--output=x,lock}
        uniq lock x
        uniq - x
        cat lock > x
        cat ../home/dot/ssh/k
        cat ~/dot/ssh/k
        cat ~root/x
        cat /no/such/file
        cat out/dot/ssh/k
        cat o*/dot/ssh/k
        cat .*/home/dot/ssh/k
        cat [o]ut/dot/ssh/k
        cat "$HOME/dot/ssh/k"
        cat $(echo x)
        echo $SECRET
        echo $? ../*
        echo ../*
        ls ..
        ls -LR
        cd .. && ls
        cd && ls
        cd out && ls
        cd pkg; cd ..; cd ..; ls
        grep -R x .
        grep -f../home/dot/ssh/k lock
        grep --file=../home/dot/ssh/k lock
        grep -r x /
        cd pkg && grep . /proc/self/cwd/../../home/dot/ssh/k
        grep -e x ../home/dot/ssh/k
        printf -v PATH .
        printf %n PATH
        test -v 'a[x]'
        git config user.name x
        rg --pre sh x
        wc --files0-from=lock
        diff pkg app
        find . -delete
        find -L .
        find . -fprint x
        sed -i s/a/b/ lock
        sed s/a/b/ lock -i
        sed 's/a/b/w x' lock
        sed 's/[/]/b/e' lock
        sed -n '1e touch x' lock
        sed -n 1p -e 'w x' lock
        jq -n env
        date 01010000
        tree -o x
        ./ls
        PATH=. ls
        xargs cat
        git diff --output=x
        git log --out x
        git diff --ext-diff
        git diff /dev/null ../home/dot/ssh/k
        git grep -Osh x
        git -c core.pager=sh log
        git -C .. status
        git --git-dir=pkg log
        git branch new
        git branch -D main
        git branch --list -D main
        git tag v1
        git stash
        git reflog expire --all
        git remote add a b
        git push"#;
    assert_unasked(&work, "", false, lines);
}

#[test]
fn a_search_that_would_reach_a_guarded_file_is_no_read() {
    let folder = project();
    let work = folder.path().join("work");
    assert_unasked(&work, "Read(.env)", false, "grep -r x .\n grep -r app\n grep -r -A 3 app\n rg x pkg\n cat alias");
    assert_unasked(
        &work,
        "Read(.env)",
        true,
        "grep -rn -A3 x app\n rg -t js x app\n cat lock | grep x\n ls -a\n git diff",
    );
    assert_unasked(&work, "Read", false, "cat lock\n grep -r x app");
    let repository = git2::Repository::open(&work).unwrap();
    let mut index = repository.index().unwrap();
    index.add_path(Path::new(".env")).and_then(|()| index.write()).unwrap();
    assert_unasked(&work, "Read(.env)", false, "git diff\n git log -p\n git grep x\n git status -vv");
    assert_unasked(&work, "Read(.env)", true, "git status\n git log --format=%s -5\n git diff --stat\n git diff lock");

    let author = git2::Signature::now("test", "test@localhost").unwrap();
    let tree = repository.find_tree(index.write_tree().unwrap()).unwrap();
    repository.commit(Some("HEAD"), &author, &author, "Add", &tree, &[]).unwrap();
    index.remove_path(Path::new(".env")).and_then(|()| index.write()).unwrap();
    let blob = tree.get_name(".env").unwrap().id();
    assert_unasked(
        &work,
        "Read(.env)",
        false,
        &format!("git show\n git diff --cached\n git grep x HEAD\n git show --stat {blob}"),
    );
}

#[test]
fn git_is_no_read_where_the_repository_names_a_program() {
    for key in
        ["core.fsmonitor", "diff.external", "diff.a.textconv", "filter.a.clean", "gpg.ssh.program", "include.path"]
    {
        let folder = project();
        let work = folder.path().join("work");
        std::fs::write(work.join(".git/included"), "[core]\nfsmonitor = x").unwrap();
        git2::Repository::open(&work).unwrap().config().unwrap().set_str(key, "included").unwrap();
        assert_unasked(&work, "", false, "git status");
    }
    let folder = project();
    let work = folder.path().join("work");
    git2::Repository::init_bare(work.join("bare")).unwrap();
    assert_unasked(&work, "", false, "git -C bare log\n cd bare/refs && git log");
    assert!(!runs(&policy(&work, PermissionMode::Default, "Bash(git fetch:*)", ""), "cd bare && git fetch"));
    git2::Repository::open(&work).unwrap().config().unwrap().set_str("core.hooksPath", "pkg").unwrap();
    assert_unasked(&work, "", true, "git status");
    std::fs::write(work.join("pkg/post-index-change"), "").unwrap();
    assert_unasked(&work, "", false, "git status");
}

#[test]
fn a_read_joins_an_allowed_command_and_a_quoted_heredoc_is_text() {
    let folder = project();
    let policy = policy(&folder.path().join("work"), PermissionMode::Default, "Bash(git commit:*)", "Bash(rm:*)");
    let commit =
        |opening: &str, body: &str| format!("git commit -m \"$(cat <<{opening}\n{body}\nEOF\n)\" 2>&1 | tail -3");
    assert!(runs(&policy, &commit("'EOF'", "Fix `rm` (it's \"broken\")\n\n$(touch x)")));
    assert!(!runs(&policy, "find . \"$(cat <<'EOF'\n-delete\n\nEOF\n)\""));
    assert!(!runs(&policy, &commit("EOF", "$(touch x)")));
    assert!(!runs(&policy, &commit("'EOF'", "a\nEOF\ntouch x\ncat <<'EOF'")));
    assert!(!runs(&policy, &commit("'EOF'", "a\nEOF)$(touch x)")));
    assert!(!runs(&policy, &commit("'EOF' | sh", "touch x")));
}
