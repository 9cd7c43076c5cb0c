//! What would be lost with an editor.

use crate::client::Contact;
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::registry::Instance;
use crate::text;
use crate::wire::{Author, Instruction};

/// The command by which an editor tells whose work it holds.
const UNSAVED_EDITS: &str = "unsaved_edits";

pub enum Work {
    /// Each edit, in words. There may be none.
    Unsaved(Vec<String>),
    /// A person has asked agents to keep off.
    PersonWorking,
    /// It has no command by which to tell.
    Untold,
    Unanswered(Error),
}

impl Work {
    /// That of everyone but `author`.
    pub async fn of(editor: &Contact<'_>, author: Option<Author>) -> Self {
        Self::ask(editor, author).await.unwrap_or_else(Self::Unanswered)
    }

    async fn ask(editor: &Contact<'_>, author: Option<Author>) -> Result<Self> {
        // Without an id, it would pass for the author of every edit that came without one.
        let stranger = || Author { id: text::random(12), name: "gmcp".into() };
        let author = Some(author.unwrap_or_else(stranger));
        let request = Instruction { author, ..Instruction::new(UNSAVED_EDITS) };
        let edits = editor.ask_aside(&request).await?;
        if editor.editor_status().await?.is_some_and(|status| status.person_working) {
            return Ok(Self::PersonWorking);
        }
        let describe = |edit: Json| {
            let [by, file] = ["by", "file"].map(|it| edit.get(it).as_string().unwrap_or_default());
            format!("the unsaved edits of {by} to {file}")
        };
        Ok(match edits.map(|answer| answer.data.get("others")).filter(Json::is_array) {
            Some(edits) => Self::Unsaved(edits.items().map(describe).collect()),
            None => Self::Untold,
        })
    }

    /// For a client that has asked to end `editor`.
    pub fn check_may_end(self, editor: &Instance, force: bool) -> Result<()> {
        let others_work = |message| Code::Game("OTHERS_WORK".into()).error(message);
        match self {
            Self::PersonWorking => Err(Code::Game("PERSON_WORKING".into())
                .error(format!("a person is working in {editor}, and has asked agents to keep off"))
                .hint("go on with other work, or ask them")),
            Self::Unsaved(edits) if !force && !edits.is_empty() => {
                Err(others_work(format!("ending {editor} would drop {}", edits.join(", and ")))
                    .hint(r#"try again once they are saved; "force": true drops them"#))
            }
            Self::Unanswered(cause) if !force && cause.code != Code::InstanceGone => {
                Err(others_work(format!("it is not known what unsaved edits it has: {cause}"))
                    .hint(r#"try again once it answers; "force": true ends it all the same"#))
            }
            Self::Untold if !force => {
                Err(others_work(format!("{editor} cannot say whether it has unsaved edits"))
                    .hint(r#"save them in the editor; "force": true then ends it"#))
            }
            _ => Ok(()),
        }
    }
}
