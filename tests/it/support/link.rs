//! A bare client of `gmcp link`.

use serde_json::{Value, json};

use super::{Background, Sandbox};

pub struct Link {
    pub process: Background,
    pub hello: Value,
    /// Notifications, and answers that nobody has asked for yet.
    inbox: Vec<Value>,
    last_id: u64,
}

impl Sandbox {
    pub fn link(&self) -> Link {
        Link::of(&mut self.command("link"))
    }
}

impl Link {
    pub fn of(command: &mut std::process::Command) -> Self {
        let mut process = Background::of(command);
        Self { hello: process.json_line(), process, inbox: Vec::new(), last_id: 0 }
    }

    /// Sends a request, and gives its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.process.send(&request.to_string());
        self.last_id
    }

    /// The next message for which `wanted` holds.
    #[track_caller]
    pub fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(place) = self.inbox.iter().position(&wanted) {
                return self.inbox.remove(place);
            }
            self.inbox.push(self.process.json_line());
        }
    }

    /// The parameters of the next notification called `method`.
    #[track_caller]
    pub fn notified(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)["params"].take()
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let mut answer = self.next(|message| message["id"] == id);
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    #[track_caller]
    pub fn error(&mut self, id: u64) -> Value {
        let mut answer = self.next(|message| message["id"] == id);
        assert!(answer["result"].is_null(), "{answer}");
        answer["error"].take()
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    /// The `data` of the error of a request that has to fail.
    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.error(id)["data"].take()
    }
}
