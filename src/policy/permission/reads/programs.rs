//! The programs that only read, and the arguments with which they would do more.

use std::sync::LazyLock;

use regex::Regex;

use crate::policy::permission::command_pattern::FIND_WRITERS;
use crate::policy::permission::possible_commands::FIND_RUNNERS;

/// What a program does with the files that it is given.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// Its arguments are only text.
    Nothing,
    /// It shows names and sizes.
    Names,
    /// It shows contents, and refuses a folder.
    Contents,
    /// It shows the contents of all that is below a folder.
    Trees,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Program {
    names: &'static str,
    pub uses: Use,
    /// The options that write, run a program, follow links or name further files: their letters, and their long names.
    forbidden: (&'static str, &'static str),
    /// Whether an argument that names no file may be a pattern.
    pub takes_patterns: bool,
}

impl Program {
    pub(super) const fn new(names: &'static str, uses: Use, letters: &'static str, long: &'static str) -> Self {
        Self { names, uses, forbidden: (letters, long), takes_patterns: false }
    }

    pub(super) const fn with_patterns(self) -> Self {
        Self { takes_patterns: true, ..self }
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        self.names.split(' ').any(|known| known == name)
    }

    pub(super) fn forbids(&self, argument: &str) -> bool {
        let (letters, long_names) = self.forbidden;
        match (argument.strip_prefix("--"), argument.strip_prefix('-')) {
            // Many programs take any start of a long name.
            (Some(long), _) => {
                let given = long.split('=').next().unwrap_or_default();
                !given.is_empty() && long_names.split(' ').any(|name| name.starts_with(given))
            }
            (_, Some(cluster)) => cluster.contains(|letter| letters.contains(letter)),
            _ => false,
        }
    }
}

const PROGRAMS: [Program; 19] = [
    Program::new(
        "basename dirname echo expr false id nproc printf pwd seq sleep tr true type uname which whoami",
        Use::Nothing,
        "",
        "",
    ),
    Program::new("date", Use::Nothing, "frs", "file reference set"),
    Program::new("readlink realpath stat test", Use::Names, "", ""),
    Program::new("ls", Use::Names, "L", "dereference"),
    Program::new("du", Use::Names, "LX", "dereference files0-from"),
    Program::new("tree", Use::Names, "loR", "fromfile fromtabfile"),
    Program::new("find", Use::Names, "", "").with_patterns(),
    Program::new("cat cmp column comm cut expand fmt fold head nl od paste rev tac tail uniq", Use::Contents, "", ""),
    Program::new("base64", Use::Contents, "io", "input output"),
    Program::new("hexdump", Use::Contents, "f", "format-file"),
    Program::new("wc", Use::Contents, "", "files0-from"),
    Program::new("md5sum sha1sum sha256sum sha512sum", Use::Contents, "c", "check"),
    Program::new("sort", Use::Contents, "oT", "compress-program files0-from output temporary-directory"),
    Program::new("file", Use::Contents, "CfmMpzZ", "compile files-from magic-file preserve-date uncompress-noreport"),
    Program::new("diff", Use::Contents, "lrX", "from-file paginate recursive to-file"),
    Program::new("sed", Use::Contents, "", "").with_patterns(),
    Program::new("jq", Use::Contents, "fL", "from-file library-path run-tests").with_patterns(),
    Program::new("egrep fgrep grep", Use::Trees, "fRS", "dereference-recursive").with_patterns(),
    Program::new("rg", Use::Trees, "fLz", "follow hostname-bin pre search-zip").with_patterns(),
];

/// The options with which `find` runs a program, writes, follows links, or takes a path that looks like an option.
const FIND_FORBIDDEN: [&[&str]; 3] = [&FIND_RUNNERS, &FIND_WRITERS, &["-L", "-follow", "-f"]];

/// Scripts that only print lines, or substitute in them. Others can write files and run commands.
static PRINTING_SED_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?:[^/\\\n\[]|\\[^\nc\[]|\[\^?[A-Za-z0-9_ ,-]+\])*";
    let address = format!(r"(?:\+?[0-9]+|\$|/{pattern}/)");
    let command = format!(r"(?:{address}(?:,{address})?)? ?(?:[dpq=]|s/{pattern}/(?:[^/\\\n\[]|\\[^\nc])*/[gIp0-9]*)");
    Regex::new(&format!("^{command}(?:; ?{command})*;?$")).expect("the pattern is fixed")
});

pub(in crate::policy::permission) fn is_plain_sed_script(script: &str) -> bool {
    PRINTING_SED_SCRIPT.is_match(script)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    PROGRAMS.iter().flat_map(|program| program.names.split(' '))
}

/// The program of this name, if it only reads with these arguments.
pub(super) fn reading_program(name: &str, arguments: &[&str]) -> Option<Program> {
    let program = *PROGRAMS.iter().find(|program| program.is_called(name))?;
    let operands = || arguments.iter().filter(|word| **word == "-" || !word.starts_with('-'));
    let is_understood = match name {
        // Any other operand sets the clock.
        "date" => operands().all(|word| word.starts_with('+')),
        // A second file is written.
        "uniq" => {
            operands().count() <= 1
                && !arguments.contains(&"--")
                && arguments.iter().rev().skip(1).all(|word| word.starts_with('-'))
        }
        // Other forms of these two can set a variable, or evaluate an index.
        "printf" => {
            arguments.first().is_some_and(|format| !format.starts_with('-') && !format.replace("%s", "").contains('%'))
        }
        "test" => matches!(arguments, ["-d" | "-e" | "-f" | "-s" | "-x", _]),
        "find" => !arguments.iter().any(|word| FIND_FORBIDDEN.iter().any(|options| options.contains(word))),
        // A filter can read the environment, and load files.
        "jq" => !arguments
            .iter()
            .any(|word| ["env", "ENV", "import", "include", "modulemeta"].iter().any(|name| word.contains(name))),
        "sed" => {
            let mut rest = arguments.iter().skip_while(|word| ["-n", "-E", "-r", "-nE", "-En"].contains(word));
            rest.next().is_some_and(|script| is_plain_sed_script(script)) && rest.all(|word| !word.starts_with('-'))
        }
        _ => true,
    };
    let may_recurse = |word: &&str| Program::new("", Use::Trees, "dr", "directories recursive").forbids(word);
    let is_flat_search = name.ends_with("grep") && !arguments.iter().any(may_recurse);
    let program = if is_flat_search { Program { uses: Use::Contents, ..program } } else { program };
    (is_understood && !arguments.iter().any(|word| program.forbids(word))).then_some(program)
}
