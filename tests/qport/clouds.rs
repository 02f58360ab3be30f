//! Bedrock, Vertex and Foundry, on loopback.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::official_clients::run_script;
use crate::support::mock::{Request, bash, refuse, say};
use crate::support::{BYPASS, World, finish, site};

type Variables<'a> = &'a [(&'a str, &'a str)];

const AWS_KEY: [(&str, &str); 3] =
    [("AWS_ACCESS_KEY_ID", "test-id"), ("AWS_SECRET_ACCESS_KEY", "test-secret"), ("AWS_SESSION_TOKEN", "test-session")];

/// A world in which the switch `CLAUDE_CODE_USE_{cloud}` is on, and that cloud's address is the mock's.
fn on(cloud: &str, world: World, more: Variables<'_>) -> World {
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
    let on_vertex =
        "/v1/projects/project/locations/global/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict";
    for (cloud, path, model, header, credential) in [
        (
            "BEDROCK",
            "/anthropic/v1/messages",
            "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
            "x-api-key",
            "bedrock-key",
        ),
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
        assert_eq!(world.mock.last().body["model"], chosen);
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
    assert_eq!(world.mock.last().body["model"], "global.anthropic.claude-opus-5-6");
}

#[test]
fn without_credentials_there_is_an_error_and_no_look_up() {
    let trap = TcpListener::bind("127.0.0.1:0").unwrap();
    let (host, url) = (trap.local_addr().unwrap().to_string(), format!("http://{}", trap.local_addr().unwrap()));
    // Whatever is asked, by any of these ways or by none, ends here.
    let traps =
        ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "IDENTITY_ENDPOINT", "ALL_PROXY"]
            .map(|name| (name, url.as_str()));
    for (cloud, remedy) in [
        ("BEDROCK", "AWS_PROFILE"),
        ("MANTLE", "AWS_PROFILE"),
        ("VERTEX", "gcloud auth"),
        ("FOUNDRY", "ANTHROPIC_FOUNDRY_API_KEY"),
    ] {
        let world = on(cloud, World::new(), &traps).with("GCE_METADATA_HOST", &host).with("AWS_REGION", "");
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

/// The path, and the headers that are no mere description of the client.
fn outline(request: &Request) -> Value {
    let names = ["anthropic-version", "anthropic-beta", "content-type", "x-api-key", "api-key", "x-amz-security-token"];
    let authorisation = request.header("authorization").map(|value| value.split(", SignedHeaders").next());
    json!([request.target, names.map(|name| request.header(name)), authorisation])
}

#[test]
#[ignore = "needs Anthropic's Python SDK and botocore"]
fn requests_are_those_of_the_official_sdk_and_signatures_those_of_botocore() {
    let cases: [(&str, Variables<'_>); 6] = [
        ("MANTLE", &AWS_KEY),
        ("MANTLE", &[("AWS_BEARER_TOKEN_BEDROCK", "key")]),
        ("BEDROCK", &AWS_KEY),
        ("VERTEX", &[("CLOUD_ML_REGION", "us-east5")]),
        ("FOUNDRY", &[("ANTHROPIC_FOUNDRY_API_KEY", "key")]),
        ("FOUNDRY", &[("ANTHROPIC_FOUNDRY_AUTH_TOKEN", "token")]),
    ];
    for (cloud, variables) in cases {
        let world = on(cloud, World::new().offline(), variables)
            .with("AWS_EC2_METADATA_DISABLED", "true")
            .with("NO_GCE_CHECK", "true");
        // The script makes the account's key, and checks what is signed with it.
        let token_url = site::json(|body| json!({"access_token": body.split("assertion=").nth(1), "expires_in": 3600}));
        let account = world.root.join("account.json");
        let world = world.with("GOOGLE_APPLICATION_CREDENTIALS", account.to_str().unwrap());
        run_script(&world, "clouds.py", &["account".as_ref(), token_url.as_ref()]);

        world.ok(&["bootstrap", "hi", "--model=claude-haiku-4-5"]);
        let own = world.mock.last();
        world.write(
            "../sent.json",
            json!({"target": own.target, "headers": own.headers, "body": own.raw_body}).to_string(),
        );
        let verdict = run_script(&world, "clouds.py", &[cloud.as_ref(), world.root.join("sent.json").as_ref()]);
        assert_eq!(
            verdict,
            json!({"is_signed_rightly": (variables == AWS_KEY || cloud == "VERTEX").then_some(true)}),
            "{cloud}"
        );
        // The SDK has no client for Bedrock's other Messages route.
        if cloud != "BEDROCK" {
            assert_eq!(world.mock.requests().len(), 2);
            assert_eq!((outline(&own), &own.body), (outline(&world.mock.last()), &world.mock.last().body), "{cloud}");
        }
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
