//! Keeps the generated parts of `docs/reference/` up to date, for the tests of the library and of the binary.

const END: &str = "<!-- end -->";

/// Checks that the part `name` of a page is `text`. With `INSTA_UPDATE=always`, it writes that part first.
pub(crate) fn assert_generated(page: &str, name: &str, text: &str) {
    let path = format!("{}/docs/reference/{page}", env!("CARGO_MANIFEST_DIR"));
    let stored = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let start = format!("<!-- generated: {name} -->");
    let (before, rest) = stored.split_once(&start).unwrap();
    let (_, after) = rest.split_once(END).unwrap();
    let wanted = format!("{before}{start}\n\n{}\n\n{END}{after}", text.trim());
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&path, wanted).unwrap();
    } else {
        assert!(stored == wanted, "{path} is out of date; run `INSTA_UPDATE=always cargo test`");
    }
}
