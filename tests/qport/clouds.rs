//! Bedrock, Vertex and Foundry, on loopback.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::official_clients::run_script;
use crate::support::mock::{Mishap, Request, bash, refuse, say};
use crate::support::{BYPASS, World, finish, site};

type Variables<'a> = &'a [(&'a str, &'a str)];

const AWS_KEY: [(&str, &str); 3] =
    [("AWS_ACCESS_KEY_ID", "test-id"), ("AWS_SECRET_ACCESS_KEY", "test-secret"), ("AWS_SESSION_TOKEN", "test-session")];

/// A world in which the switch `CLAUDE_CODE_USE_{cloud}` is on, and that cloud's address is the mock's.
pub(crate) fn on(cloud: &str, world: World, more: Variables<'_>) -> World {
    let (name, path) = match cloud {
        "BEDROCK" => ("BEDROCK", ""),
        "MANTLE" => ("BEDROCK_MANTLE", "/anthropic"),
        "VERTEX" => ("VERTEX", "/v1"),
        _ => ("FOUNDRY", "/anthropic/"),
    };
    let url = format!("{}{path}", world.mock.url);
    let world = ["BEDROCK", "MANTLE", "VERTEX", "FOUNDRY"]
        .iter()
        .fold(world, |world, other| world.with(&format!("CLAUDE_CODE_USE_{other}"), "0"));
    let world = world.with(&format!("CLAUDE_CODE_USE_{cloud}"), "1").with(&format!("ANTHROPIC_{name}_BASE_URL"), &url);
    more.iter().fold(
        world.with("ANTHROPIC_VERTEX_PROJECT_ID", "project").with("AWS_REGION", "eu-west-1"),
        |world, (name, value)| world.with(name, value),
    )
}

/// Gives the world a Google user, whose tokens last this many seconds and are numbered.
fn with_google_user(world: World, seconds: u32) -> World {
    let count = std::sync::atomic::AtomicU32::new(1);
    let token = move |_: &str| json!({"access_token": format!("token-{}", count.fetch_add(1, std::sync::atomic::Ordering::SeqCst)), "expires_in": seconds});
    let account = json!({"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c", "token_uri": site::json(token)});
    world.write("../home/.config/gcloud/application_default_credentials.json", format!("\u{feff}{account:#}"));
    world
}

#[test]
fn a_session_changes_provider_and_each_gets_its_own_name_for_the_model() {
    let mut world = with_google_user(World::new(), 3600).with("ANTHROPIC_API_KEY", "direct-key");
    let id = world.bootstrap(&["start", "--model=claude-haiku-4-5"]);
    let keys = [("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key"), ("ANTHROPIC_FOUNDRY_API_KEY", "foundry-key")];
    let on_bedrock = "/model/eu.anthropic.claude-haiku-4-5-20251001-v1:0/invoke-with-response-stream";
    let on_vertex = "/v1/projects/project/locations/us-east5/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict";
    for (cloud, path, model, header, credential) in [
        ("BEDROCK", on_bedrock, "", "authorization", "Bearer bedrock-key"),
        ("VERTEX", on_vertex, "", "authorization", "Bearer token-1"),
        ("MANTLE", "/anthropic/v1/messages", "anthropic.claude-haiku-4-5", "authorization", "Bearer bedrock-key"),
        ("FOUNDRY", "/anthropic/v1/messages", "claude-haiku-4-5", "api-key", "foundry-key"),
    ] {
        let before = world.mock.last();
        world = on(cloud, world, &keys);
        world.mock.script([bash("env")]);
        assert!(world.json(&["send", "go on", BYPASS, "--max-budget-usd=1"])["turn_cost_usd"].as_f64() > Some(0.0));
        let request = world.mock.last();
        assert_eq!(request.target, format!("POST {path} HTTP/1.1"));
        assert_eq!(
            (request.body["model"].as_str().unwrap_or_default(), request.header(header)),
            (model, Some(credential))
        );
        assert!(request.extends(&before));
        assert_lacks!(request.headers.join("\n"), "direct-key");
        assert_lacks!(request.text(), "bedrock-key", "foundry-key");
        assert_eq!(world.session(&id)["metadata"]["provider"], cloud.to_lowercase());
        assert_has!(world.run(&["doctor"]).out().to_uppercase(), cloud);
    }
    for (chosen, afterwards) in
        [("us.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"), ("arn:aws:bedrock:eu-west-1:1:x/y", "claude-opus-5-6")]
    {
        world = on("BEDROCK", world, &[]);
        world.ok(&["send", "hi", "--model", chosen]);
        assert_has!(world.mock.last().target, chosen.replace('/', "%2F"));
        world = world.with("CLAUDE_CODE_USE_BEDROCK", "");
        world.ok(&["send", "hi"]);
        assert_eq!(world.mock.last().body["model"], afterwards);
    }
}

#[test]
fn a_credential_that_expires_or_is_refused_is_renewed() {
    let tokens = |world: &World| {
        world
            .mock
            .requests()
            .iter()
            .map(|request| request.header("authorization").unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let expired = || refuse(401, "authentication_error", "expired");
    for (seconds, first, last) in [
        (3600, bash("true"), "Bearer token-1"),
        (60, bash("true"), "Bearer token-2"),
        (3600, expired(), "Bearer token-2"),
    ] {
        let world = on("VERTEX", with_google_user(World::new(), seconds), &[]);
        world.mock.script([first, say("Done")]);
        world.ok(&["bootstrap", "hi", BYPASS]);
        assert_eq!(tokens(&world), ["Bearer token-1", last]);
        world.mock.script([expired(), expired()]);
        assert_eq!(world.run(&["--json", "send", "hi"]).expect(1).json()["error"]["kind"], "authentication");
    }

    let world = on("BEDROCK", World::new(), &[("AWS_PROFILE", "work"), ("AWS_REGION", "")]);
    world.write("../key", r#"echo >> "$HOME/runs"; echo "{\"Version\":1,\"AccessKeyId\":\"id$(grep -c '' "$HOME/runs")\",\"SecretAccessKey\":\"s\"}""#);
    world.write(
        "../home/.aws/config",
        format!("[profile work]\nregion = ap-south-1\ncredential_process = sh {}/key\n", world.root.display()),
    );
    world.mock.script([refuse(403, "", "The security token included in the request is expired")]);
    world.ok(&["bootstrap", "hi"]);
    assert_has!(tokens(&world)[1], "Credential=id2/", "/ap-south-1/bedrock/");
    assert_has!(world.mock.last().target, "/global.anthropic.claude-opus-5-6/");
}

#[test]
fn without_credentials_there_is_an_error_and_no_look_up() {
    let trap = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", trap.local_addr().unwrap());
    // Whatever is asked ends here.
    let traps = ["IDENTITY_ENDPOINT", "ALL_PROXY"].map(|name| (name, url.as_str()));
    for (cloud, remedy) in [
        ("BEDROCK", "AWS_PROFILE"),
        ("MANTLE", "AWS_PROFILE"),
        ("VERTEX", "gcloud auth"),
        ("FOUNDRY", "ANTHROPIC_FOUNDRY_API_KEY"),
    ] {
        let world = on(cloud, World::new(), &traps).with("AWS_REGION", "");
        let failed = world.run(&["bootstrap", "hi"]);
        assert!(!failed.0.status.success());
        assert_has!(failed.err(), remedy);
        assert_has!(world.run(&["--json", "doctor"]).out(), remedy);
    }
    trap.set_nonblocking(true).unwrap();
    assert!(trap.accept().is_err());
    assert_has!(
        on("BEDROCK", World::new(), &[("AWS_REGION", "example.invalid/")]).run(&["bootstrap", "hi"]).expect(2).err(),
        "AWS_REGION"
    );
}

#[test]
fn each_clouds_refusal_is_shown_without_the_credentials_that_it_quotes() {
    const KEY: &str = "key-that-is-quoted";
    let message = format!("{KEY} may not");
    for body in [
        json!([{"error": {"code": 403, "message": message, "status": "PERMISSION_DENIED"}}]),
        json!({"error": {"code": "403", "message": message}}),
        json!({"Message": message}),
        json!({"message": message}),
    ] {
        let url = site::json_with(403, move |_| body.clone());
        let world = on("FOUNDRY", World::new(), &[("ANTHROPIC_FOUNDRY_AUTH_TOKEN", KEY)])
            .with("ANTHROPIC_FOUNDRY_BASE_URL", &url);
        assert_has!(world.run(&["bootstrap", "hi"]).expect(1).err(), "answered 403: [REDACTED:credential] may not\n");
    }
}

#[test]
fn an_error_inside_a_stream_is_shown_without_the_credentials_that_it_quotes() {
    const KEY: &str = "key-that-is-quoted";
    for world in
        [World::new().with("ANTHROPIC_API_KEY", KEY), on("BEDROCK", World::new(), &[("AWS_BEARER_TOKEN_BEDROCK", KEY)])]
    {
        world.mock.script([say("a").after(0, Mishap::Error(KEY))]);
        let ran = world.run(&["--json", "bootstrap", "hi", "--max-retries=0"]).expect(1);
        assert_has!(ran.err(), "[REDACTED:credential]");
        assert_lacks!(ran.out() + &ran.err(), KEY);
    }
}

#[test]
fn aws_files_work_as_they_are_saved_and_a_lack_is_named() {
    let world = on("BEDROCK", World::new(), &[]);
    world.write(
        "../home/.aws/credentials",
        "\u{feff}[default]\r\naws_access_key_id = id\r\naws_secret_access_key = s\r\n",
    );
    world.ok(&["bootstrap", "hi"]);
    assert!(world.mock.last().header("authorization").unwrap().contains("Credential=id/"));
    for (variable, cause) in [("AWS_PROFILE", "the profile \"x\""), ("AWS_ACCESS_KEY_ID", "set both")] {
        assert_has!(on("BEDROCK", World::new(), &[(variable, "x")]).run(&["bootstrap", "hi"]).expect(1).err(), cause);
    }
}

#[test]
fn a_forbidden_model_is_forbidden_under_each_clouds_name() {
    let world = on("FOUNDRY", World::new(), &[("ANTHROPIC_FOUNDRY_AUTH_TOKEN", "token")]);
    world.write(".claude/settings.json", r#"{"deniedModels": ["haiku-4-5"]}"#);
    for model in ["claude-haiku-4-5@20251001", "us.anthropic.claude-haiku-4-5-20251001-v1:0"] {
        assert_has!(world.run(&["bootstrap", "hi", "--model", model]).expect(2).err(), "does not allow");
    }
}

#[test]
#[ignore = "needs botocore and google-auth"]
fn signatures_are_those_of_the_official_libraries() {
    for (cloud, model) in [("MANTLE", "haiku"), ("BEDROCK", "haiku"), ("BEDROCK", ARN), ("VERTEX", "haiku")] {
        let variables = &AWS_KEY;
        let world = on(cloud, World::new().offline(), variables)
            .with("AWS_EC2_METADATA_DISABLED", "true")
            .with("NO_GCE_CHECK", "true");
        // The script makes the account's key, and checks what is signed with it.
        let token_url = site::json(|body| json!({"access_token": body.split("assertion=").nth(1), "expires_in": 3600}));
        let account = world.root.join("account.json");
        let world = world.with("GOOGLE_APPLICATION_CREDENTIALS", account.to_str().unwrap());
        run_script(&world, "clouds.py", &["account".as_ref(), token_url.as_ref()]);

        world.ok(&["bootstrap", "hi", "--model", model]);
        let own = world.mock.last();
        world.write(
            "../sent.json",
            json!({"target": own.target, "headers": own.headers, "body": own.raw_body}).to_string(),
        );
        let verdict = run_script(&world, "clouds.py", &[cloud.as_ref(), world.root.join("sent.json").as_ref()]);
        assert_eq!(verdict, true, "{cloud} {model}");
    }
}

#[test]
#[ignore = "needs Node.js 24"]
fn a_server_that_takes_only_the_post_quantum_key_exchange_is_reached() {
    let (world, issued) = (World::new(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    world.write("../cert.pem", issued.cert.pem());
    world.write("../key.pem", issued.signing_key.serialize_pem());
    let node = crate::official_clients::tools().join("node/bin/node");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/post_quantum.mjs");
    let mut front = world.program(node);
    front.args([script, env!("CARGO_BIN_EXE_qport")]).env("SSL_CERT_FILE", world.root.join("cert.pem"));
    assert_has!(finish(front.spawn().unwrap()).expect(0).out(), "reply 1");
}

const ARN: &str = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/own";

#[test]
fn bedrocks_stream_carries_calls_and_errors_and_a_profiles_arn_has_its_aliass_facts() {
    let world =
        on("BEDROCK", World::new(), &[("AWS_BEARER_TOKEN_BEDROCK", "key"), ("ANTHROPIC_DEFAULT_OPUS_MODEL", ARN)]);
    world.mock.script([say("a b").after(1, Mishap::Overloaded), bash("echo ran").by(ARN), say("Done.").by(ARN)]);
    let ran = world.ok(&["--json", "bootstrap", "hi", BYPASS, "--max-budget-usd=1"]);
    let last = world.mock.last();
    assert_has!(
        last.target,
        "/model/arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile%2Fown/invoke-with"
    );
    assert_eq!((&last.body["thinking"]["type"], &last.body["max_tokens"]), (&json!("adaptive"), &json!(128_000)));
    assert_eq!((last.results(), &last.body["stream"]), (vec!["ran".to_owned()], &Value::Null));
    assert!(ran.json()["turn_cost_usd"].as_f64() > Some(0.0));

    world.mock.script([refuse(403, "", "Authentication failed: Please make sure your API Key is valid.")]);
    assert_eq!(world.run(&["--json", "send", "hi"]).expect(1).json()["error"]["kind"], "authentication");

    let url = format!("{}/anthropic", world.mock.url);
    let world = world.with("ANTHROPIC_BEDROCK_BASE_URL", &url);
    world.ok(&["bootstrap", "hi"]);
    assert_eq!(world.mock.last().target, "POST /anthropic/v1/messages HTTP/1.1");
}

#[test]
fn a_machines_own_credentials_come_from_the_endpoint_that_a_variable_names() {
    let role = json!({"Code": "Success", "AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t", "Expiration": "2099-01-01T00:00:00Z",
        "access_token": "role", "expires_in": 3600});
    let port = site::serve(move |path, _| match path {
        "/latest/api/token" | "/latest/meta-data/iam/security-credentials/" => ("200 OK".to_owned(), b"name".to_vec()),
        _ => ("200 OK".to_owned(), role.to_string().into_bytes()),
    });
    let (host, url) = (format!("127.0.0.1:{port}"), format!("http://127.0.0.1:{port}"));
    for (cloud, variable, value) in [
        ("BEDROCK", "AWS_CONTAINER_CREDENTIALS_FULL_URI", &url),
        ("BEDROCK", "AWS_EC2_METADATA_SERVICE_ENDPOINT", &url),
        ("VERTEX", "GCE_METADATA_HOST", &host),
    ] {
        let world = on(cloud, World::new(), &[(variable, value)]);
        world.ok(&["bootstrap", "hi"]);
        assert!(world.mock.last().header("authorization").unwrap().contains("role"), "{variable}");
    }

    let variables = [("AWS_CONTAINER_CREDENTIALS_FULL_URI", url.as_str()), ("AWS_PROFILE", "work")];
    let world = on("BEDROCK", World::new(), &variables);
    assert_has!(world.run(&["bootstrap", "hi"]).expect(1).err(), "the profile \"work\"");
    world.write("../home/.aws/config", "[profile work]\nregion = eu-west-1\n");
    world.ok(&["bootstrap", "hi"]);
}

#[test]
fn older_models_think_on_a_budget_and_have_their_windows_and_prices() {
    let world = World::new();
    for (model, thinking, window) in
        [("haiku-4-5", "enabled", 200_000), ("sonnet-4-5", "enabled", 200_000), ("opus-4-6", "adaptive", 1_000_000)]
    {
        world.ok(&["bootstrap", "hi", &format!("--model=claude-{model}"), "--max-budget-usd=1"]);
        assert_eq!(world.mock.last().body["thinking"]["type"], thinking);
        assert_has!(world.ok(&["send", "/context"]).out().replace(',', ""), window.to_string());
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn paths_headers_and_aliases_are_those_of_claude_code() {
    const TOKEN: (&str, &str) = ("ANTHROPIC_AUTH_TOKEN", "token");
    const BEDROCK_KEY: (&str, &str) = ("AWS_BEARER_TOKEN_BEDROCK", "key");
    let cases: [(&str, Variables<'_>); 11] = [
        ("", &[("ANTHROPIC_API_KEY", "key")]),
        ("", &[TOKEN]),
        ("", &[("ANTHROPIC_API_KEY", "key"), TOKEN]),
        ("BEDROCK", &[BEDROCK_KEY]),
        ("BEDROCK", &[BEDROCK_KEY, ("AWS_REGION", "us-east-1")]),
        ("BEDROCK", &AWS_KEY),
        ("BEDROCK", &[("CLAUDE_CODE_SKIP_BEDROCK_AUTH", "1"), TOKEN, ("ANTHROPIC_DEFAULT_OPUS_MODEL", ARN)]),
        ("MANTLE", &[BEDROCK_KEY]),
        ("VERTEX", &[("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1"), TOKEN]),
        ("FOUNDRY", &[("ANTHROPIC_FOUNDRY_API_KEY", "key")]),
        ("FOUNDRY", &[("ANTHROPIC_FOUNDRY_AUTH_TOKEN", "token")]),
    ];
    let outline = |request: &Request| {
        let path = request.target.split([' ', '?']).nth(1);
        let headers =
            ["anthropic-version", "content-type", "x-api-key", "x-amz-security-token"].map(|name| request.header(name));
        let authorisation = request.header("authorization").map(|value| value.split(", SignedHeaders").next());
        json!([path, headers, authorisation, request.body["model"], request.body["anthropic_version"]])
    };
    for (cloud, variables) in cases {
        let world = crate::claude_real::world().with("ANTHROPIC_API_KEY", "");
        let world = world.with("AWS_EC2_METADATA_DISABLED", "true").with("METADATA_SERVER_DETECTION", "none");
        let world = match cloud {
            "" => variables.iter().fold(world, |world, (name, value)| world.with(name, value)),
            _ => on(cloud, world, variables),
        };
        for model in [&[][..], &["--model=sonnet"], &["--model=haiku"]] {
            finish(world.program("claude").args(["-p", "hi"]).args(model).spawn().unwrap()).expect(0);
            let theirs = world.mock.requests().into_iter().rfind(|request| request.body["tools"].is_array()).unwrap();
            world.ok(&[&["bootstrap", "hi"], model].concat());
            assert_eq!(outline(&world.mock.last()), outline(&theirs), "{cloud} {variables:?}");
        }
    }
}
