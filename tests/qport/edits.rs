//! Edits that land although the file is not quite as the model thinks: stale, typographic, in another encoding, or a notebook.

use base64::Engine;
use serde_json::{Value, json};

use crate::support::mock::{Step, bash, call, say};
use crate::support::{BYPASS, World, png};

fn read(name: &str) -> Step {
    call("Read", json!({"file_path": name}))
}

fn edit(name: &str, old: &str, new: &str) -> Step {
    call("Edit", json!({"file_path": name, "old_string": old, "new_string": new}))
}

/// Runs the calls in one turn, and returns their results.
fn results(world: &World, mode: &str, calls: impl IntoIterator<Item = Step>) -> Vec<String> {
    world.mock.script(calls.into_iter().chain([say("Done.")]));
    world.ok(&["bootstrap", "go", mode]);
    world.mock.last().results()
}

#[test]
fn an_edit_lands_after_other_lines_have_changed_but_a_write_does_not() {
    let world = World::new();
    world.write("a.txt", "one\ntwo\n");
    let write = call("Write", json!({"file_path": "a.txt", "content": "lost"}));
    let results =
        results(&world, BYPASS, [read("a.txt"), bash("echo three >> a.txt"), edit("a.txt", "one", "1"), write]);
    assert_has!(results[2], "Updated a.txt", "have changed since you read it");
    assert_has!(results[3], "Read it again");
    assert_eq!(world.read("a.txt"), "1\ntwo\nthree\n");
}

#[test]
fn an_edit_of_an_unread_file_does_not_let_a_write_replace_it() {
    let world = World::new();
    let write = call("Write", json!({"file_path": "README.md", "content": "gone"}));
    let results = results(&world, BYPASS, [edit("README.md", "Sample", "A"), edit("README.md", "A", "B"), write]);
    assert_eq!(results[..2], ["Updated README.md"; 2]);
    assert_has!(results[2], "Read it before you replace it");
}

#[test]
fn no_edit_breaks_a_notebook_or_respells_its_numbers() {
    let world = World::new();
    let cell =
        r#"{"cell_type": "code", "id": "a", "metadata": {"x": [1e-07, 123456789012345678901234]}, "source": "f(x)"}"#;
    world.write("n.ipynb", format!(r#"{{"cells": [{cell}]}}"#));
    let replace = call("NotebookEdit", json!({"notebook_path": "n.ipynb", "cell_id": "a", "new_source": "g()"}));
    let results = results(&world, BYPASS, [read("n.ipynb"), edit("n.ipynb", "f(x)", "f(\"x\")"), replace]);
    assert_has!(results[1], "would break");
    assert_has!(world.read("n.ipynb"), "[1e-07, 123456789012345678901234]", "g()");
}

#[test]
fn an_edit_that_cannot_succeed_is_not_asked_about_and_shows_nothing_of_a_file_outside() {
    let world = World::new();
    world.write("Makefile", "all:\n\tcc main.c\n");
    world.write("../outside", "all:\n\tcc private.c\n");
    let write = call("Write", json!({"file_path": "Makefile", "content": ""}));
    let calls = [edit("Makefile", "all:\n    cc main.c", "x"), write, edit("../outside", "all:\n    cc", "x")];
    let results = results(&world, "--permission-mode=default", calls);
    assert_has!(results[0], "does not occur", "1\tall:\n2\t\tcc main.c");
    assert_has!(results[1], "Read it before");
    assert_has!(results[2], "Permission denied");
    assert_lacks!(results[2], "private");
}

#[test]
fn typographic_quotes_match_and_stay_and_a_near_match_holds_no_secret() {
    let world = World::new();
    let key = format!("sk-ant-api03-{}", "aB3".repeat(30));
    world.write("a.py", format!("say('l’adresse')\r\nkey = '{key}'\r\n"));
    let calls =
        [edit("a.py", "say('l'adresse')", "show('l'adresse', 'x')"), edit("a.py", "show( 'l’adresse','x')\nkey", "")];
    let results = results(&world, BYPASS, calls);
    assert_eq!(world.read("a.py"), format!("show('l’adresse', 'x')\r\nkey = '{key}'\r\n"));
    assert_has!(results[1], "2\tkey = '[REDACTED");
}

#[test]
fn a_file_keeps_its_encoding_and_every_other_byte() {
    let utf_16 = |text: &str, to_bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
    };
    type Encoder<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let encoders: [(&str, Encoder<'_>); 5] = [
        ("Größe für Übergänge", &|text| utf_16(text, u16::to_le_bytes)),
        ("Größe für Übergänge", &|text| utf_16(text, u16::to_be_bytes)),
        ("Größe für Übergänge", &|text| encoding_rs::WINDOWS_1252.encode(text).0.into()),
        ("Размер этого файла", &|text| encoding_rs::WINDOWS_1251.encode(text).0.into()),
        ("ソースの表示を変える", &|text| encoding_rs::SHIFT_JIS.encode(text).0.into()),
    ];
    for (words, encode) in encoders {
        let world = World::new();
        world.write("a.txt", encode(&format!("{words}\r\nsize = 1\r\n")));
        let results =
            results(&world, BYPASS, [read("a.txt"), edit("a.txt", "size = 1", &format!("size = 2\n{words}"))]);
        assert_has!(results[0], format!("1\t{words}\n"));
        let expected = encode(&format!("{words}\r\nsize = 2\r\n{words}\r\n"));
        assert_eq!(std::fs::read(world.folder.join("a.txt")).unwrap(), expected, "{words}");
    }
}

#[test]
fn a_file_that_could_not_be_written_back_as_it_was_is_left_alone() {
    let world = World::new();
    world.write("latin", b"caf\xe9 cr\xe8me x");
    world.write("damaged", ["größe für übermaß x".as_bytes(), b"\xff"].concat());
    let before = world.tree();
    let results = results(&world, BYPASS, [edit("latin", "x", "→"), edit("damaged", "x", "y"), read("damaged")]);
    assert_has!(results[0], "windows-1252", "lacks a character");
    assert_has!(results[1], "not valid text");
    assert_has!(results[2], "größe für");
    assert_eq!(world.tree(), before);
}

fn notebook(cells: &[&str]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| format!("\n  {cell}")).collect();
    format!(
        "{{\n \"cells\": [{}\n ],\n \"metadata\": {{\"x\": 1e-05}},\n \"nbformat\": 4,\n \"nbformat_minor\": 5\n}}\n",
        cells.join(",")
    )
}

#[test]
fn a_notebook_is_read_as_cells_and_images_and_one_cell_is_edited() {
    let world = World::new();
    let image = base64::engine::general_purpose::STANDARD.encode(png(10, 10, 3000));
    let outputs = json!([{"text": ["drawn\n"]}, {"data": {"image/png": image}}, {"traceback": ["\u{1b}[31mKeyError"]}]);
    let plot =
        json!({"cell_type": "code", "id": "plot", "source": ["a = 1\n", "plot(a)"], "outputs": outputs}).to_string();
    let title = r##"{"cell_type": "markdown", "id": "title", "source": "# Title"}"##;
    world.write("a.ipynb", notebook(&[title, &plot]));
    let change = |mut input: Value| {
        input["notebook_path"] = json!("a.ipynb");
        call("NotebookEdit", input)
    };
    let replace = || change(json!({"cell_id": "plot", "new_source": "b = 2\nplot(b)"}));
    let shown = results(&world, BYPASS, [replace(), read("a.ipynb"), change(json!({"cell_id": "gone"})), replace()]);
    assert_has!(shown[0], "Read it before");
    assert_has!(shown[1], "[Cell title, markdown]\n# Title", "a = 1\nplot(a)", "drawn", "\nKeyError");
    assert_has!(shown[1], format!("image/png\n{image}"));
    assert_eq!(shown[1].matches(&image[..100]).count(), 1);
    assert_has!(shown[2], "no cell \"gone\"");
    let replaced = "{\n   \"cell_type\": \"code\",\n   \"execution_count\": null,\n   \"id\": \"plot\",\n   \"outputs\": [],\n   \
        \"source\": [\n    \"b = 2\\n\",\n    \"plot(b)\"\n   ]\n  }";
    assert_eq!(world.read("a.ipynb"), notebook(&[title, replaced]));

    let insert =
        |after: Value, source: &str| change(json!({"cell_id": after, "new_source": source, "edit_mode": "insert"}));
    let delete = |id: &str| change(json!({"cell_id": id, "edit_mode": "delete"}));
    let calls =
        [read("a.ipynb"), delete("title"), delete("plot"), insert(Value::Null, "last"), insert(Value::Null, "first")];
    results(&world, BYPASS, calls);
    let cells = serde_json::from_str::<Value>(&world.read("a.ipynb")).unwrap()["cells"].take();
    assert_eq!(
        (&cells[0]["source"], &cells[1]["source"], &cells[2]),
        (&json!(["first"]), &json!(["last"]), &Value::Null)
    );
    assert_ne!(cells[0]["id"], cells[1]["id"]);
}
