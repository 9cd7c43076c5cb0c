//! Godot with the MCP Toolkit, which takes its port and its token file from the environment.

use std::ffi::OsString;
use std::path::PathBuf;

use super::{PROTOCOL, TOKEN_PATH, is_meant};
use crate::engines::godot::{engine_and_project, has_addon, pin_variable};
use crate::error::{Code, FileContext, Result};
use crate::plan::{Adapter, Port, Start};
use crate::platform::files;
use crate::registry::{Address, Endpoint, Entry, Kind};
use crate::text;

struct TokenFile(PathBuf);

impl Adapter for TokenFile {
    fn describe(&self, entry: &mut Entry) {
        entry.token_path = Some(self.0.clone());
        entry.engine = Some("godot".into());
    }
}

/// Pins the port, and names the token file.
pub fn prepare(start: &mut Start) -> Result<()> {
    let plan = &start.plan;
    if !is_meant(plan) {
        return prepare_beside(start);
    }
    let varies = given_token_file(start).is_none() || start.env.contains_key(TOKEN_PATH);
    if plan.kind == Some(Kind::Editor) && plan.copies() > 1 && !varies {
        let message = format!("each editor would overwrite the others' token in {TOKEN_PATH}");
        return Err(Code::InvalidConfig.error(message).hint(format!("unset {TOKEN_PATH}")));
    }
    let pin = pin_variable(plan.kind.unwrap_or_default());
    start.env.insert(pin.into(), start.launch.port.to_string().into());
    start.adapter = Some(Box::new(TokenFile(token_file(start)?)));
    Ok(())
}

/// For a launch of gmcp's addon in a project that has the toolkit too, gives that a port and a
/// token of its own. Its entry file would not do: copies overwrite it, and private data hides it.
fn prepare_beside(start: &mut Start) -> Result<()> {
    let is_addons = start.plan.protocol.as_ref().is_none_or(|it| *it == Default::default());
    let has_both = engine_and_project(&start.plan).is_some_and(|(_, project)| {
        has_addon(&project) && project.join("addons/godot_mcp_toolkit/plugin.cfg").is_file()
    });
    if !is_addons || !has_both {
        return Ok(());
    }
    let port = start.reserve(Port::any()?);
    // Both addons read the pin, which the launcher has kept already. Only the toolkit reads a band.
    let pin = pin_variable(start.plan.kind.unwrap_or_default());
    start.env.insert(pin.into(), OsString::new());
    start.env.extend(["MIN", "MAX"].map(|end| (format!("{pin}_{end}"), port.to_string().into())));
    start.endpoints.insert(PROTOCOL.to_string(), Endpoint::new(PROTOCOL, Address::local(port)));
    start.plan.token_file = Some(token_file(start)?);
    Ok(())
}

fn given_token_file(start: &Start) -> Option<PathBuf> {
    let given = start.env.get(TOKEN_PATH).cloned().or_else(|| std::env::var_os(TOKEN_PATH));
    let given = given.filter(|path| !path.is_empty()).map(|path| start.plan.working_dir.join(path));
    start.plan.token_file.clone().or(given)
}

/// Tells the child where its token is: in the user's file, else in one of the slot's own.
fn token_file(start: &mut Start) -> Result<PathBuf> {
    let given = given_token_file(start);
    // Games that found no token would each write one, and all but the last would be locked out.
    let keeps = match given.as_ref().map(|path| (path, path.metadata())) {
        Some((_, Err(cause))) if cause.kind() == std::io::ErrorKind::NotFound => false,
        Some((path, found)) => found.at("examine", path)?.len() > 0,
        None => false,
    };
    let path = given.unwrap_or_else(|| start.file("token"));
    if !keeps {
        files::write_whole(&path, text::random(32).as_bytes()).at("write", &path)?;
    }
    start.env.insert(TOKEN_PATH.into(), path.clone().into());
    Ok(path)
}
