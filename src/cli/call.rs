//! `gmcp call`.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tokio::io::AsyncReadExt;

use super::Shell;
use super::args::{Name, Select};
use super::output::note;
use crate::env::{parse_duration, parse_positive};
use crate::error::{Code, Error, FileContext, Result};
use crate::json::Json;
use crate::lease::Handle;
use crate::protocol::{self, Call};
use crate::session::call_all_pages;
use crate::text;
use crate::wire::{Answer, MESSAGE_LIMIT, lines};

/// Run one command in an instance, and print its data as JSON
#[derive(Args)]
#[command(after_help = "Examples:\n  gmcp call teleport x=3 y=1\n  \
    gmcp call teleport '{\"x\":3,\"y\":1}'\n  \
    gmcp call screenshot --image shot.png")]
pub struct CallArgs {
    /// A name from `gmcp commands`
    command: String,
    /// Its arguments: a JSON object, or - to read that from stdin; then any as KEY=VALUE
    #[arg(value_name = "JSON|KEY=VALUE")]
    args: Vec<String>,
    /// Act under this lease [default: that of `gmcp exec`, else one for this command]
    #[arg(long, value_name = "H")]
    lease: Option<String>,
    /// In an editor, the scene to work in
    #[arg(long, value_name = "PATH")]
    scene: Option<String>,
    /// How long to wait for the lease [default: 30s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// How long the command may take [default: what it declares, or 10s]
    #[arg(long, value_name = "D", value_parser = parse_positive)]
    timeout: Option<Duration>,
    /// Save the reply's image here
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// Print a snapshot as lines, after the rest of the data [default: at a terminal]
    #[arg(long)]
    text: bool,
    /// Follow the command's pages to the end, printing one line of JSON for each
    #[arg(long)]
    all_pages: bool,
    /// The command ends the game: succeed once it has gone, with or without a reply
    #[arg(long)]
    expect_exit: bool,
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    select: Select,
}

impl CallArgs {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let json = self.args.first().filter(|it| pair_in(it).is_none());
        let args = parse_arguments(json.map(String::as_str)).await?;
        let call = Call {
            words: parse_words(&self.args[usize::from(json.is_some())..], &args)?,
            selector: self.select.selector(),
            lease: self.lease.as_deref().map(Handle::from),
            scene: self.scene.clone(),
            wait_ms: self.wait.map(text::millis),
            timeout_ms: protocol::millis(self.timeout),
            expect_exit: self.expect_exit,
            ..Call::new(&self.command, args)
        };
        self.image.as_deref().map(check_destination).transpose()?;
        let session = self.name.session(shell, self.select.context(shell)?, "gmcp call")?;
        let print = |reply| self.print(shell, reply);
        match self.all_pages {
            true => call_all_pages(&*session, call, &note, print).await,
            false => session.ask(call, &note).await.and_then(print),
        }
    }

    fn print(&self, shell: &Shell, mut reply: Answer) -> Result<()> {
        match (&self.image, reply.images.first()) {
            (Some(path), Some(image)) => std::fs::write(path, image.bytes()?).at("write", path)?,
            (Some(_), None) => {
                let message =
                    format!("{:?} ran, but returned no image: {}", self.command, reply.data);
                return Err(Code::CommandFailed.error(message).hint("leave out --image"));
            }
            (None, Some(_)) => note("the reply has an image; --image FILE saves it"),
            (None, None) => {}
        }
        let is_for_reading = !shell.output.json && (self.text || std::io::stdout().is_terminal());
        let screen = is_for_reading.then(|| reply.take_screen(&self.command)).flatten();
        if screen.is_none() || reply.data.fields().next().is_some() {
            shell.output.passed_on(&reply.data)?;
        }
        screen.map_or(Ok(()), |screen| shell.output.line(screen.trim_end()))
    }
}

/// Found before the command runs, since it may not be safe to run again.
fn check_destination(file: &Path) -> Result<()> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
    if file.is_dir() || folder.is_some_and(|folder| !folder.is_dir()) {
        let message = format!("--image {} is not a file in a folder that exists", file.display());
        let hint = "create the folder, or name another file";
        return Err(Code::InvalidParams.error(message).hint(hint));
    }
    Ok(())
}

/// JSON may have a `=` too, but only inside a string.
fn pair_in(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(key, _)| !key.is_empty() && !key.contains(['{', '[', '"', ' ']))
}

fn parse_words(words: &[String], json: &Json) -> Result<BTreeMap<String, String>> {
    let mut pairs = BTreeMap::new();
    for word in words {
        let Some((key, value)) = pair_in(word) else {
            return Err(Code::InvalidParams
                .error(format!("the argument {word:?} is not KEY=VALUE"))
                .hint("quote a value with spaces, as in text='New game'; JSON has to come first"));
        };
        if pairs.insert(key.into(), value.into()).is_some() || json.fields().any(|it| it.0 == key) {
            let error = Code::InvalidParams.error(format!("the argument {key} is given twice"));
            return Err(error.hint(format!("give it once; a list is written {key}='[1,2]'")));
        }
    }
    Ok(pairs)
}

async fn parse_arguments(given: Option<&str>) -> Result<Json> {
    let mut bytes = Vec::from(given.unwrap_or("{}"));
    if bytes == b"-" {
        bytes.clear();
        let read = tokio::io::stdin().take(MESSAGE_LIMIT as u64 + 1).read_to_end(&mut bytes).await;
        if read.map_err(|cause| Error::system("read stdin", &cause))? > MESSAGE_LIMIT {
            return Err(lines::too_long(Code::InvalidParams));
        }
    }
    let parsed = text::decode(&bytes).and_then(|text| Json::parse(&text));
    let object = parsed.and_then(|json| match json.is_object() {
        true => Ok(json),
        false => Err(format!("they are {}", text::excerpt(json.text().as_bytes()))),
    });
    object.map_err(|cause| {
        Code::InvalidParams.error(format!("the arguments are not a JSON object: {cause}")).hint(
            r#"quote them for your shell, as in '{"x":3}', write x=3, or pipe them in with -"#,
        )
    })
}
