//! What lasts from one command to the next: the working folder, the variables that hooks set, and background jobs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::policy::permission::Policy;
use crate::session::{JobMark, Settings, ShellFolder};
use crate::tools::{JobState, Jobs, Profile};
use crate::workspace::Workspace;

/// Clones share everything.
#[derive(Debug, Clone, Default)]
pub(super) struct Shell {
    pub jobs: Jobs,
    pub profile: Profile,
    setup: Arc<Mutex<Vec<String>>>,
}

impl Shell {
    /// A subagent has the same variables. Its jobs end with it.
    pub(super) fn for_subagent(&self) -> Self {
        Self { jobs: Jobs::default(), ..self.clone() }
    }

    /// What runs before each command.
    pub(super) fn setup(&self) -> String {
        self.setup.lock().unwrap_or_else(PoisonError::into_inner).join("\n")
    }

    pub(super) fn add_setup(&self, script: String) {
        let mut scripts = self.setup.lock().unwrap_or_else(PoisonError::into_inner);
        // The same hook runs again after each compaction.
        if !scripts.contains(&script) {
            scripts.push(script);
        }
    }

    /// Whether one of these jobs has ended by itself, unknown to the model.
    pub(super) fn has_job_news(&self, marks: &[JobMark]) -> bool {
        marks.iter().any(|mark| self.jobs.has_news(&mark.id))
    }

    /// Takes the jobs that have ended out of `marks`, and returns what the model has to be told of them.
    pub(super) fn take_job_news(&self, marks: &mut Vec<JobMark>) -> Vec<String> {
        let mut news = Vec::new();
        marks.retain(|JobMark { id, command }| {
            match self.jobs.state(id) {
                JobState::Running => return true,
                JobState::Ended(None) => {}
                JobState::Ended(Some(ending)) => news.push(format!("The job {id} ({command}) has ended: {ending}. TaskOutput has all its output, which ends:\n{}", self.jobs.last_lines(id))),
                JobState::Unknown => news.push(format!("The job {id} ({command}) is not running: it ended with the run of qport that started it. Recall {id} has its output.")),
            }
            false
        });
        news
    }
}

/// The folder in which the session's next call starts. A session's file cannot move it out of the workspace.
pub(super) fn working_folder(settings: &Settings, policy: &Policy) -> PathBuf {
    let workspace = &policy.workspace;
    let moved = settings.shell_folder.as_ref().filter(|moved| moved.from == workspace.name_of(workspace.cwd()));
    let folder = moved.map(|moved| workspace.resolve(&workspace.root().join(&moved.to)));
    folder.filter(|folder| folder.is_dir() && policy.is_inside(folder)).unwrap_or_else(|| workspace.cwd().to_owned())
}

/// Remembers a change of folder that the model knows of.
pub(super) fn move_to(folder: &Path, settings: &mut Settings, workspace: &Workspace) {
    let from = workspace.name_of(workspace.cwd());
    let to = workspace.name_of(folder);
    if let Some(knowledge) = &mut settings.model_knowledge {
        knowledge.folder.clone_from(&to);
    }
    settings.shell_folder = (from != to).then_some(ShellFolder { from, to });
}
