//! How soon the chat answers the keyboard, on an emulated screen.

use std::time::{Duration, Instant};

use crate::race::ROUNDS;
use crate::support::mock::{bash, say};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World};
use crate::table::{Figure, Target, ms, row};

/// Prints 101 MB.
const FLOOD: &str = "seq 12500000";
const FLOODS: usize = 5;
const PAUSE_BETWEEN_KEYS: Duration = Duration::from_millis(5);

fn percentile(mut times: Vec<f64>, percent: usize) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() - 1) * percent / 100]
}

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

fn time_until_shown(world: &World, args: &[&str], text: &str) -> f64 {
    let start = Instant::now();
    let mut terminal = Terminal::start(world, args);
    terminal.see(&[text]);
    let elapsed = millis_since(start);
    terminal.type_keys("\x04");
    assert_eq!(terminal.exit_code(), 0);
    elapsed
}

/// Types a letter or takes it back, and waits for the cursor to follow.
fn time_of_a_key(terminal: &mut Terminal, number: usize) -> f64 {
    std::thread::sleep(PAUSE_BETWEEN_KEYS);
    let ((key, column), start) = ([("x", 3), ("\x7f", 2)][number % 2], Instant::now());
    terminal.type_keys(key);
    terminal.until("the echo", |screen| !screen.hide_cursor() && screen.cursor_position().1 == column);
    millis_since(start)
}

pub(crate) fn latency() {
    let world = World::new();
    world.bootstrap(&["hi"]);
    let median =
        |args: &[&str], text| percentile((0..ROUNDS).map(|_| time_until_shown(&world, args, text)).collect(), 50);
    let (new, resumed, floor) = (median(&[], "context "), median(&["-c"], "context "), median(&["--version"], "qport"));
    row(
        "A chat's first prompt",
        &format!("{} new, {} resumed", ms(new), ms(resumed)),
        &format!("`qport --version` {}", ms(floor)),
        Figure { value: new.max(resumed), unit: " ms", target: Target::AtMost(50.0) },
    );

    let mut terminal = Terminal::start(&world, &[BYPASS]);
    terminal.see(&["context "]);
    let (idle, mut busy) = ((0..200).map(|number| time_of_a_key(&mut terminal, number)).collect(), Vec::new());
    for round in 0..FLOODS {
        let end = format!("Flood {round} is over.");
        world.mock.script([bash(FLOOD), say(&end)]);
        terminal.type_keys("go\r");
        terminal.see(&["• Bash(seq"]);
        while !terminal.screen().contents().contains(&end) {
            busy.extend([0, 1].map(|number| time_of_a_key(&mut terminal, number)));
        }
        terminal.see(&["12500000"]);
    }
    let (keys, slowest, busy) = (busy.len(), percentile(busy.clone(), 100), percentile(busy, 99));
    row(
        "A key's echo while a command prints 100 MB, 99th percentile",
        &format!("{} (slowest of {keys}: {})", ms(busy), ms(slowest)),
        &format!("idle {}", ms(percentile(idle, 99))),
        Figure { value: busy, unit: " ms", target: Target::AtMost(16.0) },
    );
    terminal.type_keys("\x04");
}
