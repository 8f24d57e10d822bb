//! A TCP proxy in front of the test server, which can lose its answers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::server::address;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Faithful,
    /// Closes the connection in place of passing on the answer to a commit.
    CutAtCommit,
    /// Keeps connections open and passes nothing on.
    Silent,
}

pub(crate) struct Proxy {
    pub url: String,
    mode: Arc<Mutex<Mode>>,
}

impl Proxy {
    pub(crate) fn before(url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (server, mode) = (address(url).to_owned(), Arc::new(Mutex::new(Mode::Faithful)));
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let proxy = Self { url: url + "?sslmode=disable", mode: Arc::clone(&mode) };
        thread::spawn(move || {
            for client in listener.incoming() {
                let (client, server) = (client.unwrap(), TcpStream::connect(&server).unwrap());
                relay(&client, &server, Arc::clone(&mode), false);
                relay(&server, &client, Arc::clone(&mode), true);
            }
        });
        proxy
    }

    pub(crate) fn set(&self, mode: Mode) {
        *self.mode.lock().unwrap() = mode;
    }
}

fn relay(from: &TcpStream, to: &TcpStream, mode: Arc<Mutex<Mode>>, answers: bool) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let (bytes, mode) = (&buffer[..length], *mode.lock().unwrap());
            let committed = answers && bytes.windows(6).any(|word| word == b"COMMIT");
            if mode == Mode::CutAtCommit && committed {
                break;
            }
            if mode != Mode::Silent && to.write_all(bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
