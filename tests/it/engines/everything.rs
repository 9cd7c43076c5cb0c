//! The real `@modelcontextprotocol/server-everything`, shared by four clients.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::{call, offered};
use crate::support::{Agent, Sandbox, data, error_code, texts};

/// A mutation whose reply says which way it switched the server's one flag for the session.
const TOGGLE: &str = "toggle-simulated-logging";

fn quoted(relative: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(relative);
    assert!(path.exists(), "{} is missing: .ci/run installs it", path.display());
    shlex::try_quote(path.to_str().unwrap()).unwrap().into()
}

fn server() -> String {
    quoted("tests/sdk/node_modules/@modelcontextprotocol/server-everything/dist/index.js")
}

/// Four agents at once, each of which leases, writes twice, and reads its own sum.
fn share(sandbox: &Sandbox) {
    let work = |number: u64| {
        let mut agent = sandbox.agent(&format!("agent-{number}"));
        let mut fences = Vec::new();
        for round in 0..5 {
            let sum = agent.command("get-sum", json!({"a": number * 100, "b": round}));
            assert!(texts(&sum)[0].contains(&format!("is {}.", number * 100 + round)), "{sum}");
            let grant = data(&agent.tool("lease_acquire", json!({"wait_ms": 120_000})));
            // Over stdio all four share the flag, so a write by another would show here.
            for expected in ["Started", "Stopped"] {
                let toggled = agent.command(TOGGLE, json!({}));
                assert!(texts(&toggled)[0].contains(expected), "{toggled}");
            }
            sandbox
                .gmcp(&format!("call --wait 0s {TOGGLE}"))
                .fails(4, &[&format!("agent-{number}")]);
            data(&agent.tool("lease_release", json!({"lease": grant["lease"]})));
            fences.push(grant["instances"][0]["fence"].as_u64().unwrap());
        }
        fences
    };
    let fences: BTreeSet<u64> = std::thread::scope(|scope| {
        let agents = [1, 2, 3, 4].map(|number| scope.spawn(move || work(number)));
        agents.into_iter().flat_map(|agent| agent.join().unwrap()).collect()
    });
    assert_eq!(fences.len(), 20);
    assert_eq!(sandbox.ls().len(), 1);
    features(sandbox, &mut sandbox.agent("last"));
}

fn features(sandbox: &Sandbox, agent: &mut Agent) {
    assert_eq!(offered(sandbox, "", "echo")["access"], "read");
    let picture = agent.command("get-tiny-image", json!({}));
    assert!(picture["content"].as_array().unwrap().iter().any(|it| it["mimeType"] == "image/png"));
    let weather =
        sandbox.json(&call("", "get-structured-content", &json!({"location": "Chicago"})));
    assert!(weather["temperature"].is_number(), "{weather}");
    assert_eq!(error_code(&agent.command("get-sum", json!({"a": "x"}))), "COMMAND_FAILED");
    let task = call("--timeout 2m", "simulate-research-query", &json!({"topic": "leases"}));
    assert!(sandbox.gmcp(&task).ok().contains("Research Report: leases"));

    let prompts = agent.request("prompts/list", json!({}));
    assert!(prompts["prompts"].as_array().unwrap().iter().any(|it| it["name"] == "args-prompt"));
    let asked = json!({"name": "args-prompt", "arguments": {"city": "Oslo"}});
    let prompt: Value = agent.request("prompts/get", asked);
    assert!(prompt["messages"][0]["content"]["text"].as_str().unwrap().contains("Oslo"));
}

#[test]
#[ignore = "needs Node"]
fn four_clients_share_it_over_stdio() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("run --detach --protocol mcp-stdio -- node {} stdio", server()));
    share(&sandbox);
    assert!(!sandbox.gmcp("call get-env").ok().contains("GMCP_LAUNCH"));
}

#[test]
#[ignore = "needs Node"]
fn four_clients_share_it_over_http() {
    let (sandbox, loopback) = (Sandbox::new(), quoted("tests/everything/loopback.cjs"));
    let command =
        format!("env PORT={{port}} node --require {loopback} {} streamableHttp", server());
    sandbox.json(&format!("run --detach --protocol mcp-http -- {command}"));
    share(&sandbox);
}
