//! Checks, by running it, that a `claude` program behaves as scripts assume.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::program::Program;
use crate::system::text::one_line;
use crate::{Error, Result};

const RUN_TIMEOUT: Duration = Duration::from_secs(300);
/// Well above the largest minimum for caching, 4,096 tokens.
const FILLER_LINES: usize = 600;
const COUNTS: [&str; 4] = ["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

/// An assumption, whether it held, and the evidence.
pub(crate) type Observation = (&'static str, bool, String);

pub(crate) async fn run(program: &Program) -> Result<[Observation; 4]> {
    // An empty folder, so that no project's settings or files take part.
    let folder = tempfile::tempdir().map_err(Error::io("create", Path::new("a temporary folder")))?;
    let ask = async |args: &[&str], prompt: &str| ask(program, folder.path(), args, prompt).await;

    let word = format!("HERON{}", rand::random_range(10_000..100_000));
    let filler: String = (0..FILLER_LINES)
        .map(|n| format!("Filler line {n}, which only makes this long enough to be cached.\n"))
        .collect();
    let first = ask(&["json"], &format!("{filler}\nThe code word is {word}. Remember it, and reply with OK."))
        .await?
        .pop()
        .unwrap_or_default();
    let id = first["session_id"].as_str();
    let second = ask(&["json", "--resume", id.unwrap_or("none")], "What is the code word? Reply with it alone.").await;
    let second =
        second.unwrap_or_else(|error| vec![serde_json::json!({"result": error.to_string()})]).pop().unwrap_or_default();
    let partial = ask(&["stream-json", "--verbose", "--include-partial-messages"], "Count from one to five.").await?;
    let whole = ask(&["stream-json", "--verbose"], "Count from one to five.").await?;

    let deltas = |lines: &[Value]| lines.iter().filter(|line| line["event"]["delta"]["text"].is_string()).count();
    let ending = |lines: &[Value]| lines.last().map(|line| line["type"].clone()).unwrap_or_default();
    let answer = second["result"].as_str().unwrap_or_default();
    let counts = COUNTS.map(|key| format!("{key} {}", second["usage"][key]));
    Ok([
        (
            "session_id is top-level, and stable over --resume",
            id.is_some() && first["session_id"] == second["session_id"],
            format!("{}, then {}", first["session_id"], second["session_id"]),
        ),
        (
            "a code word survives a resume",
            answer.contains(&word),
            format!("told {word}, answered {:?}", one_line(answer, 120)),
        ),
        (
            "stream-json has text deltas only when asked, and ends in a result",
            deltas(&partial) > 0
                && deltas(&whole) == 0
                && [&partial, &whole].iter().all(|lines| ending(lines) == "result"),
            format!(
                "{} deltas with the flag and {} without; ended in {} and {}",
                deltas(&partial),
                deltas(&whole),
                ending(&partial),
                ending(&whole)
            ),
        ),
        (
            "usage has four counts, with cache reads on a resumed turn",
            COUNTS.iter().all(|key| second["usage"][key].is_u64()) && second["usage"][COUNTS[3]] != 0,
            counts.join(", "),
        ),
    ])
}

/// Runs `claude -p --output-format ARGS…`, and returns the JSON values that it prints, whatever their shape.
async fn ask(program: &Program, folder: &Path, args: &[&str], prompt: &str) -> Result<Vec<Value>> {
    let mut command = program.command();
    command.args(["-p", "--output-format"]).args(args).current_dir(folder);
    let failed =
        |cause: String| Error::backend(format!("{} -p failed: {}", program.path().display(), one_line(&cause, 400)));
    let output = command.output(prompt.as_bytes(), RUN_TIMEOUT).await.map_err(|error| failed(error.to_string()))?;
    let values: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map_while(Result::ok).collect();
    if output.status.success() {
        return Ok(values);
    }
    let said = values.last().and_then(|last| last["result"].as_str()).unwrap_or_default();
    Err(failed(format!("{} {said} {}", output.status, String::from_utf8_lossy(&output.stderr))))
}
