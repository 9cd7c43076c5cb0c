//! `gmcp doctor`.

use serde_json::json;

use super::Shell;
use super::output::Output;
use crate::doctor::{self, Finding, Level};
use crate::error::Result;
use crate::text::printable_lines;

pub async fn run(shell: &Shell) -> Result<i32> {
    let findings = match shell.choice {
        Some(_) => doctor::examine_hosts(shell.venue(shell.lenient_context(None)?)).await,
        None => doctor::examine(Ok(shell.registry.clone())).await,
    };
    report(&findings, shell.output)
}

pub fn report(findings: &[Finding], output: Output) -> Result<i32> {
    let healthy = findings.iter().all(|finding| finding.level != Level::Problem);
    if output.json {
        output.data(&json!({"healthy": healthy, "findings": findings}))?;
        return Ok((!healthy).into());
    }
    for finding in findings {
        let level = finding.level.to_string();
        let fix = finding.fix.as_ref().map(|fix| format!("\nfix: {fix}")).unwrap_or_default();
        let text = printable_lines(&format!("{}: {}{fix}", finding.check, finding.message));
        output.line(&format!("{level:<9}{}", text.replace('\n', "\n         ")))?;
    }
    Ok((!healthy).into())
}
