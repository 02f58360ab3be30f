//! What a remote on MinIO costs, in time, requests and bytes.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::race::{Contender, ROUNDS, race};
use crate::support::minio::{self, Minio};
use crate::support::{World, finish};
use crate::table::{Figure, Target, ms, row};
use crate::{peers, samples, store};

const AT_ONCE: usize = 200;

/// Passes connections on to the server, and keeps what the clients send.
struct Tap {
    address: String,
    sent: Arc<Mutex<Vec<u8>>>,
}

impl Tap {
    fn before(server: &str) -> Self {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.to_owned());
        let tap = Self { address: listener.local_addr().unwrap().to_string(), sent: Arc::default() };
        let sent = Arc::clone(&tap.sent);
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (mut server, sent) = (TcpStream::connect(&server).unwrap(), Arc::clone(&sent));
                let (mut answers, mut asker) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut answers, &mut asker);
                    // Otherwise the client would send its next request into a connection that the server has closed.
                    asker.shutdown(Shutdown::Both)
                });
                std::thread::spawn(move || {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(count @ 1..) = client.read(&mut buffer) {
                        sent.lock().unwrap().extend(&buffer[..count]);
                        server.write_all(&buffer[..count]).unwrap();
                    }
                    server.shutdown(Shutdown::Both)
                });
            }
        });
        tap
    }

    /// The requests and the bytes that a command sends, and what it prints.
    fn measure(&self, world: &World, args: &[&str]) -> (f64, f64, String) {
        self.sent.lock().unwrap().clear();
        let ran = world.ok(args);
        assert_eq!(ran.err(), "");
        let sent = self.sent.lock().unwrap();
        (memchr::memmem::find_iter(&sent, b" HTTP/1.1\r\n").count() as f64, sent.len() as f64, ran.out())
    }
}

pub(crate) fn on_minio() {
    large_session(&Minio::start());
    many_writers(&Minio::start());
    many_sessions(&Minio::start());
}

fn large_session(server: &Minio) {
    let world = minio::connected(peers::world(), &server.address);
    for id in ["sess_pushed", "sess_local"] {
        samples::compacted_for_qport(&store::store_of(&world), id, store::SESSION_BYTES);
    }
    world.ok(&["push-session", "sess_pushed"]);
    let send = |id, push| Contender::new(&world, &["qport", "send", "hi", "--session", id, push], "Status: success");
    let [pushed, local] = race(ROUNDS, [send("sess_pushed", "--push=turn"), send("sess_local", "--push=never")]);
    assert_eq!(world.json(&["push-session", "sess_pushed"])["sessions"][0]["bytes"], 0, "a turn was not pushed");
    let figure = Figure { value: pushed.millis - local.millis, unit: " ms more", target: Target::AtMost(50.0) };
    row(
        "One turn in a session of 50 MB, with a remote on MinIO",
        &ms(pushed.millis),
        &format!("without a remote {}", ms(local.millis)),
        figure,
    );

    let tap = Tap::before(&server.address);
    let world = minio::connected(world, &tap.address);
    world.ok(&["push-session", "sess_pushed"]);
    world.ok(&["send", "hi", "--session=sess_pushed"]);
    let (requests, bytes, _) = tap.measure(&world, &["send", "hi", "--session=sess_pushed"]);
    row("… its requests", &requests.to_string(), "", Figure { value: requests, unit: "", target: Target::AtMost(4.0) });
    let figure = Figure { value: bytes / 1000.0, unit: " KB", target: Target::AtMost(20.0) };
    row("… its upload, with the headers", &format!("{bytes} bytes"), "", figure);
}

fn many_writers(server: &Minio) {
    let world = minio::connected(peers::world(), &server.address);
    let ids: Vec<_> = (0..AT_ONCE).map(|_| world.bootstrap(&["hi", "--push=never"])).collect();
    let started = Instant::now();
    let pushes: Vec<_> = ids.iter().map(|id| world.spawn(&["push-session", id])).collect();
    pushes.into_iter().for_each(|push| drop(finish(push)));
    let millis = started.elapsed().as_secs_f64() * 1000.0;
    let reader = minio::connected(World::plain(), &server.address);
    reader.ok(&["pull-session", "--all"]);
    let arrived = ids.iter().filter(|id| {
        reader.session_path(id).exists() && reader.session(id)["messages"] == world.session(id)["messages"]
    });
    let figure = Figure { value: arrived.count() as f64, unit: " arrive", target: Target::AtLeast(AT_ONCE as f64) };
    row("… 200 processes push a session each at once", &ms(millis), "", figure);
}

fn many_sessions(server: &Minio) {
    minio::connected(store::world_with(store::SESSIONS), &server.address).ok(&["push-session", "--all"]);
    let tap = Tap::before(&server.address);
    let reader = minio::connected(World::plain(), &tap.address);
    let (first, ..) = tap.measure(&reader, &["list-sessions", "--remote", "--json"]);
    let started = Instant::now();
    let (requests, _, listed) = tap.measure(&reader, &["list-sessions", "--remote", "--json"]);
    let millis = started.elapsed().as_secs_f64() * 1000.0;
    assert_eq!(listed.matches("written_by").count(), store::SESSIONS);
    let figure = Figure { value: requests, unit: " requests", target: Target::AtMost(49.0) };
    row(
        "Listing 10,000 sessions on that remote again",
        &ms(millis),
        &format!("the first time {first} requests"),
        figure,
    );
}
