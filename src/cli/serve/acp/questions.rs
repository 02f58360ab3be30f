//! Puts a turn's questions to the editor's user. Whatever is not a clear yes is a no.

use agent_client_protocol_schema::v1::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, ToolCall, ToolCallContent, ToolCallUpdate, ToolCallUpdateFields,
};
use qport::PermissionRequest;
use qport::turn::QuestionRequest;

use super::content::fenced;
use super::rpc::Editor;
use crate::cli::render::joined;

const ONCE: &str = "allow";
const ALWAYS: &str = "always";
const REJECT: &str = "reject";

/// The ID of the chosen option.
async fn choice(editor: &Editor, call: ToolCallUpdate, options: Vec<PermissionOption>) -> Option<String> {
    let request = RequestPermissionRequest::new(editor.session.clone(), call, options);
    match editor.ask::<RequestPermissionResponse>("session/request_permission", request).await?.outcome {
        RequestPermissionOutcome::Selected(selected) => Some(selected.option_id.to_string()),
        _ => None,
    }
}

pub(super) async fn permit(editor: Editor, mut shown: ToolCall, request: PermissionRequest) {
    // The user must see all that they approve. A title may be cut, a diff shows one of many replacements,
    // and a large file that is replaced looks new.
    let hides_old_text = |content: &ToolCallContent| matches!(content, ToolCallContent::Diff(diff) if diff.old_text.is_none() && diff.path.exists());
    if request.call.tool_input["replace_all"] == true || shown.content.iter().all(hides_old_text) {
        shown.content.push(fenced(&request.preview).into());
    }
    shown.content.extend(request.reason.as_ref().map(|reason| format!("This is asked because {reason}.").into()));
    let always = || {
        PermissionOption::new(
            ALWAYS,
            format!("Allow {} in this session", joined(&request.rules)),
            PermissionOptionKind::AllowAlways,
        )
    };
    let options = [
        Some(PermissionOption::new(ONCE, "Allow", PermissionOptionKind::AllowOnce)),
        (!request.rules.is_empty()).then(always),
        Some(PermissionOption::new(REJECT, "Reject", PermissionOptionKind::RejectOnce)),
    ];
    match choice(&editor, shown.into(), options.into_iter().flatten().collect()).await.as_deref() {
        Some(ONCE) => request.allow(),
        Some(ALWAYS) => request.allow_always(),
        _ => request.deny(),
    }
}

/// Every editor can show a request for permission, so each suggested answer becomes one of its options.
pub(super) async fn answer(editor: Editor, request: QuestionRequest) {
    let mut answers = Vec::new();
    for question in &request.questions {
        let call = ToolCallUpdate::new(
            request.call.tool_use_id.clone(),
            ToolCallUpdateFields::new().title(question.text.clone()),
        );
        let offered = question.options.iter().enumerate();
        let offered = offered.map(|(index, option)| {
            PermissionOption::new(index.to_string(), &option.label, PermissionOptionKind::AllowOnce)
        });
        let options =
            offered.chain([PermissionOption::new(REJECT, "Skip", PermissionOptionKind::RejectOnce)]).collect();
        let chosen =
            choice(&editor, call, options).await.and_then(|id| question.options.get(id.parse::<usize>().ok()?));
        let Some(chosen) = chosen else { return };
        answers.push(vec![chosen.label.clone()]);
    }
    request.answer(answers);
}
