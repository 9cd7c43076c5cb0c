//! `gmcp remote`.

use clap::Subcommand;
use serde_json::json;
use toml_edit::{Array, DocumentMut, Table, value};

use super::{Shell, table};
use crate::error::{Code, FileContext, Result};
use crate::platform::files;
use crate::remote::SshAddress;
use crate::remote::book::{self, Remote};

#[derive(Subcommand)]
pub enum Command {
    /// Name a machine, by its address for ssh or by a command that ends in `gmcp link`
    #[command(after_help = "Examples:\n  gmcp remote add box ssh://me@gpu-box\n  \
        gmcp remote add dev -- docker exec -i dev gmcp link\n  \
        gmcp remote add windows -- gmcp.exe link    # from WSL")]
    Add {
        #[arg(value_parser = book::parse_name)]
        name: String,
        #[arg(value_name = "ssh://[USER@]HOST[:PORT]", required_unless_present = "command")]
        address: Option<SshAddress>,
        #[arg(last = true, value_name = "CMD", conflicts_with = "address")]
        command: Vec<String>,
    },
    /// List the remotes
    #[command(after_help = "Example:\n  gmcp remote ls")]
    Ls,
    /// Forget a remote
    #[command(after_help = "Example:\n  gmcp remote rm box")]
    Rm { name: String },
}

impl Command {
    pub fn run(self, shell: &Shell) -> Result<()> {
        let output = shell.output;
        match self {
            Self::Add { name, address, command } => {
                let mut remote = Table::new();
                if let Some(address) = address {
                    remote["ssh"] = value(address.to_string());
                } else {
                    let fault = |cause| Code::InvalidParams.error(cause).hint("give it after --");
                    let words = Remote::Command(command).command().map_err(fault)?;
                    remote["command"] = value(Array::from_iter(words));
                }
                edit(|remotes| match remotes.insert(&name, remote.into()) {
                    Some(_) => Err(Code::InvalidParams
                        .error(format!("there is a remote {name:?} already"))
                        .hint(format!("to replace it, first run `gmcp remote rm {name}`"))),
                    None => Ok(()),
                })?;
                let line = format!("added {name}; try `gmcp ls --remote {name}`");
                output.either(&json!({"added": name}), &line)
            }
            Self::Rm { name } => {
                let none = Code::InvalidParams.error(format!("there is no remote {name:?}"));
                edit(|remotes| {
                    remotes.remove(&name).map(drop).ok_or(none.hint("see `gmcp remote ls`"))
                })?;
                output.either(&json!({"removed": name}), &format!("removed {name}"))
            }
            Self::Ls if output.json => output.data(&book::read()?),
            Self::Ls => {
                let rows = book::read()?.into_iter().map(|(name, remote)| [name, reach(remote)]);
                output.raw(&(table::of_texts(["NAME", "REACHED BY"], rows).trim_fmt() + "\n"))
            }
        }
    }
}

fn reach(remote: Remote) -> String {
    match remote {
        Remote::Ssh(address) => address,
        Remote::Command(words) => {
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
        }
    }
}

/// Changes the file, and keeps its comments.
fn edit(change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    let (path, mut remotes) = (book::path()?, book::text()?.parse().map_err(book::fault)?);
    change(&mut remotes)?;
    path.parent().map(files::create_dirs).transpose().at("create", &path)?;
    files::write_users_file(&path, remotes.to_string().as_bytes()).at("write", &path)
}
