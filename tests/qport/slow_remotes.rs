//! Remotes on slow links and crowded servers, and after their own interrupted work.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use crate::remotes::{Team, prompts};
use crate::support::minio::{self, Minio};
use crate::support::mock::bash;
use crate::support::{BYPASS, World, fake_claude, files_below, find_program, finish, site};

fn mirror(world: &World) -> PathBuf {
    let head = files_below(&world.folder.join(".git/qport/cache")).into_iter().find(|file| file.ends_with("HEAD"));
    head.unwrap().parent().unwrap().to_owned()
}

#[test]
fn a_git_server_lists_only_the_sessions_ref() {
    let team = Team::on_git();
    team.origin.sh("git push -q ../remote.git HEAD:refs/pull/1/head");
    let world = team.machine();
    let id = world.bootstrap(&["first"]);
    let trace = world.root.join("packets");
    let world = world.with("GIT_TRACE_PACKET", trace.to_str().unwrap());
    world.ok(&["pull-session", &id]);
    let packets = fs::read_to_string(trace).unwrap();
    assert_has!(packets, format!("refs/qport/v1/sessions/{id}"));
    assert_lacks!(packets, "refs/pull");
}

#[test]
fn a_fetch_that_stalls_is_given_up_and_a_killed_one_leaves_no_lock() {
    let team = Team::on_git();
    let (here, there) = (team.machine(), team.machine());
    let id = here.bootstrap(&["first"]);
    there.ok(&["send", "--session", &id, "second"]);
    here.write(mirror(&here).join(format!("refs/qport/v1/sessions/{id}.lock")).to_str().unwrap(), "");
    assert_eq!(here.ok(&["send", "third"]).err().matches("warning").count(), 0);
    assert_eq!(prompts(&here.session(&id)), ["first", "second", "third"]);

    fs::remove_file(here.root.join("bin/git")).unwrap();
    let git = find_program("git").unwrap();
    let stalls =
        format!("#!/bin/sh\ncase $* in *' fetch '*) echo begun >&2; sleep 600;; esac\nexec {} \"$@\"\n", git.display());
    fake_claude::install(&here, "git", &stalls);
    assert_has!(here.ok(&["send", "fourth"]).err(), "no answer in 5 s");
}

#[test]
fn listings_run_together_and_the_mirror_is_packed() {
    let team = Team::on_git();
    let (here, there) = (team.machine(), team.machine());
    for round in 0..24 {
        there.bootstrap(&[&format!("session {round}")]);
        for listing in [(); 2].map(|()| here.spawn(&["list-sessions", "--remote"])) {
            assert_has!(finish(listing).expect(0).out(), format!("session {round}"));
        }
    }
    let packs =
        files_below(&mirror(&here)).iter().filter(|file| file.extension().is_some_and(|end| end == "pack")).count();
    assert!((1..10).contains(&packs), "{packs}");
}

#[test]
fn a_purge_removes_what_a_killed_push_has_left_in_a_folder() {
    let team = Team::on_folder();
    let world = team.machine();
    let id = world.bootstrap(&["first"]);
    for draft in [team.file(&id, "00000002#1"), team.file(&id, &format!("../../latest/{id}#1"))] {
        fs::write(draft, "half").unwrap();
    }
    world.ok(&["delete-session", &id, "--purge", "--remote"]);
    assert_eq!(files_below(&team.origin.root.join("the remote")), [] as [PathBuf; 0]);
}

/// A way to `behind`. `meddle` sees each piece, and whether the client sent it. It may answer in the server's place.
fn relay(behind: &str, meddle: impl Fn(&[u8], bool) -> Option<&'static str> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, behind, meddle) =
        (listener.local_addr().unwrap().to_string(), behind.to_owned(), std::sync::Arc::new(meddle));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&behind).unwrap();
            for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)] {
                let (mut from, mut to, meddle) = (from.try_clone().unwrap(), to.try_clone().unwrap(), meddle.clone());
                std::thread::spawn(move || {
                    let mut piece = [0; 4096];
                    while let Ok(len @ 1..) = from.read(&mut piece) {
                        let _ = match meddle(&piece[..len], is_request) {
                            Some(answer) => from.write_all(answer.as_bytes()).and(from.shutdown(Shutdown::Write)),
                            None => to.write_all(&piece[..len]),
                        };
                    }
                    to.shutdown(Shutdown::Both)
                });
            }
        }
    });
    address
}

#[test]
#[ignore = "needs MinIO"]
fn a_slow_download_goes_on_while_it_makes_progress() {
    let server = Minio::start();
    let here = minio::connected(World::new(), &server.address);
    let slow = relay(&server.address, |_, is_request| {
        std::thread::sleep(Duration::from_millis(if is_request { 0 } else { 400 }));
        None
    });
    let there = minio::connected(World::new(), &server.address);
    let id = here.bootstrap(&["first"]);
    there.ok(&["pull-session", &id]);
    let noise: String = (0..3000).map(|_| uuid::Uuid::new_v4().to_string() + " ").collect();
    here.run_with_input(&["send", "second"], noise).expect(0);
    let there = there.with("AWS_ENDPOINT_URL", &format!("http://{slow}"));
    assert_lacks!(there.ok(&["send", "--session", &id, "third"]).err(), "no answer", "fork");
    assert_eq!(there.session(&id)["metadata"]["turn_count"], 3);
}

#[test]
#[ignore = "needs MinIO"]
fn a_bucket_that_takes_one_write_a_second_gets_no_extra_segments() {
    let server = Minio::start();
    let last_summary = std::sync::Mutex::new(None::<std::time::Instant>);
    let (sender, written) = std::sync::mpsc::channel();
    let limited = relay(&server.address, move |piece, _| {
        let mut last = last_summary.lock().unwrap();
        if piece.starts_with(b"PUT /team/sessions/v1/latest/") {
            if last.is_some_and(|last| last.elapsed() < Duration::from_secs(1)) {
                return Some("HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            }
            *last = Some(std::time::Instant::now());
        }
        piece
            .starts_with(b"PUT /team/sessions/v1/")
            .then(|| sender.send(String::from_utf8_lossy(&piece[22..27]).into_owned()));
        None
    });
    let world = minio::connected(World::new(), &limited);
    world.mock.script((0..4).map(|number| bash(&format!("touch {number}"))));
    assert_lacks!(world.ok(&["bootstrap", "work", BYPASS, "--push=call"]).err(), "warning");
    let written: Vec<_> = written.try_iter().collect();
    assert_eq!(["sessi", "lates"].map(|kind| written.iter().filter(|name| *name == kind).count()), [1 + 2 * 4, 2]);
    assert_eq!(world.ok(&["list-sessions", "--remote", "--json"]).out().matches("interrupted").count(), 0);
}

#[test]
#[ignore = "needs MinIO"]
fn a_bucket_is_reached_with_a_profile_or_a_containers_credentials() {
    let server = Minio::start();
    let world =
        minio::connected(World::new(), &server.address).with("AWS_ACCESS_KEY_ID", "").with("AWS_SECRET_ACCESS_KEY", "");
    let world = world.with("AWS_ENDPOINT_URL", "").with("QPORT_REMOTE_AWS_PROFILE", "team");
    let key = format!("aws_access_key_id = {}\r\naws_secret_access_key = {}", minio::USER, minio::PASSWORD);
    world.write(
        "../home/.aws/config",
        format!("\u{feff}[profile team]\r\nendpoint_url = http://{}\r\n{key}\r\n", server.address),
    );
    let id = world.bootstrap(&["first"]);
    assert_has!(world.ok(&["list-sessions", "--remote"]).out(), &id);

    let role = json!({"AccessKeyId": minio::USER, "SecretAccessKey": minio::PASSWORD, "Token": "", "Expiration": "2099-01-01T00:00:00Z"});
    let container =
        minio::connected(World::new(), &server.address).with("AWS_ACCESS_KEY_ID", "").with("AWS_SECRET_ACCESS_KEY", "");
    let container = container.with("AWS_ACCESS_KEY_ID", "users").with("AWS_SECRET_ACCESS_KEY", "own");
    container
        .with("QPORT_REMOTE_AWS_CONTAINER_CREDENTIALS_FULL_URI", &site::json(move |_| role.clone()))
        .ok(&["pull-session", &id]);
}
