//! Remotes that are down, damaged, careless or not to be trusted.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::remotes::{Team, prompts};
use crate::support::mock::bash;
use crate::support::{BYPASS, World, minio};

#[test]
fn a_remote_that_is_down_fails_no_turn_and_is_caught_up_with() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let team = Team::on_folder();
    let mut world = minio::connected(team.machine(), &closed);
    let id = world.bootstrap(&["0"]);
    let silent = silent.local_addr().unwrap().to_string();
    let (git, folder) =
        (format!("git+http://user:hunter2@{silent}/x"), format!("file://{}/unmounted/x", world.root.display()));
    for (remote, server) in [("s3://team", &closed), ("s3://team", &silent), (&git, &closed), (&folder, &closed)] {
        world = minio::connected(world, server).with("QPORT_REMOTE", remote);
        world.mock.script([bash("true"), bash("true")]);
        let warnings = world.ok(&["send", remote.split(':').next().unwrap(), "--push=call", BYPASS]).err();
        assert_eq!(warnings.matches("not in step").count(), 1, "{warnings}");
        assert_lacks!(warnings + &world.stored_text(), "hunter2");
    }
    assert_eq!(world.run(&["--json", "push-session", &id]).expect(1).json()["error"]["kind"], "remote");

    world.env =
        [world.env.clone(), team.machine().env.into_iter().filter(|(name, _)| name == "QPORT_REMOTE").collect()]
            .concat();
    world.ok(&["send", "back"]);
    let other = team.machine();
    other.ok(&["pull-session", "latest"]);
    assert_eq!(prompts(&other.session(&id)).len(), 6);
}

#[test]
fn a_missing_or_damaged_segment_is_named_and_harms_nothing() {
    type Damage = fn(&std::path::Path);
    let damages: [(Damage, &str); 4] = [
        (|path| fs::remove_file(path).unwrap(), "0000000002 is missing"),
        (|path| fs::write(path, "").unwrap(), "0000000002 is damaged"),
        (|path| fs::write(path, [fs::read(path).unwrap(), vec![0]].concat()).unwrap(), "0000000002 is damaged"),
        (
            |path| fs::write(path, fs::read(path.with_file_name("0000000003")).unwrap()).unwrap(),
            "0000000002 is damaged",
        ),
    ];
    for (damage, complaint) in damages {
        let team = Team::on_folder();
        let (a, b) = (team.machine(), team.machine());
        let id = a.bootstrap(&["1"]);
        b.ok(&["load-session", &id]);
        ["2", "3"].into_iter().for_each(|prompt| drop(a.ok(&["send", prompt])));
        damage(&team.file(&id, "0000000002"));
        assert_eq!(a.run(&["push-session", &id]).err().contains("purge the session"), complaint.ends_with("missing"));
        let (before, there) = (b.session(&id), fs::read(team.file(&id, "0000000002")).ok());
        assert_has!(b.run(&["pull-session", &id]).expect(1).err(), complaint);
        assert_eq!(b.session(&id), before);
        assert_has!(b.ok(&["send", "here"]).err(), complaint);
        assert_eq!(fs::read(team.file(&id, "0000000002")).ok(), there);

        // A machine that has all of it mends the remote.
        a.ok(&["delete-session", &id, "--purge", "--remote"]);
        a.ok(&["push-session", &id]);
        assert_has!(b.ok(&["pull-session", &id]).err(), "fork");
        assert_eq!(prompts(&b.session(&id)), ["1", "2", "3"]);
    }
}

#[test]
fn a_server_that_lets_a_file_be_created_twice_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let world = minio::connected(World::new(), &listener.local_addr().unwrap().to_string());
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            stream.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            sender.send(head[0].clone()).unwrap();
            let answer = "HTTP/1.1 200 OK\r\netag: \"1\"\r\nconnection: close\r\n\r\n<ListBucketResult/>";
            stream.get_mut().write_all(answer.as_bytes()).unwrap();
        }
    });
    assert_has!(world.ok(&["bootstrap", "hi"]).err(), "If-None-Match");
    assert_has!(world.run(&["push-session", "latest"]).expect(1).err(), "If-None-Match");
    assert!(requests.try_iter().all(|request| !request.starts_with("PUT") || request.contains("/check-")));
}

#[test]
fn missing_credentials_and_bad_addresses_are_errors_before_anything_is_sent() {
    let cases = [
        ("s3://team", "AWS_ACCESS_KEY_ID"),
        ("s3://", "is no remote"),
        ("https://user:hunter2@example.invalid/x", "is no remote"),
        ("file://relative/folder", "is no remote"),
    ];
    for (remote, complaint) in cases {
        let world = World::new().with("QPORT_REMOTE", remote);
        for command in [&["bootstrap", "hi"][..], &["list-sessions", "--remote"]] {
            let error = world.run(command).expect(2).err();
            assert_has!(error, complaint);
            assert_lacks!(error, "hunter2");
        }
        assert!(world.mock.requests().is_empty());
    }
    assert_lacks!(
        World::new().with("QPORT_REMOTE", "git+https://hunter2@example.invalid/x").ok(&["config"]).out(),
        "hunter2"
    );
    assert_has!(World::new().run(&["push-session", "--all"]).expect(2).err(), "QPORT_REMOTE");
}

#[test]
fn commands_do_not_get_the_remotes_credentials() {
    let seen_by_command = |world: &World| {
        world.mock.script([bash("env")]);
        world.ok(&["bootstrap", "look", BYPASS, "--no-redact", "--push=never"]);
        world.mock.last().results().remove(0)
    };
    let world = minio::connected(World::new(), "127.0.0.1:1");
    assert_lacks!(seen_by_command(&world), "qporttest", "QPORT_REMOTE");
    let world =
        world.with("QPORT_REMOTE_AWS_ACCESS_KEY_ID", "own-id").with("QPORT_REMOTE_AWS_SECRET_ACCESS_KEY", "own-secret");
    let seen = seen_by_command(&world);
    assert_has!(seen, "qporttestsecret");
    assert_lacks!(seen, "own-id", "own-secret");
}

#[test]
fn a_checkout_cannot_choose_a_remote_or_send_files_without_trust() {
    let world = World::new();
    world.write(".qport.toml", format!("remote = 'file://{}/theirs'\nremote_files = true\n", world.root.display()));
    world.ok(&["bootstrap", "hi"]);
    assert_has!(world.run(&["push-session", "--all"]).expect(2).err(), "qport trust");
    assert!(!world.has("../theirs"));
    world.ok(&["trust", "--yes"]);
    for unpushed in [&["-p", "hi", "--no-session-persistence"][..], &["send", "hi", "--push=never"]] {
        world.ok(unpushed);
        assert!(!world.has("../theirs"));
    }
    world.ok(&["send", "hi"]);
    assert_eq!(world.json(&["list-sessions", "--remote"])[0]["message_count"], 6);
}

#[test]
fn projects_that_share_a_remote_see_their_own_sessions() {
    let team = Team::on_folder();
    let id = team.machine().bootstrap(&["ours"]);
    let (shallow, stranger) = (team.machine(), team.machine());
    team.origin.sh("echo more > more; git add .; git commit -qm more");
    shallow.sh(&format!("rm -rf .git *; git clone -q --depth 1 file://{} .", team.origin.folder.display()));
    assert_eq!(shallow.json(&["list-sessions", "--remote"])[0]["session_id"], id);

    stranger.sh("rm -rf .git; git init -q; git commit -qm another --allow-empty");
    assert_eq!(stranger.json(&["pull-session", "--all"])["sessions"], json!([]));
    assert_has!(stranger.ok(&["list-sessions", "--remote"]).err(), "--all-projects shows 1 session");
    assert_eq!(stranger.json(&["list-sessions", "--remote", "--all-projects"])[0]["session_id"], id);
}
