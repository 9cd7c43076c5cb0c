//! Rewording a hint for an agent, which has tools and no command line.

/// The tool that does the job of each subcommand. The others, such as `init`, are a person's.
const TOOLS: [(&str, &str); 9] = [
    ("ls", "instances_list"),
    ("registry", "instances_list"),
    ("run", "game_connect"),
    ("logs", "game_logs"),
    ("commands", "commands_list"),
    ("call", "game_command"),
    ("stop", "game_stop"),
    ("lease acquire", "lease_acquire"),
    ("lease release", "lease_release"),
];
const ON_VIRTUAL_DISPLAY: &str =
    "`game_stop`, and then `game_connect` with the same `kind` and \"display\": \"virtual\"";
const FLAGS: [(&str, &str); 7] = [
    ("`gmcp run --display virtual`", ON_VIRTUAL_DISPLAY),
    ("name its --protocol", "give its protocol in a profile of gmcp.toml"),
    ("--instance (over MCP: `instance`)", "`instance`"),
    ("--wait (wait_ms)", "`wait_ms`"),
    ("--count or --need", "`count`"),
    ("--kind or --instance", "`kind` or `instance`"),
    ("--timeout", "`timeout_ms`"),
];

pub fn reword(hint: &str) -> String {
    // Breaking a lease is no step for an agent.
    let clauses = hint.split("; ").filter(|clause| !clause.contains("`gmcp lease break`"));
    let hint = Vec::from_iter(clauses).join("; ");
    let hint = FLAGS.iter().fold(hint, |hint, (flag, argument)| hint.replace(flag, argument));
    let as_tool = |quoted: &str| {
        let command = quoted.strip_prefix("gmcp ")?;
        TOOLS.iter().find(|(name, _)| command.starts_with(name)).map(|&(_, tool)| tool)
    };
    Vec::from_iter(hint.split('`').map(|part| as_tool(part).unwrap_or(part))).join("`")
}
