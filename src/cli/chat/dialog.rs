//! A question that the turn waits on, as a menu.

use std::collections::BTreeSet;

use console::style;
use crossterm::event::KeyCode::{Char, Enter, Esc};
use qport::turn::{Question, QuestionRequest};
use qport::{Config, Controls, PermissionMode, PermissionRequest};

use crate::cli::render::wrap::wrapped;
use crate::cli::render::{Markdown, diff_lines, joined, permission_heading, previews_diff};
use crate::cli::screen::{Choice, Console, Editor, Frame, Input, Menu};
use crate::cli::terminal::{Label, inert, inert_line};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Approval {
    Once,
    AllEdits,
    ForSession,
    Saved,
    Refused,
}

enum Subject {
    Permission {
        request: Box<PermissionRequest>,
        approvals: Vec<Approval>,
    },
    Questions {
        request: Box<QuestionRequest>,
        answers: Vec<Vec<String>>,
        ticked: BTreeSet<usize>,
    },
    /// The answers to several questions, before they are sent.
    Review {
        request: Box<QuestionRequest>,
        answers: Vec<Vec<String>>,
    },
}

pub(super) struct Dialog {
    subject: Subject,
    menu: Menu,
    /// The reason for a refusal, or an answer that the menu does not have.
    own_words: Option<Editor>,
}

enum Reply {
    Row(usize),
    Words(String),
}

impl Dialog {
    /// Prints all that is to be approved, however long.
    pub(super) fn permission(request: PermissionRequest, mode: PermissionMode, console: &mut Console) -> Self {
        let is_diff = previews_diff(&request);
        let subject = if is_diff { &request.call.summary } else { &request.call.tool_name };
        console.print_line(format_args!("\n{}", style(permission_heading(&request, subject)).bold()));
        console.print(&match request.call.tool_name.as_str() {
            "ExitPlanMode" => Markdown::of(&request.preview),
            _ if is_diff => diff_lines(&request.preview, usize::MAX),
            // A carriage return is part of a command, though it would not show.
            _ => inert(&request.preview.replace('\r', "␍")).lines().map(|line| format!("    {line}\n")).collect(),
        });

        let rules = inert_line(&joined(&request.rules));
        let is_plain_edit = is_diff && rules.starts_with("Edit(./") && mode == PermissionMode::Default;
        let lasting = match is_plain_edit {
            true => (Approval::AllEdits, "Yes, and all edits in this session".to_owned()),
            false => (Approval::ForSession, format!("Yes, and {rules} in this session")),
        };
        let lasting = [lasting, (Approval::Saved, format!("Yes, and save {rules} for this project"))];
        let for_plan = (Approval::AllEdits, "Yes, and accept its edits".to_owned());
        let (approvals, rows) = [(Approval::Once, "Yes".to_owned())]
            .into_iter()
            .chain((request.call.tool_name == "ExitPlanMode").then_some(for_plan))
            .chain(lasting.into_iter().filter(|_| !rules.is_empty()))
            .chain([(Approval::Refused, "No, and tell Claude why".to_owned())])
            .unzip();
        let subject = Subject::Permission { request: Box::new(request), approvals };
        Self { subject, menu: Menu::numbered(rows), own_words: None }
    }

    pub(super) fn questions(request: QuestionRequest) -> Option<Self> {
        Self::next_question(request, Vec::new())
    }

    fn next_question(request: QuestionRequest, answers: Vec<Vec<String>>) -> Option<Self> {
        let Some(question) = request.questions.get(answers.len()) else {
            if answers.len() > 1 {
                let menu = Menu::numbered(vec!["Send these answers".to_owned(), "Answer again".to_owned()]);
                return Some(Self {
                    subject: Subject::Review { request: Box::new(request), answers },
                    menu,
                    own_words: None,
                });
            }
            request.answer(answers);
            return None;
        };
        let menu = Menu::numbered(question_rows(question, &BTreeSet::new()));
        let ticked = BTreeSet::new();
        Some(Self {
            subject: Subject::Questions { request: Box::new(request), answers, ticked },
            menu,
            own_words: None,
        })
    }

    pub(super) fn select_first(&mut self) {
        self.menu.selected = 0;
    }

    pub(super) fn is_taking_words(&self) -> bool {
        self.own_words.is_some()
    }

    /// Whether the selected row asks for the user's own words. That is the last of a menu.
    pub(super) fn offers_words(&self) -> bool {
        self.menu.selected + 1 == self.menu.rows.len() && !matches!(self.subject, Subject::Review { .. })
    }

    /// Whether the selected row is a box, which Space ticks.
    pub(super) fn offers_tick(&self) -> bool {
        let Subject::Questions { request, answers, .. } = &self.subject else { return false };
        let question = &request.questions[answers.len()];
        question.allows_several && self.menu.selected < question.options.len()
    }

    /// Returns the dialog that is still open.
    pub(super) fn press(mut self, input: &Input, host: (&Controls, &Config), console: &mut Console) -> Option<Self> {
        let starts_words = matches!(input, Input::Key(Char('\0'..='0' | ':'..)) | Input::Paste(_));
        if starts_words && self.offers_words() {
            self.own_words.get_or_insert_default();
        }
        let needs_words = matches!(self.subject, Subject::Questions { .. });
        let offers_tick = self.offers_tick();
        let reply = match (&mut self.own_words, input) {
            (None, Input::Key(Char(' '))) if offers_tick => Some(Reply::Row(self.menu.selected)),
            (Some(words), Input::Key(Enter)) if needs_words && words.text().trim().is_empty() => None,
            (Some(words), Input::Key(Enter)) => Some(Reply::Words(words.text().trim().to_owned())),
            (Some(_), Input::Key(Esc)) => return Some(Self { own_words: None, ..self }),
            (Some(words), _) => {
                words.edit(input);
                None
            }
            (None, _) => match self.menu.press(input) {
                Some(Choice::Row(_)) if self.offers_words() => {
                    return Some(Self { own_words: Some(Editor::default()), ..self });
                }
                Some(Choice::Row(row)) => Some(Reply::Row(row)),
                _ => None,
            },
        };
        match reply {
            Some(reply) => self.take(reply, host, console),
            None => Some(self),
        }
    }

    fn take(mut self, reply: Reply, host: (&Controls, &Config), console: &mut Console) -> Option<Self> {
        match (self.subject, reply) {
            (Subject::Permission { request, .. }, Reply::Words(reason)) if reason.is_empty() => request.deny(),
            (Subject::Permission { request, .. }, Reply::Words(reason)) => request.deny_because(reason),
            (Subject::Permission { request, approvals }, Reply::Row(row)) => {
                if let Some(notice) = approve(*request, approvals[row], host) {
                    console.print_line(notice);
                }
            }
            (Subject::Review { request, answers }, Reply::Row(0)) => request.answer(answers),
            (Subject::Review { request, .. }, _) => return Self::questions(*request),
            (Subject::Questions { request, mut answers, mut ticked }, reply) => {
                let question = &request.questions[answers.len()];
                let label = |row: &usize| question.options[*row].label.clone();
                let answer: Vec<_> = match reply {
                    Reply::Row(row) if question.allows_several && row < question.options.len() => {
                        ticked = &ticked ^ &BTreeSet::from([row]);
                        self.menu.rows = question_rows(question, &ticked);
                        return Some(Self { subject: Subject::Questions { request, answers, ticked }, ..self });
                    }
                    Reply::Row(_) if question.allows_several && ticked.is_empty() => vec!["None of these".to_owned()],
                    Reply::Row(_) if question.allows_several => ticked.iter().map(label).collect(),
                    Reply::Row(row) => vec![label(&row)],
                    Reply::Words(words) => ticked.iter().map(label).chain([words]).collect(),
                };
                let asked = style(inert_line(&question.text)).bold();
                console.print_line(format_args!("\n{asked} {}", inert_line(&answer.join(", "))));
                answers.push(answer);
                return Self::next_question(*request, answers);
            }
        }
        None
    }

    pub(super) fn frame(&self, has_focus: bool, (rows, columns): (usize, usize)) -> Frame {
        let title = match &self.subject {
            Subject::Permission { .. } => "Allow?".to_owned(),
            Subject::Review { .. } => "Are the answers above right?".to_owned(),
            Subject::Questions { request, answers, .. } => inert_line(&request.questions[answers.len()].text),
        };
        let keys = if has_focus { "Enter chooses · Esc stops the turn" } else { "↓ to answer" };
        let mut lines = wrapped(&format!("{} {}", style(title).bold(), style(keys).dim()), "", columns - 1);
        // A rule must be read whole before it is agreed to.
        lines.extend(self.menu.lines(has_focus).iter().flat_map(|line| wrapped(line, "     ", columns - 1)));
        let words = self.own_words.as_ref().map(|words| words.frame("     ", columns - 7, rows / 3));
        Frame { lines, cursor: None }.above(words.unwrap_or_default())
    }
}

fn question_rows(question: &Question, ticked: &BTreeSet<usize>) -> Vec<String> {
    let options = question.options.iter().enumerate().map(|(row, option)| {
        let tick = if !question.allows_several {
            ""
        } else if ticked.contains(&row) {
            "[x] "
        } else {
            "[ ] "
        };
        format!("{tick}{}  {}", inert_line(&option.label), style(inert_line(&option.description)).dim())
    });
    options.chain(question.allows_several.then(|| "Done".to_owned())).chain(["In my own words".to_owned()]).collect()
}

/// Returns what the user should know of it.
fn approve(request: PermissionRequest, approval: Approval, (controls, config): (&Controls, &Config)) -> Option<String> {
    let outcome = match approval {
        Approval::AllEdits => controls.set_mode(PermissionMode::AcceptEdits).map(|()| None),
        Approval::Saved => config.save_allow_rules(&request.rules).map(|is_trusted| {
            let caveat = if is_trusted { "" } else { "; later chats obey that file after `qport trust`" };
            Some(Label::Note.on(&format!("saved in .claude/settings.local.json{caveat}")))
        }),
        _ => Ok(None),
    };
    if matches!(approval, Approval::ForSession | Approval::Saved) {
        request.allow_always()
    } else {
        request.allow()
    }
    outcome.unwrap_or_else(|error| Some(Label::Warning.on(&error.to_string())))
}
