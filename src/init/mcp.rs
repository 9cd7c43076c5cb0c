//! Adding gmcp to an MCP client's project configuration.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::client::McpClient;
use super::mcp_file::SERVER;
use super::{Installed, upgrade};
use crate::error::{Code, Error, FileContext, Result};
use crate::platform::{self, files};
use crate::registry::Registry;

const FILE_LIMIT: u64 = 1 << 20;
const BOM: &str = "\u{feff}";

/// gmcp's entry in one client's configuration.
pub struct Setup {
    client: McpClient,
    fields: Map<String, Value>,
    is_command_given: bool,
    /// It has a path that would be wrong in anyone else's checkout.
    pub names_this_machine: bool,
}

impl Setup {
    pub fn new(
        client: McpClient,
        command: Option<String>,
        read_only: bool,
        registry: &Registry,
    ) -> Result<Self> {
        let is_command_given = command.is_some();
        let command = command.map_or_else(own_command, Ok)?;
        let mut args = vec!["serve"];
        args.extend(read_only.then_some("--read-only"));
        args.push("--brief");
        args.extend(client.project().into_iter().flat_map(|folder| ["--project", folder]));
        args.extend(client.max_result().into_iter().flat_map(|limit| ["--max-result", limit]));
        // Clients strip the environment, and the server would then see none of the user's games.
        let has_own_registry = platform::default_registry_dir().as_deref() != Some(registry.dir());
        if has_own_registry {
            args.extend(["--registry", as_text(registry.dir())?]);
        }
        if client == McpClient::Lich && command.contains(char::is_whitespace) {
            return Err(Code::InvalidParams
                .error(format!("lich refuses a command with a space in it, as {command:?} has"))
                .hint("put gmcp on the PATH, or name another path to it with --command"));
        }
        let names_this_machine = has_own_registry || Path::new(&command).is_absolute();
        let launch = [("command", json!(command)), ("args", json!(args))];
        let fields = client.first_field().into_iter().chain(launch).chain(client.environment());
        let fields = fields.map(|(key, value)| (key.into(), value)).collect();
        Ok(Self { client, fields, is_command_given, names_this_machine })
    }

    /// A configuration with nothing else in it.
    pub fn snippet(&self) -> Result<String> {
        let written = self.client.format().set("", self.client.section(), &self.fields);
        written.map_err(|cause| Code::InvalidParams.error(cause))
    }

    /// An entry that is there gets what it lacks. Without `force`, one that says something else is
    /// an error and stays as it is.
    pub fn install(&self, project: &Path, force: bool) -> Result<Installed> {
        super::check_folder(project)?;
        let (file, format) = (self.client.file_in(project), self.client.format());
        let unusable = |cause: String| {
            let message = format!("{} was left as it is: {}", file.display(), cause.trim_end());
            Code::InvalidConfig.error(message).hint("correct it, or add by hand what --print shows")
        };
        let bytes = match files::read(&file, FILE_LIMIT) {
            Err(cause) if cause.kind() == std::io::ErrorKind::FileTooLarge => {
                return Err(unusable(cause.to_string()));
            }
            read => read.at("read", &file)?.unwrap_or_default(),
        };
        let whole = String::from_utf8(bytes).map_err(|_| unusable("it is not UTF-8".into()))?;
        let (bom, text) = whole.strip_prefix(BOM).map_or(("", &*whole), |text| (BOM, text));
        let document = format.parse(text).map_err(unusable)?;
        let entry = entry_in(&document, self.client.section()).map_err(unusable)?;
        let mut wanted = self.fields.clone();
        let old_command = entry.get("command").and_then(Value::as_str);
        if !force && !self.is_command_given && old_command.is_some_and(is_this_program) {
            wanted.shift_remove("command");
        }
        let changes = upgrade::changes(&entry, &wanted, force);
        let changes = changes.map_err(|key| differs(&file, &key))?;
        if !changes.is_empty() {
            let edited = format.set(text, self.client.section(), &changes).map_err(unusable)?;
            let bytes = format!("{bom}{edited}").into_bytes();
            files::write_users_file(&file, &bytes).at("write", &file)?;
        }
        Ok(Installed { changed: !changes.is_empty(), existed: !entry.is_empty(), file })
    }
}

/// gmcp's fields; none if it is not there yet.
fn entry_in(document: &Value, section: &str) -> Result<Map<String, Value>, String> {
    let mut object = document.as_object().ok_or("it is not an object")?;
    for key in [section, SERVER] {
        let Some(inner) = object.get(key) else { return Ok(Map::new()) };
        object = inner.as_object().ok_or_else(|| format!("its {key:?} is not an object"))?;
    }
    Ok(object.clone())
}

/// The value is not quoted: a URL holds the secret.
fn differs(file: &Path, key: &str) -> Error {
    Code::InvalidConfig
        .error(format!("{} already has {SERVER}, with a different {key:?}", file.display()))
        .hint("compare it with --print; --force overwrites it and keeps the entry's other keys")
}

/// The bare name where that works, so that the file can be shared; else this program's path.
fn own_command() -> Result<String> {
    if which::which_global("gmcp").is_ok() {
        return Ok("gmcp".into());
    }
    let own = std::env::current_exe().map_err(|it| Error::system("find this program", &it))?;
    as_text(dunce::simplified(&own)).map(String::from)
}

/// Another gmcp may be too old for the options that this one writes.
fn is_this_program(command: &str) -> bool {
    let named = which::which_global(command).ok().and_then(|path| path.canonicalize().ok());
    named.is_some() && named == std::env::current_exe().and_then(|own| own.canonicalize()).ok()
}

fn as_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        let message = format!("{} is not Unicode, so no configuration can name it", path.display());
        Code::InvalidParams.error(message).hint("rename it")
    })
}
