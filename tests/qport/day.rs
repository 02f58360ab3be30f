//! One task from start to end, as a model that is used to Claude Code would do it.

use serde_json::json;

use crate::crashes::is_alive;
use crate::support::World;
use crate::support::mock::{bash, call, say};

#[test]
#[ignore = "needs Python"]
fn a_task_with_a_dev_server_runs_on_three_rules_and_nothing_is_denied() {
    let world = World::new();
    ["tail", "wc"].into_iter().for_each(|program| world.offer(program));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    world.write("site/index.html", "<h1>Helo</h1>");
    world.write(
        "site/serve",
        format!("#!/bin/sh\necho $$ > ../../server\nexec /usr/bin/python3 -u -m http.server {port} --bind 127.0.0.1"),
    );
    world.write("site/test", "#!/bin/sh\ngrep -q Hello index.html && echo passed");
    world.sh("chmod +x site/serve site/test; git add -A; git commit -qm Site");

    let fetch = || call("WebFetch", json!({"url": format!("http://127.0.0.1:{port}/"), "prompt": "The heading?"}));
    let mut rest = vec![
        fetch(),
        call("Edit", json!({"file_path": "index.html", "old_string": "Helo", "new_string": "Hello"})),
        fetch(),
        bash("./test 2>&1 | tail -5; git diff --stat"),
        bash(
            "git commit -am \"$(cat <<'EOF'\nMend the heading\n\nIt lacked an `l`.\nEOF\n)\" && git status -s | wc -l",
        ),
        call("TaskStop", json!({"task_id": "m9"})),
        say("Done."),
    ]
    .into_iter();
    world.mock.script([
        call("TodoWrite", json!({"todos": [{"content": "Mend the heading", "status": "in_progress"}]})),
        bash("ls -la && git status && git log --oneline | head -5"),
        bash("cd site && grep -rn Helo ."),
        call("Bash", json!({"command": "./serve", "run_in_background": true})),
    ]);
    world.mock.respond_with(move |request| {
        match request.results().iter().any(|result| result.contains("Serving HTTP")) {
            true => rest.next().unwrap(),
            false => call("TaskOutput", json!({"task_id": "m9", "timeout": 300})),
        }
    });
    let rules = "--allowedTools=Bash(./*),WebFetch(domain:127.0.0.1),Bash(git commit:*)";
    let result = world.json(&["-p", "Mend the heading", "--permission-mode=acceptEdits", rules]);

    assert_eq!((&result["result"], &result["permission_denials"]), (&json!("Done."), &json!([])));
    let results = world.mock.last().results().join("\n");
    assert_has!(results, "# Helo\n", "# Hello\n", "passed", "1 file changed", "Stopped");
    assert_lacks!(results, "ERROR");
    assert_eq!(
        world.repository().head().unwrap().peel_to_commit().unwrap().message_bytes(),
        b"Mend the heading\n\nIt lacked an `l`.\n"
    );
    assert!(!is_alive(world.read("../server").trim()));
}
