//! The commands that run unasked where edits are accepted or a rule allows them, and those that look like them.

use std::os::unix::fs::symlink;

use super::PermissionMode::{AcceptEdits, Default, Plan};
use super::Policy;
use super::tests::{policy, project, runs};

#[track_caller]
fn assert_runs(policy: &Policy, expected: bool, lines: &str) {
    let wrong: Vec<_> = lines.lines().map(str::trim).filter(|line| runs(policy, line) != expected).collect();
    assert_eq!(wrong, [""; 0]);
}

const EDITS: &str = "mkdir -p build/out && touch build/out/a && ls build
    cp lock lock.old
    mv lock app
    mv app site
    rm -f lock
    rm -rf app
    rmdir app
    sed -i 's/a/b/g' lock
    sed -i -E 's/(a)/\\1b/' lock
    echo done >> notes.txt
    cd . && git diff > change.patch 2>&1";

#[test]
fn commands_that_edit_inside_run_only_where_edits_are_accepted() {
    let folder = project();
    let work = folder.path().join("work");
    assert_runs(&policy(&work, AcceptEdits, "", ""), true, EDITS);
    assert_runs(&policy(&work, Default, "", ""), false, EDITS);
    assert_runs(&policy(&work, Plan, "Edit", ""), false, EDITS);
    assert_runs(&policy(&work, AcceptEdits, "", "Edit"), false, EDITS);
}

#[test]
fn no_edit_reaches_outside_or_what_runs_later() {
    let folder = project();
    let work = folder.path().join("work");
    symlink("../home", work.join("out")).unwrap();
    symlink("..", work.join("app/up")).unwrap();
    symlink("../../home/dot/ssh/k", work.join("app/lock")).unwrap();
    symlink("../work/lock", folder.path().join("home/back")).unwrap();
    git2::Repository::init(work.join("vendor/lib")).unwrap();
    let lines = r#"touch ../x
        touch out/x
        touch ~/x
        touch -r ../home/dot/ssh/k x
        touch {a,../b}
        rm out/dot/ssh/k
        rm ../home/back
        rm "$X"
        rm *
        rm -rf .
        rm -rf .git
        rm -rf vendor
        rm --no-preserve-root lock
        cp lock app
        cp lock .git/config
        cp ../home/dot/ssh/k x
        cp -r app x
        cp lock -t ..
        mv lock ..
        mv lock /dev/null
        mv app .vscode
        mv app/up up && rm up/home/dot/ssh/k
        cd app && touch x
        cd out; echo x > y
        time cd out; touch y
        sed -i 's/a/b/e' lock
        sed -i 's/a/b/w ../x' lock
        echo x > ../x
        echo x > out/x
        echo x > $X
        echo x >&../x
        echo x > .bashrc
        echo x > /dev/tcp/127.0.0.1/1
        cat < ../home/dot/ssh/k
        chmod +x lock
        ln -s .. x
        ./mkdir x"#;
    assert_runs(&policy(&work, AcceptEdits, "", ""), false, lines);
}

#[test]
fn a_name_that_the_same_line_makes_cannot_become_an_option() {
    let folder = project();
    let policy = policy(&folder.path().join("work"), AcceptEdits, "Bash(make)", "");
    let lines = "touch ./-o.envrc; sort *.envrc
        echo > -Rh; grep x *h .
        make && sort *
        mkdir 'a ..' && find . -type f | xargs wc -l";
    assert_runs(&policy, false, lines);
    assert_runs(&policy, true, "sort *.rs > sorted\n touch x; wc -l app/*.rs ./*.rs");
}

#[test]
fn a_file_with_hard_links_is_not_written_into() {
    let folder = project();
    let work = folder.path().join("work");
    std::fs::hard_link(folder.path().join("home/dot/ssh/k"), work.join("app/lock")).unwrap();
    assert_runs(&policy(&work, AcceptEdits, "", ""), false, "echo x > app/lock\n cp lock app/lock\n cp lock app");
}

#[test]
fn a_here_document_is_mere_text_only_if_its_end_is_beyond_doubt() {
    let folder = project();
    let policy = policy(&folder.path().join("work"), AcceptEdits, "", "");
    for (line, expected) in [
        ("cat > n.py <<'EOF'\n  print(\"$(id)\", `id`)\nEOF", true),
        ("cat <<\"END\" >> lock\nx\nEND\nls", true),
        ("cat > n.py <<'EOF'\nx\nEOF\nchmod +x n.py", false),
        ("cat > ../x <<'EOF'\nx\nEOF", false),
        ("cat > n.py <<EOF\n$(id)\nEOF", false),
        ("cat <<'EOF' | sh\nid\nEOF", false),
        ("cat <<'EOF' ../home/dot/ssh/k\nx\nEOF", false),
        ("cat <<'EOF'\nx\n  EOF\necho '\nEOF\nid\n'", false),
        ("cat <<'EOF'\nx\nEOFX\necho '\nEOF\nid\n'", false),
        ("cat <<'EOF'\nx\nEOF; echo '\nEOF\nid\n'", false),
        ("cat <<'A' <<B\nx\nA\n$(id)\nB", false),
        ("find . | xargs head <<'EOF'\n../home/dot/ssh/k\nEOF", false),
    ] {
        assert_eq!(runs(&policy, line), expected, "{line}");
    }
}

#[test]
fn a_folder_with_a_guarded_file_is_not_moved_or_removed() {
    let folder = project();
    let work = folder.path().join("work");
    for rule in ["Edit(pkg/secrets/k)", "Read(pkg/secrets/k)"] {
        let policy = policy(&work, AcceptEdits, "", rule);
        assert_runs(&policy, false, "rm -rf pkg\n mv pkg other\n mv pkg/secrets open\n echo > pkg/secrets/k");
        assert_runs(&policy, true, "rm -rf app");
    }
}

#[test]
fn a_rule_holds_behind_harmless_wrappers_variables_and_redirects() {
    let folder = project();
    let policy = policy(&folder.path().join("work"), Default, "Bash(cargo test:*) Bash(cat:*) Edit(logs/**)", "");
    let harmless = "timeout 60 cargo test
        timeout -s KILL 1m nice -n 5 cargo test
        time cargo test
        CI=1 RUST_LOG='a=debug' stdbuf -oL cargo test
        cargo test < lock > logs/a 2>&1";
    assert_runs(&policy, true, harmless);
    let others = r#"timeout 60 touch x
        timeout $X cargo test
        timeout 5 cat "$X"
        timeout 5 cat ../home/dot/ssh/k
        time -o x cargo test
        time PATH=. cargo test
        PATH=. cargo test
        RUSTC_WRAPPER=x cargo test
        CI=$(touch x) cargo test
        CI=1; cargo test
        env cargo test
        cargo test &
        ls & ls
        cargo test > x"#;
    assert_runs(&policy, false, others);
}

#[test]
fn reports_on_the_machine_run_unless_they_show_variables_or_act() {
    let folder = project();
    let policy = policy(&folder.path().join("work"), Plan, "", "");
    assert_runs(
        &policy,
        true,
        "python3 --version\n ps aux | grep x\n pgrep -f x\n lsof -i :80\n df -h .\n timeout 5 ls",
    );
    assert_runs(
        &policy,
        false,
        "python3 x --version\n ps auxe\n ps -ef -o args\n pgrep x --signal 9\n hostname x\n ss -K",
    );
}

#[test]
fn xargs_reads_only_names_that_a_listing_of_the_workspace_gives() {
    let folder = project();
    let work = folder.path().join("work");
    let open = policy(&work, Default, "", "");
    let listed = "find . -name '*.rs' | xargs head -1\n git ls-files -z | xargs -0 grep -n x";
    assert_runs(&open, true, listed);
    let others = "echo ../home/dot/ssh/k | xargs head
        find . -printf '../x' | xargs head
        find . || xargs head
        find . | xargs head < lock
        find . | xargs -a lock head
        find . | xargs sort
        find . | xargs rm";
    assert_runs(&open, false, others);
    assert_runs(&policy(&work, Default, "", "Read(.env)"), false, listed);

    symlink("../home/dot/ssh/k", work.join("key")).unwrap();
    assert_runs(&open, false, listed);
    assert_runs(&open, true, "find . -type f | xargs wc -l");
    std::fs::create_dir(work.join("a ..")).unwrap();
    assert_runs(&open, false, "find . -type f | xargs wc -l");
}
