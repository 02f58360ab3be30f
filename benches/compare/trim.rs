//! How fast logs are condensed.

use crate::peers;
use crate::race::{Contender, FEW_ROUNDS, race};
use crate::table::{Figure, Target, mib, ms, row};

const LOG_BYTES: usize = 200_000_000;

type Entry = fn(usize) -> String;

/// A name, and the log's entry with a given number.
const LOGS: [(&str, Entry); 4] =
    [("tests", test), ("tests in colour", coloured_test), ("warnings", warning), ("errors", error)];

/// One test in a thousand fails.
fn test(number: usize) -> String {
    let name = format!("store::listing::tests::sorts_sessions_by_time_{number}");
    match number % 1000 {
        0 => format!(
            "test {name} ... FAILED\n---- {name} stdout ----\nthread '{name}' panicked at src/store.rs:{number}:9:\n\
             assertion `left == right` failed\n  left: {number}\n right: 0\n\n"
        ),
        _ => format!("test {name} ... ok\n"),
    }
}

fn coloured_test(number: usize) -> String {
    test(number).replace(" ok", " \x1b[32mok\x1b[0m")
}

fn warning(number: usize) -> String {
    format!(
        "warning: unused variable: `total_{number}`\n  --> src/price.rs:{number}:9\n   |\n\
         {number} |     let total_{number} = items.iter().map(|item| item.price).sum::<u64>();\n   \
         |         ^^^^^ help: if this is intentional, prefix it with an underscore: `_total_{number}`\n\n"
    )
}

/// Every line is a failure of its own, which is the most work for each byte.
fn error(number: usize) -> String {
    let kind = ["string", "Order", "undefined", "Price[]", "null"][number % 5];
    format!("src/shop/cart{number}.ts({number},7): error TS2322: Type '{kind}' is not assignable to type 'number'.\n")
}

pub(crate) fn throughput() {
    for (name, entry) in LOGS {
        let (world, mut log) = (peers::world(), String::new());
        for number in 0.. {
            log += &entry(number);
            if log.len() >= LOG_BYTES {
                break;
            }
        }
        world.write("log", log);
        let pipe = |script, proof| Contender::new(&world, &["sh", "-c", script], proof);
        let [own, floor] =
            race(FEW_ROUNDS, [pipe("cat log | qport trim", "[Condensed"), pipe("cat log | wc -l", "\n")]);
        row(
            &format!("`trim`, 200 MB of {name}"),
            &format!("{}, {}", ms(own.millis), mib(own.mebibytes)),
            &format!("`wc -l` {}", ms(floor.millis)),
            Figure { value: LOG_BYTES as f64 / 1000.0 / own.millis, unit: " MB/s", target: Target::AtLeast(200.0) },
        );
    }
}
