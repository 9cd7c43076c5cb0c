//! What MCP servers do that the standards allow, or that their users expect to work.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::{Finished, Sandbox};

#[allow(dead_code)]
#[path = "../../games/stand_in/http.rs"]
mod http;

/// Calls the tool of a server whose `respond` is given each request, its reply and its own port.
fn call(respond: impl Fn(&http::Request, &[u8], u16) -> Vec<u8> + Sync) -> Finished {
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    let add =
        format!("registry add --protocol mcp-http --port {port} --pid {}", std::process::id());
    sandbox.gmcp(&add).ok();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = http::Request::read(&stream) else { continue };
                if request.path == "/end" {
                    break;
                }
                let result = json!({
                    "protocolVersion": "2025-11-25",
                    "tools": [{"name": "hello"}],
                    "content": [{"type": "text", "text": "hello THERE"}],
                });
                let reply = json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result});
                let _ = stream.write_all(&respond(&request, reply.to_string().as_bytes(), port));
            }
        });
        let finished = sandbox.gmcp("--json call hello");
        TcpStream::connect(("127.0.0.1", port)).unwrap().write_all(b"GET /end x\r\n\r\n").unwrap();
        finished
    })
}

fn response(kind: &str, body: &[&[u8]]) -> Vec<u8> {
    [format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\n\r\n").into_bytes(), body.concat()]
        .concat()
}

fn redirect(status: u16, to: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status} -\r\nlocation: {to}\r\ncontent-length: 0\r\n\r\n").into()
}

#[test]
fn a_redirect_on_the_same_address_is_followed() {
    let places = ["/mcp/", "mcp/", "http://127.0.0.1:PORT/mcp/", "HTTP://LocalHost:PORT/mcp/?a=1"];
    for (status, to) in [301, 302, 307, 308].into_iter().zip(places) {
        let called = call(|request, reply, port| match request.path.starts_with("/mcp/") {
            true => response("application/json", &[reply]),
            false => redirect(status, &to.replace("PORT", &port.to_string())),
        });
        assert_eq!(called.json(), "hello THERE", "{to}");
    }
}

#[test]
fn no_redirect_leads_elsewhere_goes_on_for_ever_or_repeats_a_call() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    for to in [&format!("http://{}/mcp", other.local_addr().unwrap()), "/mcp"] {
        let refused = call(|_, _, _| redirect(307, to));
        assert!(
            refused.stdout.contains(to) && refused.stdout.contains("--url-path"),
            "{refused:?}"
        );
    }
    assert!(other.accept().is_err());
    let refused = call(|request, reply, _| {
        assert_eq!(request.path, "/mcp");
        match request.body["method"] == "tools/call" {
            true => redirect(307, "/again"),
            false => response("application/json", &[reply]),
        }
    });
    assert!(refused.stdout.contains("/again"), "{refused:?}");
}

#[test]
fn an_event_stream_is_read_as_its_standard_says() {
    let starts: [&[u8]; 5] = [
        b"x-trace: 1\n",
        b"no colon\n",
        b"\xef\xbb\xbf: a comment\r\nretry: soon\r\n",
        b"event: other\nevent: message\nid: 1\nid: 2\r",
        b"event: other\ndata: not for us\n\ndata\n\n",
    ];
    for start in starts {
        let called =
            call(|_, reply, _| response("text/event-stream", &[start, b"data:", reply, b"\n\n"]));
        assert_eq!(called.json(), "hello THERE", "{}", start.escape_ascii());
    }
}

/// Calls a tool whose stream is `first`. The GETs get `later` in turn, and then 405. `REPLY` stands
/// for the reply. Also gives each GET's last event id.
fn resumed(first: &str, later: &[&str]) -> (Finished, Vec<String>) {
    let (replies, ids) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let called = call(|request, reply, _| {
        let (mut replies, mut ids) = (replies.lock().unwrap(), ids.lock().unwrap());
        let text = if request.body["method"] == "tools/call" {
            replies.push(String::from_utf8(reply.into()).unwrap());
            first
        } else if request.method == "GET" {
            assert_eq!(request.header("mcp-protocol-version"), "2025-11-25");
            ids.push(request.header("last-event-id").to_owned());
            later.get(ids.len() - 1).unwrap_or(&"HTTP/1.1 405 -\r\n\r\n")
        } else {
            return response("application/json", &[reply]);
        };
        match text.replace("REPLY", &replies[0]) {
            whole if whole.starts_with("HTTP") => whole.into(),
            events => response("text/event-stream", &[events.as_bytes()]),
        }
    });
    assert_eq!(replies.into_inner().unwrap().len(), 1, "the call was sent again");
    (called, ids.into_inner().unwrap())
}

#[test]
fn a_stream_that_ends_early_is_resumed_from_its_last_whole_event() {
    let broken = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\
                  content-length: 99\r\n\r\nid: b\ndata:\n\nid: c\ndata: {";
    let later = ["", "HTTP/1.1 503 -\r\n\r\n", broken, "id: d\n\n", "data: REPLY\n\n"];
    let (called, ids) = resumed("id: a\nretry: 10\ndata:\n\n", &later);
    assert_eq!(called.json(), "hello THERE");
    assert_eq!(ids, ["a", "a", "a", "b", "d"]);
}

#[test]
fn a_stream_that_cannot_be_resumed_leaves_the_outcome_unknown() {
    let gone = ["HTTP/1.1 404 -\r\n\r\n"; 9];
    for (first, later, gets, cause) in [
        ("data:\n\n", &[][..], 0, "without a reply"),
        ("id: 1\n\n", &[], 3, "405"),
        ("id: 1\n\n", &gone, 3, "404"),
        ("id: 1\n\ndata: {]\n\n", &[], 0, "received"),
    ] {
        let (called, ids) = resumed(first, later);
        assert!(called.stdout.contains("OUTCOME_UNKNOWN"), "{called:?}");
        assert!(called.stdout.contains(cause) && ids.len() == gets, "{called:?} {ids:?}");
    }
}

#[test]
fn a_server_without_a_name_is_not_called_while_its_tools_cannot_be_listed() {
    let lists = Mutex::new(0..);
    let called = call(|request, reply, _| match request.body["method"].as_str() {
        Some("tools/list") if lists.lock().unwrap().next() == Some(0) => {
            b"HTTP/1.1 500 -\r\n\r\nnot yet".into()
        }
        _ => response("application/json", &[reply]),
    });
    assert!(called.stdout.contains("not yet"), "{called:?}");
}

#[test]
fn bytes_that_are_not_utf8_cost_only_themselves() {
    let legacy = |reply: &[u8]| {
        let (before, after) = str::from_utf8(reply).unwrap().split_once("THERE").unwrap();
        [before.as_bytes(), b"\xc7\xd1", after.as_bytes()].concat()
    };
    let expected = Value::from("hello \u{fffd}\u{fffd}");
    assert_eq!(
        call(|_, reply, _| response("application/json", &[&legacy(reply)])).json(),
        expected
    );
    let streamed =
        call(|_, reply, _| response("text/event-stream", &[b"data: ", &legacy(reply), b"\n\n"]));
    assert_eq!(streamed.json(), expected);
}
