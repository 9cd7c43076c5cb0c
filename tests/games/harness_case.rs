//! A Rust test, as a program: it leases a game, makes the calls in its arguments, and lets go.

use serde_json::Value;

fn main() {
    let lease = gmcp::harness::Request::new().acquire().unwrap();
    for call in std::env::args().skip(1) {
        let call: Value = serde_json::from_str(&call).unwrap();
        let (command, args) = (call["command"].as_str().unwrap(), &call["args"]);
        // Only the verdict may fail it.
        let _ = match call["expect_exit"] == true {
            true => lease.call_to_exit(command, args),
            false => lease.call(command, args),
        };
    }
}
