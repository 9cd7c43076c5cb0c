//! Memory grows no faster than a message, and not at all for a client that does not read.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_request_that_is_large_outside_its_arguments_is_refused() {
    let sandbox = Sandbox::new();
    let mut agent = sandbox.agent("agent");
    let refused = agent.tool("game_command", json!({"command": "x", "scene": vec![0; 600_000]}));
    assert!(texts(&refused)[0].contains("500,000 values"), "{refused}");
    assert_eq!(data(&agent.tool("instances_list", json!({})))["returned"], 0);
}

#[test]
fn a_client_that_does_not_read_is_not_read_either() {
    let sandbox = Sandbox::new();
    let game = sandbox
        .fake("big", |request, stream| Fake::reply(request, stream, "x".repeat(99_000).into()));
    let client = json!({"name": "a", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let tool = json!({"name": "game_command", "arguments": {"command": "serve"}});
    let fronts = [
        ("serve", ("initialize", hello), ("tools/call", tool)),
        ("link", ("list", json!({})), ("call", json!({"command": "link"}))),
    ];
    for (front, first, repeated) in fronts {
        let mut command = sandbox.command(front);
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut input, output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
        let line = |id: usize, (method, params): &(&str, Value)| {
            format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
        };
        // They fit into the pipe, so writing them waits for nothing.
        let requests = Vec::from_iter((1..=100).map(|id| line(id, &repeated)));
        // Until an answer is stuck, a request that is slow makes room for another.
        input.write_all((line(0, &first) + &requests[..3].concat()).as_bytes()).unwrap();
        wait_until("an answer to be stuck", || game.received(front) == 3);
        input.write_all(requests[3..].concat().as_bytes()).unwrap();
        wait_until("the outbox to fill", || game.received(front) >= 60);
        // Other clients' round trips are the clock: a server that read on would outrun them.
        for _ in 0..30 {
            assert_eq!(sandbox.ls().len(), 1);
        }
        assert!(game.received(front) <= 70, "{front} ran {}", game.received(front));
        let answers = std::io::BufRead::lines(std::io::BufReader::new(output)).map(Result::unwrap);
        assert_eq!(answers.filter(|line| line.len() > 99_000).take(100).count(), 100);
        drop(input);
        assert!(server.wait().unwrap().success());
    }
}

mod long {
    use super::*;
    use crate::faults::after;

    const SIZE: usize = 4 << 20;

    fn peak_memory(pid: u32) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.split_whitespace().next().unwrap().parse::<usize>().unwrap() * 1024
    }

    /// Objects of about [`SIZE`], which as trees take 35 to 100 times that.
    fn shapes() -> [String; 2] {
        ["0", r#"{"a":[]}"#].map(|item| {
            format!(r#"{{"items":[{}{item}]}}"#, format!("{item},").repeat(SIZE / (item.len() + 1)))
        })
    }

    #[test]
    #[ignore = "a debug build takes long over so many values"]
    fn a_message_of_any_shape_passes_through_the_command_line_under_a_memory_cap() {
        let sandbox = Sandbox::new();
        let _game = sandbox.echo();
        for shape in shapes() {
            let file = std::fs::File::open(sandbox.write("args.json", &shape)).unwrap();
            // The cap counts what is reserved and untouched, such as stacks. A tree needs 140 MB.
            let mut call = after(&sandbox, "", "ulimit -d 100000", "call --timeout 2m echo -");
            assert!(Finished::of(call.stdin(file)).ok().trim_end() == shape);
        }
    }

    #[test]
    #[ignore = "a debug build takes long over so many values"]
    fn a_message_of_any_shape_costs_a_server_or_a_link_a_few_times_its_size() {
        let sandbox = Sandbox::new();
        let _game = sandbox.echo();
        let tool = json!({"name": "game_command", "arguments": {"command": "echo", "args": "?"}});
        let servers = [
            (sandbox.agent("agent").server, "tools/call", tool),
            (sandbox.link().process, "call", json!({"command": "echo", "args": "?"})),
        ];
        for (mut server, method, params) in servers {
            let request = json!({"jsonrpc": "2.0", "id": 9, "method": method, "params": params});
            let request =
                request.to_string().replace(r#""command""#, r#""timeout_ms":120000,"command""#);
            let at_rest = peak_memory(server.pid());
            for shape in shapes() {
                server.send(&request.replace(r#""?""#, &shape));
                let answer = eventually("the answer", || {
                    Some(server.line()).filter(|it| it.contains(r#""id":9"#))
                });
                assert!(answer.len() > SIZE, "{answer}");
            }
            let grown = peak_memory(server.pid()) - at_rest;
            assert!(grown < 10 * SIZE, "{method}: {grown}");
            server.finish().ok();
        }
    }
}
