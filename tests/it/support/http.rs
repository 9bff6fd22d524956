//! A loopback HTTP server whose every response is written by the test.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use super::{Arrival, Value};

pub struct Server {
    pub url: String,
    pub sender: Sender<Arrival>,
    pub arrivals: Receiver<Arrival>,
    closed: Arc<AtomicBool>,
}

pub struct Exchange {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// The body as it came, for one that is not JSON.
    pub raw_body: Vec<u8>,
    socket: TcpStream,
    started: bool,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let ((sender, arrivals), closed) = (channel(), Arc::new(AtomicBool::new(false)));
        let (requests, is_closed) = (sender.clone(), closed.clone());
        std::thread::spawn(move || {
            for socket in
                listener.incoming().flatten().take_while(|_| !is_closed.load(Ordering::SeqCst))
            {
                let requests = requests.clone();
                std::thread::spawn(move || {
                    Exchange::read(socket)
                        .map(|exchange| requests.send(Arrival::Request(exchange)).is_ok())
                });
            }
        });
        Self { url, sender, arrivals, closed }
    }

    pub fn next(&self) -> Exchange {
        match super::receive(&self.arrivals, || format!("no request to {}", self.url)) {
            Arrival::Request(exchange) => exchange,
            _ => panic!("expected a request"),
        }
    }

    pub fn was_reached(&self) -> bool {
        self.arrivals.try_recv().is_ok()
    }

    /// Answers every request, for as long as the test runs. Returns the address.
    pub fn serve(respond: impl Fn(Exchange) + Send + 'static) -> String {
        let server = Self::start();
        let url = server.url.clone();
        std::thread::spawn(move || {
            let server = server;
            while let Ok(Arrival::Request(exchange)) = server.arrivals.recv() {
                respond(exchange);
            }
        });
        url
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl Exchange {
    fn read(socket: TcpStream) -> Option<Self> {
        socket.set_nodelay(true).ok()?;
        let mut reader = BufReader::new(&socket);
        let head: Vec<String> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let path = head.first()?.split(' ').nth(1)?.to_owned();
        let fields = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<String, String> =
            fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        Some(Self {
            path,
            headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
            raw_body: body,
            socket,
            started: false,
        })
    }

    pub fn begin(&mut self, status: u16, headers: &[&str]) {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.started = true;
        self.send(format!("HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n"));
    }

    /// `false` once the client has hung up.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        if !self.started {
            self.begin(200, &["Content-Type: text/event-stream"]);
        }
        self.socket.write_all(bytes.as_ref()).is_ok()
    }

    pub fn respond(mut self, status: u16, headers: &[&str], body: impl AsRef<[u8]>) {
        self.begin(status, headers);
        self.send(body);
    }

    pub fn wait_for_hang_up(mut self) {
        self.socket.set_read_timeout(Some(super::TIMEOUT)).unwrap();
        let read = self.socket.read(&mut [0]);
        assert!(
            !read.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
            "the client kept the stream open"
        );
    }
}
