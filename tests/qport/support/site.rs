//! A web site on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

/// Answers each request with what `respond` makes of its path: the status with the headers, and the body. Returns the port.
pub(crate) fn serve(respond: impl Fn(&str, u16) -> (String, Vec<u8>) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (head, body) =
                respond(request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default(), port);
            // A client that has had enough hangs up.
            let _ =
                stream.write_all(&[format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").as_bytes(), &body].concat());
        }
    });
    port
}

/// Answers each request with the JSON that `answer` makes of its body, and returns the address.
pub(crate) fn json(answer: impl Fn(&str) -> serde_json::Value + Send + 'static) -> String {
    json_with(200, answer)
}

pub(crate) fn json_with(status: u16, answer: impl Fn(&str) -> serde_json::Value + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = super::mock::read_request(&stream).unwrap();
            super::mock::send_json(&mut stream, status, &[], &answer(&request.raw_body)).unwrap();
        }
    });
    url
}
