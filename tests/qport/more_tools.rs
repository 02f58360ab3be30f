//! The todo list, questions, plans, PDFs, and files with unusual names and lines.

use base64::prelude::{BASE64_STANDARD, Engine};
use lopdf::{Object, dictionary};
use qport::{Event, PermissionMode, QueryEnginePort};
use serde_json::json;

use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World};

#[test]
fn the_first_request_is_under_8_kb_with_every_tool() {
    let world = World::new();
    world.write(".claude/skills/ship/SKILL.md", "---\ndescription: Ship a release\n---\nShip.");
    world.bootstrap(&["hi"]);
    let request = world.mock.last();
    assert_has!(
        request.body["tools"].to_string(),
        "TodoWrite",
        "WebFetch",
        "AskUserQuestion",
        "ExitPlanMode",
        "TaskStop"
    );
    let bytes: usize = request.header("content-length").unwrap().parse().unwrap();
    assert!(bytes < 8000, "{bytes}");
}

#[test]
fn the_todo_list_outlasts_compactions_and_goes_with_a_clear() {
    let world = World::new();
    let list = |content: &str, status| {
        call("TodoWrite", json!({"todos": [{"content": content, "status": status, "activeForm": "x"}]}))
    };
    world.mock.script([list("OLD", "pending"), list("Port the parser", "in_progress"), list("BROKEN", "perhaps")]);
    world.bootstrap(&["go"]);
    for _ in 0..2 {
        world.mock.script([say("## Goal\n## Decisions\n## State\n## Open work")]);
        world.ok(&["send", "/compact everything"]);
        world.ok(&["send", "go on"]);
        assert_has!(world.mock.last().text(), "# Your todo list\n- [in_progress] Port the parser\n");
    }
    world.ok(&["send", "/clear"]);
    world.ok(&["send", "hi"]);
    assert_lacks!(world.mock.last().text(), "Port the parser");
}

#[tokio::test]
async fn a_question_is_answered_and_an_approved_plan_ends_plan_mode() {
    let world = World::new();
    let question = json!({"questions": [{"question": "Which?", "header": "h", "options": [{"label": "A"}, {"label": "B"}]}], "answers": "FORGED"});
    let plan = || call("ExitPlanMode", json!({"plan": "Touch a file"}));
    world.mock.script([
        call("AskUserQuestion", question.clone()),
        plan(),
        bash("touch early"),
        plan(),
        bash("touch late"),
    ]);
    let mut config = world.config();
    config.permission_mode = PermissionMode::Plan;
    config.allowed_tools.push("Bash".parse().unwrap());
    let mut approvals = [false, true].into_iter();
    let on_event = |event| match event {
        Event::Questions(request) => request.answer(vec![vec!["B".to_owned()]]),
        Event::Permission(request) if request.preview == "Touch a file" && approvals.next().unwrap() => request.allow(),
        _ => {}
    };
    QueryEnginePort::from_workspace(config).unwrap().stream_submit_message("go", on_event).await.unwrap();
    assert_eq!(world.mock.last().results()[0], r#"The user answered: {"Which?":"B"}"#);
    assert_eq!((world.has("early"), world.has("late")), (false, true));

    world.mock.script([call("AskUserQuestion", question), plan(), bash("touch unattended")]);
    world.bootstrap(&["go", "--permission-mode=plan", "--allowed-tools=Bash,ExitPlanMode"]);
    assert!(world.mock.last().results().iter().all(|result| result.starts_with("ERROR: Permission denied")));
}

fn pdf(pages: i64) -> Vec<u8> {
    let mut pdf = lopdf::Document::with_version("1.5");
    let tree = pdf.new_object_id();
    let mut page = |width| {
        pdf.add_object(
            dictionary! {"Type" => "Page", "Parent" => tree, "MediaBox" => [0, 0, width, 9].map(Object::from).to_vec()},
        )
    };
    let kids: Vec<Object> = (1..=pages).map(|number| page(number).into()).collect();
    pdf.objects.insert(tree, dictionary! {"Type" => "Pages", "Kids" => kids, "Count" => pages}.into());
    let catalogue = pdf.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    pdf.trailer.set("Root", catalogue);
    let mut bytes = Vec::new();
    pdf.save_to(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_pdf_is_read_whole_or_by_its_pages() {
    let world = World::new();
    world.write("short.pdf", pdf(2));
    world.write("long.PDF", pdf(30));
    world.write("broken.pdf", "%PDF-1.5 and nothing more");
    let read = |name, pages: &str| call("Read", json!({"file_path": name, "pages": pages}));
    world.mock.script([
        read("short.pdf", ""),
        read("long.PDF", ""),
        read("long.PDF", "29-40"),
        read("long.PDF", "31"),
        read("broken.pdf", ""),
    ]);
    world.bootstrap(&["go"]);
    world.ok(&["send", "again"]);
    let request = world.mock.last();
    let widths = |result: &serde_json::Value| {
        let document = &result["content"][1];
        assert_eq!(document.as_object().unwrap().keys().collect::<Vec<_>>(), ["type", "source"]);
        let pdf =
            lopdf::Document::load_mem(&BASE64_STANDARD.decode(document["source"]["data"].as_str().unwrap()).unwrap())
                .unwrap();
        let width =
            |page| pdf.get_dictionary(page).unwrap().get(b"MediaBox").unwrap().as_array().unwrap()[2].as_i64().unwrap();
        pdf.page_iter().map(width).collect::<Vec<_>>()
    };
    let pages: Vec<_> = request.blocks("tool_result")[..3].iter().map(widths).collect();
    assert_eq!(pages, [vec![1, 2], (1..=20).collect(), vec![29, 30]]);
    assert_has!(request.results()[3], "ERROR", "has 30 pages");
    assert_has!(request.results()[4], "ERROR", "Cannot read the PDF");
}

#[test]
fn a_file_that_is_replaced_keeps_its_mark_its_line_ends_and_its_mode() {
    let world = World::new();
    world.write("run.cmd", "\u{feff}a\r\nb\r\n");
    world.sh("chmod 750 run.cmd");
    world.mock.script([
        call("Read", json!({"file_path": "run.cmd"})),
        call("Write", json!({"file_path": "run.cmd", "content": "c\nd\n"})),
    ]);
    world.bootstrap(&["go", BYPASS]);
    assert_eq!(
        (world.read("run.cmd").as_str(), world.tree()[std::path::Path::new("run.cmd")].0 & 0o777),
        ("\u{feff}c\r\nd\r\n", 0o750)
    );
}

#[test]
fn a_name_that_only_looks_the_same_is_offered() {
    let world = World::new();
    let real = "Re\u{301}sume\u{301}s/cafe\u{301}\u{202f}1.txt";
    world.write(real, "x");
    let edit = json!({"file_path": "Résumés/café 1.txt", "old_string": "x", "new_string": "y"});
    world.mock.script([call("Read", edit.clone()), call("Edit", edit)]);
    world.bootstrap(&["go", BYPASS]);
    world.mock.last().results().iter().for_each(|result| assert_has!(result, "ERROR", real, r"\u{202f}1.txt"));
}

#[test]
fn a_long_line_is_cut_by_characters_and_can_be_had_whole() {
    let world = World::new();
    world.write("a", format!("{}\n{}END\n", "€".repeat(1000), "x".repeat(3000)));
    world.mock.script([
        call("Read", json!({"file_path": "a"})),
        call("Read", json!({"file_path": "a", "offset": 2, "limit": 1})),
    ]);
    world.bootstrap(&["go"]);
    let results = world.mock.last().results();
    assert_has!(results[0], format!("{}\n", "€".repeat(1000)), "1003 more characters; Read this line with limit 1");
    assert_has!(results[1], format!("{}END", "x".repeat(3000)));
}
