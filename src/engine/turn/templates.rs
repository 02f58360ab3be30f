//! Turns a command or a skill into text, and lets its rules and its model hold for the turn.

use std::sync::Arc;

use serde_json::json;

use super::aside::Aside;
use super::forked::Fork;
use super::parts::Turn;
use crate::backend::model::ModelClient;
use crate::error::Input;
use crate::policy::permission::Access;
use crate::policy::permission::shell::simple_commands;
use crate::session::context::SKILL_FOLDER;
use crate::session::{Block, Content};
use crate::system::blocking::unblock;
use crate::system::text::{cap, one_line};
use crate::tools::route::{Piece, Template, skill};
use crate::tools::{NO_OUTPUT, Outcome};
use crate::{Error, Result, WarningKind};

/// A template that is filled in.
#[derive(Default)]
pub(super) struct Expansion {
    pub text: String,
    /// The text without the output of commands. An `@` in that output names no file.
    pub own_words: String,
}

/// It is [`Error::Invalid`] if the template cannot be used, or one of its commands fails or is refused.
pub(super) async fn expand(turn: &mut Turn<'_>, name: &str, template: &Template, arguments: &str) -> Result<Expansion> {
    if let Some(fault) = &template.fault {
        return Err(Error::invalid(Input::Command, format!("cannot use /{name}: {fault}; correct its file")));
    }
    let needs_agent = template.agent.as_ref().filter(|agent| *agent != Access::GENERAL_AGENT);
    if let Some(agent) = needs_agent.filter(|_| Fork::agent_for(template, turn).is_none()) {
        let cause =
            format!("/{name} is to run as the agent {agent}, which only a main session on the api backend can start");
        return Err(Error::invalid(Input::Command, cause));
    }
    adopt_settings(turn, name, template)?;
    let workspace = turn.setup.workspace.clone();
    let mut variables = vec![
        ("CLAUDE_SESSION_ID", turn.recorder.session().id().to_string()),
        ("CLAUDE_PROJECT_DIR", workspace.root().display().to_string()),
    ];
    variables.extend(template.skill_folder().map(|folder| ("CLAUDE_SKILL_DIR", folder.display().to_string())));
    let runs_commands = template.is_trusted && !workspace.customisation.skips_embedded_commands;

    let mut expansion = Expansion::default();
    for piece in template.fill(arguments, &variables) {
        match piece {
            Piece::Text(text) => {
                let text = turn.redaction.apply(&text);
                expansion.own_words += &text;
                expansion.text += &text;
            }
            Piece::Command(line) if runs_commands => {
                expansion.text += &output_of(&mut turn.aside(), name, line).await?
            }
            Piece::Command(line) => expansion.text += &turn.redaction.apply(&format!("!`{line}` (not run)")),
        }
    }
    expansion.text = expansion.text.trim().to_owned();
    expansion.text.extend(template.skill_folder().map(|folder| format!("{SKILL_FOLDER}{}.", folder.display())));
    Ok(expansion)
}

fn adopt_settings(turn: &mut Turn<'_>, name: &str, template: &Template) -> Result<()> {
    if !template.is_trusted {
        turn.recorder.warn(WarningKind::Untrusted, format!("/{name} is only text until you trust it"));
    }
    if let Some(model) =
        template.model.as_ref().filter(|_| template.is_trusted && Fork::agent_for(template, turn).is_none())
    {
        turn.model.switch(model, &mut turn.compactor, &mut turn.recorder)?;
    }
    let mut rules = turn.setup.permissions.for_turn();
    rules.disallowed.extend(template.disallowed.iter().cloned());
    if template.is_trusted && turn.setup.config.guards.only_allow_rules.is_none() {
        rules.allowed.extend(template.allowed.iter().cloned());
        // The user's own skills lie outside the workspace. A project's must not open up what a link leads to.
        let own_folder = template.skill_folder().filter(|folder| !folder.starts_with(turn.setup.workspace.boundary()));
        let real = own_folder.map(|folder| turn.setup.workspace.resolve(folder).display().to_string());
        rules.allowed.extend(real.and_then(|folder| format!("Read(/{}/**)", globset::escape(&folder)).parse().ok()));
    }
    Ok(())
}

async fn output_of(aside: &mut Aside<'_, '_>, name: &str, line: String) -> Result<String> {
    let result = aside.run("Bash", json!({"command": line})).await?;
    let output = result.content.text();
    // For these, exit code 1 is an answer: nothing found, or a difference.
    let answers_with_1 =
        |words: &Vec<String>| words.first().is_some_and(|name| ["grep", "rg", "diff"].contains(&name.as_str()));
    let answer =
        output.strip_prefix("Exit code 1\n").filter(|_| simple_commands(&line).last().is_some_and(answers_with_1));
    if result.is_error && answer.is_none() && !aside.contexts.cancel.is_cancelled() {
        let line = one_line(&aside.contexts.redaction.apply(&line), 200);
        let output = one_line(&output, 1000);
        return Err(Error::invalid(Input::Command, format!("/{name} needs the output of `{line}`: {output}")));
    }
    Ok(Some(answer.unwrap_or(&output)).filter(|output| *output != NO_OUTPUT).unwrap_or_default().to_owned())
}

/// The result of the `Skill` call `id`.
pub(super) async fn load_skill(
    turn: &mut Turn<'_>,
    model: &Arc<dyn ModelClient>,
    id: &str,
    name: String,
    arguments: &str,
) -> Result<Outcome> {
    let workspace = turn.setup.workspace.clone();
    let wanted = name.clone();
    let Some(template) = unblock(move || skill(&workspace, &wanted)).await else {
        return Ok(Outcome::error(format!("There is no skill {name:?}. Use a name that the system prompt lists.")));
    };
    let Expansion { text, own_words } = match expand(turn, &name, &template, arguments).await {
        Err(error @ (Error::Invalid { .. } | Error::Forbidden { .. })) => return Ok(Outcome::error(error.to_string())),
        other => other?,
    };
    if let Some(fork) = Fork::of(&name, &template, &text, turn) {
        return fork.run(turn, model, &format!("{id}_fork")).await;
    }
    // Half a skill is of little use, so it gets more room than other results.
    let text = Block::text(cap(&text, 2 * turn.compactor.plan().output_bytes));
    let attachments = turn.aside().attachments(&own_words).await?;
    Ok(Outcome { content: Content::Blocks([vec![text], attachments].concat()), ..Outcome::default() })
}
