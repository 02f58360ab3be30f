//! The `Grep` tool.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch, sinks};
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::outcome::CallResult;
use super::tool::{Call, TypedTool};
use super::{files, search};
use crate::policy::permission::Access;
use crate::system::blocking::unblock;
use crate::system::text::decode;

const DEFAULT_LINES: usize = 250;
const MAX_CONTEXT_LINES: usize = 1000;
const MAX_LINE_BUFFER_BYTES: usize = 64 << 20;

/// The skipped fields are Claude Code's. They are understood if a model sends them out of habit.
#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct Grep {
    pattern: String,
    /// File or folder to search
    #[serde(default = "search::working_folder")]
    path: PathBuf,
    /// Only files that match, such as *.rs
    glob: Option<String>,
    #[serde(rename = "type")]
    #[schemars(skip)]
    file_type: Option<String>,
    /// files_with_matches (default), content or count
    #[serde(default)]
    #[schemars(with = "String")]
    output_mode: Mode,
    /// Ignore case
    #[serde(default, rename = "-i")]
    ignores_case: bool,
    #[serde(rename = "-A")]
    #[schemars(skip)]
    after: Option<usize>,
    #[serde(rename = "-B")]
    #[schemars(skip)]
    before: Option<usize>,
    /// Lines of context
    #[serde(rename = "-C", alias = "context")]
    around: Option<usize>,
    /// Most lines to return; default 250
    head_limit: Option<usize>,
    #[serde(default)]
    multiline: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    FilesWithMatches,
    Content,
    Count,
}

impl TypedTool for Grep {
    const NAME: &str = "Grep";
    const DESCRIPTION: &str =
        "Search file contents with a regular expression (ripgrep syntax). Ignored files are left out.";
    const KEYWORDS: &str = "grep search find usage occurrence reference definition pattern regex \
        suchen durchsuchen finden verwendung vorkommen muster";
}

#[async_trait]
impl Call for Grep {
    fn access(&self) -> Access {
        Access::Read(self.path.clone())
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        unblock(move || self.search(&context)).await
    }
}

impl Grep {
    fn search(&self, context: &Context) -> CallResult {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(self.ignores_case)
            .multi_line(true)
            .crlf(true)
            .dot_matches_new_line(self.multiline)
            .line_terminator((!self.multiline).then_some(b'\n'))
            .build(&self.pattern)
            .map_err(|error| error.to_string())?;
        let lines_of = |side: Option<usize>| side.or(self.around).unwrap_or(0).min(MAX_CONTEXT_LINES);
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BUFFER_BYTES))
            .multi_line(self.multiline)
            .before_context(lines_of(self.before))
            .after_context(lines_of(self.after))
            .build();

        let found = search::walk(&self.path, self.glob.as_deref(), self.file_type.as_deref(), context)?;
        let lines = found.flat_map(|path| {
            let name = search::shown(&path, context);
            let report = self.report(&path, &name, &matcher, &mut searcher, context);
            let report = report.unwrap_or_else(|error| format!("{name}: not searched: {error}"));
            report.lines().map(|line| context.redaction.apply(line)).collect::<Vec<_>>()
        });
        let max_lines = self.head_limit.map_or(DEFAULT_LINES, |limit| if limit == 0 { usize::MAX } else { limit });
        Ok(search::listing(lines, max_lines, context.output_bytes, &context.cancel))
    }

    fn report(
        &self,
        path: &Path,
        name: &str,
        matcher: &RegexMatcher,
        searcher: &mut Searcher,
        context: &Context,
    ) -> io::Result<String> {
        let mut count = 0;
        let counter = sinks::Bytes(|_, _| {
            count += 1;
            Ok(self.output_mode == Mode::Count)
        });
        searcher.search_path(matcher, path, counter)?;
        Ok(match self.output_mode {
            _ if count == 0 => String::new(),
            Mode::FilesWithMatches => name.to_owned(),
            Mode::Count => format!("{name}:{count}"),
            Mode::Content => context.redaction.excerpt(&decode(&files::read_file(path)?), |text| {
                let mut printer = Printer { name, context, text: String::new() };
                match searcher.search_slice(matcher, text.as_bytes(), &mut printer) {
                    Ok(()) if !printer.text.is_empty() => printer.text,
                    _ => format!("{name}: matches only within a redacted secret"),
                }
            }),
        })
    }
}

/// Prints lines as `grep -Hn` does.
struct Printer<'a> {
    name: &'a str,
    context: &'a Context,
    text: String,
}

impl Printer<'_> {
    fn print(&mut self, first: Option<u64>, mark: char, bytes: &[u8]) -> bool {
        for (number, line) in (first.unwrap_or(1)..).zip(String::from_utf8_lossy(bytes).lines()) {
            self.text += &format!("{}{mark}{number}{mark}{}\n", self.name, files::shortened(line, self.context));
        }
        self.text.len() <= 2 * self.context.output_bytes
    }
}

impl Sink for Printer<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.print(found.line_number(), ':', found.bytes()))
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.print(around.line_number(), '-', around.bytes()))
    }
}
