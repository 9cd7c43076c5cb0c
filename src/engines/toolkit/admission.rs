//! Asking gmcp's addon whether a command of the toolkit's may run, so that it is refused whenever
//! one of the addon's own would be.

use serde_json::json;

use super::commands::{BuiltIn, FORCE};
use crate::error::{Code, Error};
use crate::json::Json;
use crate::wire::ndjson::{Ndjson, STATUS, read_status};
use crate::wire::{Failure, Instruction, Refusal, Wire};

const ADMIT: &str = "gmcp.admit";
const LEAVE: &str = "gmcp.leave";

/// `command` is the line for `request` in the table, if there is one. Until [`leave`], the addon
/// takes what is edited for the work of the request's client.
pub async fn ask(
    addon: &mut Ndjson,
    request: &Instruction,
    command: Option<&BuiltIn>,
    changes: bool,
) -> Result<(), Failure> {
    let args = json!({
        "changes": changes,
        "needs_idle": command.is_some_and(|it| it.spec.needs_idle),
        "ends_playtest": command.is_some_and(|it| it.spec.ends_playtest),
        "saves": command.and_then(|it| it.saves.as_ref()),
        "drops": command.and_then(|it| it.dropped(&request.args)),
        "force": request.args.get(FORCE) == true,
    });
    // With the request's fence, scene and client.
    let question = Instruction { command: ADMIT.into(), args: args.into(), ..request.clone() };
    match addon.ask(&question).await {
        Err(Failure::Failed(error)) if error.code.as_str() == "UNKNOWN_COMMAND" => {
            judge_by_status(addon, request, command, changes).await
        }
        answer => answer.map(drop),
    }
}

/// Does not wait for the reply, since the command has run and a busy editor must not fail it now.
pub async fn leave(addon: &mut Ndjson) {
    // A connection that closes says the same.
    let _ = addon.send(&Instruction::new(LEAVE)).await;
}

/// For an addon that does not know [`ADMIT`].
async fn judge_by_status(
    addon: &mut Ndjson,
    request: &Instruction,
    command: Option<&BuiltIn>,
    changes: bool,
) -> Result<(), Failure> {
    let (name, args) = (STATUS.into(), Json::empty_object());
    let answer = addon.ask(&Instruction { command: name, args, ..request.clone() }).await?;
    let status = read_status(&answer).map_err(Failure::Broken)?;
    let not_now = |error: Error| Err(Failure::Refused(Refusal::NotNow, error));
    if changes && status.person_working {
        let message = "a person is working in this editor".into();
        let hint = "Reading still works. Do something else, and try again later.".into();
        return Err(Failure::Failed(Error::from_game(Some("PERSON_WORKING"), message, Some(hint))));
    }
    if changes && status.busy {
        return not_now(Code::Busy.error("another mutation is still running"));
    }
    if status.scanning && command.is_some_and(|it| it.spec.needs_idle) {
        return not_now(Code::Timeout.error("the editor is scanning the project's files"));
    }
    match &request.scene {
        Some(scene) if status.scene.as_ref() != Some(scene) => {
            not_now(Code::Busy.error(format!("{scene} is no longer the open scene")))
        }
        _ => Ok(()),
    }
}
