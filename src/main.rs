//! The `gmcp` command.

fn main() {
    std::process::exit(gmcp::cli::main());
}
