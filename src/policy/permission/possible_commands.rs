//! Finds all that a command line may run: behind wrappers, in nested shells, and by names that only the shell knows.
//!
//! It errs towards too much. It cannot see into script files, or into programs of other languages.

use super::shell::Script;
use super::word::{Word, WordKind};

const MAX_NESTED_SHELLS: usize = 4;
/// Within this many words of a wrapper, its own options have ended.
const MAX_WRAPPER_WORDS: usize = 32;
const MAX_SCRIPTS: usize = 256;
const MAX_WORDS: usize = 1_000_000;

/// Programs that run their arguments as a command.
#[rustfmt::skip]
const WRAPPERS: [&str; 32] = [
    "builtin", "busybox", "caffeinate", "chronic", "chroot", "chrt", "command", "coproc", "doas", "env", "exec", "fakeroot",
    "flock", "ionice", "ltrace", "nice", "nohup", "nsenter", "parallel", "prlimit", "runuser", "setpriv", "setsid", "stdbuf",
    "strace", "sudo", "taskset", "time", "timeout", "unshare", "watch", "xargs",
];
/// After `time`, `!` or `coproc`, the grammar takes the keywords of a compound command for programs. A command follows these.
const KEYWORDS_BEFORE_COMMAND: [&str; 9] = ["!", "{", "do", "elif", "else", "if", "then", "until", "while"];
/// Where it starts after these cannot be told.
const KEYWORDS_HIDING_COMMAND: [&str; 2] = ["case", "function"];
/// Wrappers whose first argument is not yet the command.
const WRAPPERS_WITH_OPERAND: [&str; 6] = ["chroot", "chrt", "coproc", "flock", "taskset", "timeout"];
/// The short options that take a value. Any option of another wrapper may.
const LETTERS_WITH_VALUE: [(&str, &str); 5] =
    [("env", "aCPSu"), ("nice", "n"), ("time", "fo"), ("timeout", "ks"), ("xargs", "adEIJLnPRSs")];
const SHELLS: [&str; 8] = ["ash", "bash", "dash", "fish", "ksh", "mksh", "sh", "zsh"];
/// These take a script as an argument after `-c`.
const EVALUATORS_AFTER_C: [&str; 5] = ["flock", "mapfile", "runuser", "script", "su"];
pub(super) const FIND_RUNNERS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
/// Git's own options that take the next word as their value.
const GIT_OPTIONS_WITH_VALUE: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

/// What a line may run. A command whose name is not a literal word may be any.
#[derive(Debug, Default)]
pub(super) struct Possibilities {
    /// The line, and the scripts that it hands to shells.
    pub scripts: Vec<Script>,
    pub commands: Vec<Vec<Word>>,
    words: usize,
}

/// The words of each command that `line` may run, as far as they are written out.
pub(crate) fn possible_commands(line: &str) -> Vec<Vec<String>> {
    let texts = |words: Vec<Word>| words.into_iter().map(|word| word.text).collect();
    Possibilities::of(line).commands.into_iter().map(texts).collect()
}

impl Possibilities {
    pub(super) fn of(line: &str) -> Self {
        let mut found = Self::default();
        found.add_script(&Word::literal(line), 0);
        found
    }

    fn add_anything(&mut self) {
        self.commands.push(vec![Word::unknown()]);
    }

    fn add_script(&mut self, text: &Word, depth: usize) {
        if depth > MAX_NESTED_SHELLS || self.scripts.len() >= MAX_SCRIPTS {
            return self.add_anything();
        }
        if text.kind == WordKind::Expanded {
            self.add_anything();
        }
        let script = Script::parse(&text.text);
        let commands = script.commands.clone();
        let inputs = script.inputs.clone();
        self.scripts.push(script);
        for words in commands {
            self.add_command(words, &inputs, depth);
        }
    }

    fn add_command(&mut self, mut words: Vec<Word>, inputs: &[Word], depth: usize) {
        let is_named = |word: &Word, name: &str| word.as_program().text == name;
        if let Some(runner) =
            words.iter().position(|word| ["xargs", "parallel", "find"].iter().any(|name| is_named(word, name)))
        {
            mark_supplied_words(&mut words, runner);
        }
        for start in starts(&words) {
            self.words += words.len();
            if self.words > MAX_WORDS || hides_command(&words[start]) {
                return self.add_anything();
            }
            let name = words[start].as_program();
            let arguments = &words[start + 1..];
            for script in scripts_run_by(&name.text, arguments, inputs) {
                self.add_script(&script, depth + 1);
            }
            if name.text == "git" {
                self.commands.push([std::slice::from_ref(&name), without_git_options(arguments)].concat());
            }
            // A rule may name the program with its folder.
            if name.is_literal() && name != words[start] {
                self.commands.push([&[Word::literal(&words[start].text)], arguments].concat());
            }
            self.commands.push([&[name], arguments].concat());
        }
    }
}

/// `xargs` adds words of its own, and it and `find` fill in a marker.
fn mark_supplied_words(words: &mut Vec<Word>, runner: usize) {
    let is_find = words[runner].as_program().text == "find";
    let marker =
        words.iter().enumerate().skip(runner).find_map(|(place, word)| match word.text.strip_prefix("-I")? {
            "" => Some((place + 1, words.get(place + 1)?.text.clone())),
            attached => Some((place, attached.to_owned())),
        });
    let (place, marker) = marker.unwrap_or((runner, "{}".to_owned()));
    for word in words.iter_mut().skip(place + 1).filter(|word| word.text.contains(&marker)) {
        *word = Word { text: word.text.replace(&marker, "$"), kind: WordKind::Expanded };
    }
    words.extend((!is_find).then(Word::unknown));
}

/// The places at which a command may start.
fn starts(words: &[Word]) -> Vec<usize> {
    let name = |place: usize| words[place].as_program().text;
    let mut starts = Vec::new();
    let mut pending = Vec::from_iter((!words.is_empty()).then_some(0));
    while let Some(start) = pending.pop() {
        if starts.contains(&start) {
            continue;
        }
        starts.push(start);
        if name(start) == "find" {
            let runs_next = |place: &usize| FIND_RUNNERS.iter().any(|runner| words[place - 1].text == *runner);
            pending.extend((start + 1..words.len()).filter(runs_next).take(MAX_WRAPPER_WORDS));
        } else if is_wrapper(&name(start)) && !only_looks_up(&words[start..]) {
            // Any word up to the first that is surely no option, no option's value and no assignment.
            let mut operands = usize::from(WRAPPERS_WITH_OPERAND.contains(&name(start).as_str()));
            for place in (start + 1..words.len()).take(MAX_WRAPPER_WORDS) {
                let is_option = |word: &Word| word.text.starts_with('-') || word.fixed_start().contains('=');
                pending.extend((!is_option(&words[place])).then_some(place));
                let is_value = may_take_value(&name(start), &words[place - 1].text);
                if !is_option(&words[place]) && !is_value && words[place].is_literal() {
                    let Some(left) = operands.checked_sub(1) else { break };
                    operands = left;
                }
            }
        }
    }
    starts
}

/// Whether a word is an option of this wrapper's that may have the next word as its value.
fn may_take_value(wrapper: &str, word: &str) -> bool {
    let Some(option) = word.strip_prefix('-') else { return false };
    let letters = LETTERS_WITH_VALUE.iter().find(|(name, _)| *name == wrapper).map(|(_, letters)| letters);
    match letters {
        _ if option.starts_with('-') => option.len() > 1 && !option.contains('='),
        // The first letter that takes a value takes the rest of the word, if there is any.
        Some(letters) => option.find(|letter| letters.contains(letter)).is_some_and(|place| place + 1 == option.len()),
        None => true,
    }
}

fn is_wrapper(name: &str) -> bool {
    WRAPPERS.contains(&name) || KEYWORDS_BEFORE_COMMAND.contains(&name)
}

fn hides_command(word: &Word) -> bool {
    // The grammar joins a group's brace with one that follows it.
    KEYWORDS_HIDING_COMMAND.contains(&word.text.as_str()) || word.text.starts_with("{ ")
}

fn only_looks_up(words: &[Word]) -> bool {
    matches!(words, [name, option, ..] if name.text == "command" && ["-v", "-V"].contains(&option.text.as_str()))
}

/// The texts that a program runs as shell scripts.
fn scripts_run_by(program: &str, arguments: &[Word], inputs: &[Word]) -> Vec<Word> {
    let joined = |words: &[Word]| Word {
        text: words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "),
        kind: words.iter().map(|word| word.kind).max().unwrap_or(WordKind::Literal),
    };
    let is_option = |word: &&Word| word.text.starts_with(['-', '+']);
    let after = |letters: &[char]| {
        arguments.iter().position(|word| word.has_short_option(letters)).map(|place| &arguments[place + 1..])
    };
    let first_operand = |words: &[Word]| {
        let takes_value =
            |place: usize| place > 0 && words[place - 1].text.ends_with(['o', 'O']) && is_option(&&words[place - 1]);
        (0..words.len())
            .find(|place| !is_option(&&words[*place]) && !takes_value(*place))
            .map(|place| words[place].clone())
    };
    let is_stream =
        |file: &Word| file.text.starts_with("/dev/") || file.text.starts_with("/proc/") || file.text.starts_with('<');
    // Without a here-document, what a shell reads from its input cannot be known.
    let from_input = || if inputs.is_empty() { vec![Word::unknown()] } else { inputs.to_vec() };

    match program {
        "alias" => arguments
            .iter()
            .map(|word| Word { text: word.text.split_once('=').unwrap_or_default().1.to_owned(), ..*word })
            .collect(),
        "trap" => first_operand(arguments).into_iter().collect(),
        "watch" => arguments.iter().filter(|word| !is_option(word)).cloned().collect(),
        "eval" => vec![joined(arguments.strip_prefix(&[Word::literal("--")]).unwrap_or(arguments))],
        "env" => {
            let is_split = |word: &Word| word.has_short_option(&['S']) || word.text.starts_with("--split-string");
            let split = arguments.iter().position(is_split);
            let option = |text: &str| {
                text.trim_start_matches("--split-string")
                    .trim_start_matches(['-', 'i', 'v'])
                    .trim_start_matches(['S', '='])
                    .to_owned()
            };
            split
                .map(|place| joined(&arguments[place..]))
                .map(|word| Word { text: format!("env {}", option(&word.text)), ..word })
                .into_iter()
                .collect()
        }
        "source" | "." if arguments.first().is_some_and(is_stream) => from_input(),
        _ if SHELLS.contains(&program) => match (after(&['c']), first_operand(arguments)) {
            (Some(rest), _) => first_operand(rest).into_iter().collect(),
            _ if arguments.iter().any(|word| ["--version", "--help"].contains(&word.text.as_str())) => Vec::new(),
            (None, Some(file)) if !is_stream(&file) && after(&['s']).is_none() && file.text != "$" => Vec::new(),
            _ => from_input(),
        },
        _ if EVALUATORS_AFTER_C.contains(&program) => after(&['c', 'C']).and_then(first_operand).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// `git -C dir push` is `git push`.
fn without_git_options(mut arguments: &[Word]) -> &[Word] {
    while let Some(option) = arguments.first().filter(|word| word.text.starts_with('-')) {
        let taken = if GIT_OPTIONS_WITH_VALUE.contains(&option.text.as_str()) { 2 } else { 1 };
        arguments = arguments.get(taken..).unwrap_or_default();
    }
    arguments
}
