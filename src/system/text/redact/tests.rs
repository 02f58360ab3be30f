//! What is redacted, and what only looks as if it should be.

use super::*;

fn redact(text: &str) -> String {
    Redaction::new(true).apply(text)
}

/// Built at run time, so that no scanner takes this file for a leak.
fn filler(len: usize) -> String {
    "aB3dE6gH9k".chars().cycle().take(len).collect()
}

#[test]
fn every_shape_is_replaced_and_its_surroundings_stay() {
    let cases = [
        ("-----BEGIN PRIVATE KEY-----", format!("\\n{}\\n", filler(64)), "-----END PRIVATE KEY-----"),
        ("KEY=", format!("sk-ant-api03-{}", filler(40)), ";"),
        ("", format!("qport-key-1-{}", filler(43)), "\n"),
        ("'", format!("sk-proj-{}", filler(40)), "'"),
        ("token ", format!("ghp_{}", filler(36)), "."),
        ("", format!("glpat-{}", filler(20)), ""),
        ("id: ", format!("AKIA{}", filler(16).to_uppercase()), ""),
        ("aws_secret_access_key = ", filler(40), "\r\n"),
        ("?key=", format!("AIza{}", filler(35)), "&x"),
        ("", format!("xoxb-123-{}", filler(24)), ""),
        ("https://hooks.slack.com/services/", format!("T0/B0/{}", filler(24)), ""),
        ("", format!("sk_live_{}", filler(24)), ""),
        (":_authToken=", format!("npm_{}", filler(36)), ""),
        ("", format!("pypi-Ag{}", filler(60)), ""),
        ("", format!("hf_{}", filler(34)), ""),
        ("", format!("eyJ{0}.eyJ{0}.{0}", filler(20)), ""),
        ("Authorization: Bearer ", filler(32), "\""),
        ("postgres://app:", "p@ss:w0rd".to_owned(), "@db.example:5432/app"),
    ];
    assert_eq!(cases.len(), SHAPES.len());
    for ((before, secret, after), shape) in cases.iter().zip(&SHAPES) {
        let redacted = redact(&format!("{before}{secret}{after}"));
        assert_eq!(redacted, format!("{before}{}{after}", placeholder(shape.name)));
        assert_eq!(redact(&redacted), redacted);
        let padding = "A plain line with http://example.org in it\n".repeat(LONG_TEXT_BYTES / 20);
        let in_a_long_text = |line: &str| format!("{line}\n{padding}{line}\n{line}\n{padding}{line}");
        assert!(redact(&in_a_long_text(&format!("{before}{secret}{after}"))) == in_a_long_text(&redacted), "{secret}");
    }
}

#[test]
fn a_secret_is_found_after_whatever_a_program_prints_before_it() {
    for secret in [format!("sk-proj-{}", filler(40)), format!("hf_{}", filler(34)), format!("sk_live_{}", filler(24))] {
        for before in ["\x1b[01;31m", "\x1b[m\x1b[K", "key:\\n", "\\t", "=", "🦀"] {
            assert!(!redact(&format!("{before}{secret}")).contains(&secret), "{before:?}");
        }
    }
    let joined = format!("-----END CERTIFICATE----------BEGIN {} KEY-----\n{}\n{}\n", "PRIVATE", filler(64), filler(8));
    assert!(!redact(&joined).contains(&filler(8)));
}

#[test]
fn a_name_is_known_in_each_usual_letter_case() {
    let names = "secret_access_key Secret_Access_Key SECRET_ACCESS_KEY secretaccesskey secretAccessKey SECRETACCESSKEY";
    let headers = ["authorization: bearer", "Authorization: Basic", "AUTHORIZATION: TOKEN"].map(str::to_owned);
    for before in names.split(' ').map(|name| format!("{name} =")).chain(headers) {
        assert!(!redact(&format!("{before} {}", filler(40))).contains(&filler(40)), "{before}");
    }
}

#[test]
fn hashes_and_lookalikes_stay() {
    for text in [
        "commit 08106b0c4f1e9a7b2d3c5e6f708192a3b4c5d6e7",
        "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "task-runner-with-a-very-long-name-in-kebab-case, disk-0123456789abcdef0123456789abcdef",
        "https://example.org:8443/users/@me git@example.org:a/b.git ssh://git@example.org:22/x",
        "uses: docker://alpine:3.19@sha256:c5b1261d6d3e43071626931fc004f70149baeba2c8ec672bd4f27761f8e1ad6b",
        "flask-ant-design-admin-template, Flask-ant-Design-vue3-starter-2026, sk-admin-dashboard-for-small-teams",
        "postgres://postgres:postgres@localhost amqp://user:password@host",
        "postgres://app:${PASSWORD}@db postgres://app:<password>@db",
        "[\"http://localhost:80\",\"me@example.org\"]",
        "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") {\n    parse(pem);\n    AVeryLongIdentifierInCamelCase\n",
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn a_known_value_goes_wherever_that_harms_no_other_text() {
    let known = KnownSecrets::default();
    let redaction = Redaction::knowing(&known);
    for (name, value) in [
        ("DB_PASSWORD", "Tr0ub\"4dor&3"),
        ("OLD_TOKEN", "dor&3-and-more"),
        ("SMTP_PASS", "swordfish"),
        ("PG_PASSWORD", "postgres"),
        ("DATABASE_URL", "mysql://app:n0t-in-a-name@db/app"),
        ("GH_TOKEN", &format!("ghp_{}", filler(36))),
        ("COLOUR", "ultramarine-17"),
    ] {
        known.learn_variable(name, value);
    }
    for (text, expected) in [
        (r#"a Tr0ub"4dor&3 b {"p": "Tr0ub\"4dor&3"}"#, r##"a # b {"p": "#"}"##),
        ("Tr0ub\"4dor&3-and-more", "#"),
        ("SMTP_PASS=swordfish SMTP_PASS: 'swordfish'", "SMTP_PASS=# SMTP_PASS: '#'"),
        ("a swordfish, SMTP_PASS=swordfishes", "a swordfish, SMTP_PASS=swordfishes"),
        ("PG_PASSWORD=postgres ultramarine-17", "PG_PASSWORD=postgres ultramarine-17"),
        ("mysql -pn0t-in-a-name", "mysql -p#"),
        (&format!("ghp_{}", filler(36)), "[REDACTED:github-token]"),
    ] {
        let redacted = redaction.apply(text);
        assert_eq!(redacted, expected.replace('#', &placeholder(KNOWN)));
        assert_eq!(redaction.apply(&redacted), redacted);
    }
}

#[test]
fn a_key_is_followed_across_pieces_and_keeps_its_lines() {
    let mut redactor = Redaction::new(true).stream();
    let padding = "\n".repeat(LONG_TEXT_BYTES);
    let lines =
        ["-----BEGIN RSA PRIVATE KEY-----", &filler(64), "aB3d==", "-----END RSA PRIVATE KEY-----", &filler(64)];
    let seen: Vec<_> = lines.iter().map(|line| redactor.lines(&format!("> {line}\r\n")).into_owned()).collect();
    let hidden = "[REDACTED:private-key]";
    assert_eq!(seen, [lines[0], hidden, hidden, lines[3], lines[4]].map(|line| format!("> {line}\r\n")));

    let whole = lines.join("\n");
    let expected = [lines[0], hidden, hidden, lines[3], lines[4]].join("\n");
    for cut in whole.match_indices('\n').map(|(newline, _)| newline + 1) {
        let pieces = [format!("{padding}{}", &whole[..cut]), format!("{}{padding}", &whole[cut..])];
        assert_eq!(pieces.map(|piece| redactor.lines(&piece).into_owned()).concat().trim(), expected);
    }
}

#[test]
fn a_secret_within_a_value_is_known_and_the_rest_of_the_value_is_not() {
    for (name, value) in [
        ("SQL", "Server=db;User Id=sa;Password=#;"),
        ("JDBC_URL", "jdbc:postgresql://db/app?user=app&password=#"),
        ("STORAGE", "AccountName=files;AccountKey=#;Suffix=core"),
        ("LIBPQ", "host=db password=# port=5432"),
        ("DATABASE_URL", "postgres://app:#@db/app"),
        ("DB_PASSWORD", "${OTHER:-#}"),
    ] {
        let known = KnownSecrets::default();
        let text = value.replace('#', "Zq81k/Lmw0é==");
        known.learn_variable(name, &text);
        for (name, value) in
            [("REDIS_KEY", "jobs:queue"), ("S3_KEY", "reports/2024.csv"), ("URL", "http://db:80/app@app")]
        {
            known.learn_variable(name, value);
        }
        let redacted =
            Redaction::knowing(&known).apply(&format!(r"{text} Zq81k/Lmw0\u00e9== jobs:queue reports/2024.csv"));
        assert_eq!(redacted.replace("[REDACTED:known-secret]", "#"), format!("{value} # jobs:queue reports/2024.csv"));
    }
}

#[test]
fn nothing_in_this_project_is_redacted_but_its_examples_of_secrets() {
    // A developer's variables. Their values are all over any project.
    let known = KnownSecrets::default();
    for variable in "PG_PASSWORD=postgres ADMIN_PASSWORD=password SECRET_KEY=development USE_TOKEN=true API_TOKEN=1234 CACHE_KEY=session".split(' ') {
        let (name, value) = variable.split_once('=').unwrap();
        known.learn_variable(name, value);
    }
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut walk = ignore::WalkBuilder::new(root.join("src"));
    for name in ["tests", "docs", "examples", "README.md", "Cargo.lock"] {
        walk.add(root.join(name));
    }
    let paths = walk.build().flatten().map(ignore::DirEntry::into_path).filter(|path| !path.ends_with(file!()));
    let text: String = paths.filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    let redacted = Redaction::knowing(&known).apply(&text);
    let changed: Vec<_> =
        text.lines().zip(redacted.lines()).filter(|(old, new)| old != new).map(|(old, _)| old.trim()).collect();
    let is_example = |line: &&str| ["hunter2", "sw0rd", "EXAMPLF", "me:pw@"].iter().any(|secret| line.contains(secret));
    let (examples, others): (Vec<_>, Vec<_>) = changed.into_iter().partition(is_example);
    assert!(text.len() > 1_000_000 && !examples.is_empty());
    assert_eq!(others, [""; 0]);
}
