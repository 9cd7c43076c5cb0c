//! A plain game on threads of the test, which answers as the test says.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Background, Sandbox};

pub struct Fake {
    pub port: u16,
    commands: Arc<Mutex<Vec<String>>>,
    /// Lends the game a pid, so that one test can have several.
    _process: Background,
}

impl Sandbox {
    /// A game that answers each command with its arguments.
    pub fn echo(&self) -> Fake {
        self.fake("echo", |request, stream| Fake::reply(request, stream, request["args"].clone()))
    }

    /// `answer` writes the reply to each request but `list_commands`, and may hang up with `None`.
    pub fn fake(
        &self,
        name: &str,
        answer: impl Fn(&Value, &mut TcpStream) -> Option<()> + Send + Sync + 'static,
    ) -> Fake {
        self.fake_listing(name, || json!({"commands": []}), answer)
    }

    /// `listing` gives the data of each reply to `list_commands`.
    pub fn fake_listing(
        &self,
        name: &str,
        listing: impl Fn() -> Value + Send + Sync + 'static,
        answer: impl Fn(&Value, &mut TcpStream) -> Option<()> + Send + Sync + 'static,
    ) -> Fake {
        let answer = move |request: &Value, stream: &mut TcpStream| match &request["command"] {
            command if command == "list_commands" => Fake::reply(request, stream, listing()),
            _ => answer(request, stream),
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, process) = (listener.local_addr().unwrap().port(), self.spawn("serve"));
        let commands = Arc::<Mutex<Vec<String>>>::default();
        let (seen, answer) = (commands.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (seen, answer) = (seen.clone(), answer.clone());
                std::thread::spawn(move || {
                    BufReader::new(stream.try_clone().ok()?).lines().try_for_each(|line| {
                        let request: Value = serde_json::from_str(&line.ok()?).ok()?;
                        seen.lock().unwrap().push(request["command"].as_str()?.into());
                        answer(&request, &mut stream)
                    })
                });
            }
        });
        self.gmcp(&format!("registry add --name {name} --port {port} --pid {}", process.pid()))
            .ok();
        Fake { port, commands, _process: process }
    }
}

impl Fake {
    pub fn reply(request: &Value, stream: &mut TcpStream, data: Value) -> Option<()> {
        let reply = json!({"id": request["id"], "success": true, "data": data});
        stream.write_all(format!("{reply}\n").as_bytes()).ok()
    }

    /// How often it has received `command`.
    pub fn received(&self, command: &str) -> usize {
        self.commands.lock().unwrap().iter().filter(|seen| *seen == command).count()
    }
}
