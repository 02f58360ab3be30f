//! `qport pipe`, against a fake that redraws, spins, wraps and scrolls.

use serde_json::json;

use crate::crashes::is_alive;
use crate::support::{World, fake_claude, wait_until};

/// `MODE` chooses what happens. It records its arguments and every key that it gets.
const FAKE: &str = r#"#!/usr/bin/env bash
echo "$*" > "$HOME/args"
for arg; do [ "$last" = --session-id ] && id=$arg; case $arg in *.jsonl) cat "$arg" > "$HOME/seed" ;; esac; last=$arg; done
box() { printf '%s\n─────\n❯\302\240%s\n─────\n  ? for shortcuts' "$1" "$2"; }
unbox() { printf '\r\e[4A\e[J'; }
ask() { printf '\n─────\n Do you want this?\n ❯ 1. Yes\n   2. No\n'; cat >> "$HOME/keys"; }
case $MODE in
  offline) printf ' Unable\e[9Gto\e[12Gconnect\n'; exit 1 ;;
  trust) ask ;;
  blank) cat >> "$HOME/keys" ;;
esac
printf '\e[?2004hWelcome\n'; box '' 'Try "something"'
while IFS= read -rsn1 -d "" key; do
  typed+=$key; printf %s "$key" >> "$HOME/keys"
  case $typed in *$'\e[201~') unbox; box '' typed ;; *$'\e[201~'[$'\r\n']) break ;; esac
done
unbox; printf '\n> the prompt\n\n'; box '✻ Thinking… (esc to interrupt)'
say() { unbox; printf '%b\n' "$1"; box "${2-✢ Working…}"; }
say '⏺ Bash(ls)'
[ "$MODE" = permission ] && { unbox; ask; }
say '  ⎿  one\n     two\n\n● line\e[8G1'
for n in $(seq 2 199); do
  say "  line $n"
  (( n % 50 )) || { sleep 0.15; [ "$MODE" = hang ] && { apart sh -c 'echo $$ > pid; exec sleep 600'; }; }
done
if [ "$MODE" = transcript ]; then
  mkdir -p "$HOME/.claude/projects/p"
  printf '%s\n' '{"type":"user","message":{"content":"p"}}' \
    '{"type":"assistant","message":{"id":"m","stop_reason":"end_turn","usage":{"output_tokens":42},"content":"**Exact**"}}' > "$HOME/.claude/projects/p/$id.jsonl"
fi
say "  $(printf 'wide%.0s' $(seq 80))" ''
sleep 600
"#;

fn world(mode: &str) -> World {
    let world = World::new().with("MODE", mode);
    fake_claude::install(&world, "claude", FAKE);
    world
}

fn whole_answer() -> String {
    (1..200).map(|n| format!("line {n}\n")).collect::<String>() + &"wide".repeat(80)
}

/// Bounds so long that a run which waited for one would fail by `--max`.
const PIPE: [&str; 6] = ["pipe", "--warmup=5m", "--idle=5m", "--step-delay=5m", "--max=1m", "--snapshot-interval=30ms"];

#[test]
fn a_long_answer_comes_back_whole_in_every_format() {
    let world = world("");
    let pipe = |args: &[&str]| world.ok(&[&PIPE, args].concat());
    let result = pipe(&["hi"]).json();
    assert_eq!(
        (&result["result"], &result["source"], &result["is_error"]),
        (&json!(whole_answer()), &json!("screen"), &json!(false))
    );
    assert_has!(world.read("../home/args"), format!("--session-id {}", result["session_id"].as_str().unwrap()));
    assert_eq!(pipe(&["--prompt=hi", "--format=text"]).out(), whole_answer() + "\n");
    assert_has!(pipe(&["hi", "--format=screen"]).out(), "Welcome", whole_answer().replace('\n', "\n  "));
    let turns = [
        ("user", "the prompt"),
        ("tool_call", "Bash(ls)"),
        ("tool_result", "one\ntwo"),
        ("assistant", &whole_answer()),
    ];
    assert_eq!(
        pipe(&["hi", "--format=turns"]).json(),
        json!(turns.map(|(role, text)| json!({"role": role, "text": text})))
    );
}

#[test]
fn deltas_add_up_to_the_result_and_the_transcript_is_preferred() {
    let world = world("transcript");
    let exact = world.ok(&[&PIPE[..], &["hi"]].concat()).json();
    assert_eq!(
        (&exact["result"], &exact["source"], &exact["usage"]["output_tokens"]),
        (&json!("**Exact**"), &json!("transcript"), &json!(42))
    );

    let mut lines = world.run_with_input(&[&PIPE[..], &["--stream"]].concat(), "hi").expect(0).lines();
    let result = lines.pop().unwrap();
    assert_eq!(lines.iter().map(|line| line["text"].as_str().unwrap()).collect::<String>(), result["result"]);
    assert_eq!((&result["result"], &result["usage"]["output_tokens"]), (&json!("**Exact**"), &json!(42)));
}

#[test]
fn a_prompt_cannot_act_as_keystrokes() {
    let world = world("");
    world.ok(&[&PIPE[..], &["!rm x\x1b[201~\r\x03\nnext\\"]].concat());
    assert_eq!(world.read("../home/keys").trim_end(), "\x1b[200~Prompt: !rm x [201~  \nnext\\ \x1b[201~");
}

#[test]
fn a_dialog_a_timeout_and_an_early_exit_are_errors_that_show_the_screen() {
    for (mode, flag, cause, shown) in [
        ("trust", "--warmup=1m", "only you can answer", "❯ 1. Yes"),
        ("permission", "--warmup=1m", "only you can answer", "Do you want this?"),
        ("offline", "--warmup=1m", "ended before", "Unable to connect"),
        ("blank", "--warmup=200ms", "no input line", ""),
        ("hang", "--max=4s", "not finished after 4s", "line 50"),
    ] {
        let world = world(mode);
        let result = world.run(&["pipe", "hi", flag]).expect(1).json();
        assert_has!(result["error"]["message"].as_str().unwrap(), cause, shown);
        let keys = std::fs::read_to_string(world.root.join("home/keys")).unwrap_or_default();
        assert_eq!(keys.matches(['\r', '\n']).count(), usize::from(["permission", "hang"].contains(&mode)), "{mode}");
        if mode == "hang" {
            assert!(result["result"].as_str().unwrap().ends_with("line 49\nline 50"));
            wait_until(|| !is_alive(&world.read("pid")));
        }
    }
}

#[test]
fn claude_code_is_given_the_rules_that_restrict_and_none_that_allows() {
    let world = world("");
    let rules = "disallowed_tools = ['Bash(rm:*)']\nasked_tools = ['Edit']\nallowed_tools = ['Read']";
    world.write("../home/.config/qport/config.toml", rules);
    world.ok(&["pipe", "a prompt"]);
    assert_has!(world.read("../home/args"), "--disallowedTools=Bash(rm:*)", "--disallowedTools=Edit");
    assert_lacks!(world.read("../home/args"), "Read");
}

#[test]
fn the_screen_runs_no_turn_but_its_stored_sessions_go_on() {
    let world = World::new();
    let id = world.bootstrap(&["an earlier prompt"]);
    let stored = std::fs::read_to_string(world.session_path(&id)).unwrap();
    let of_tui = stored.replace(r#""backend":"api""#, r#""backend":"tui""#);
    assert_ne!(of_tui, stored);
    world.write(".port_sessions/screen.json", of_tui);
    world.ok(&["send", "--session=screen", "go on"]);
    assert_has!(world.mock.last().text(), "an earlier prompt", "reply 1", "go on");
    assert_eq!(world.session("screen")["messages"][1]["backend"], "tui");

    world.run(&["send", "again", "--backend=tui"]).expect(2);
    assert_has!(world.with("QPORT_BACKEND", "tui").run(&["send", "again"]).expect(2).err(), "choose cli");
}

#[test]
fn the_example_in_the_docs_runs() {
    crate::examples::run_examples(Some("claude"), || world("transcript"));
}
