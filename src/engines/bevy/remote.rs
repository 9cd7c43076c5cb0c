//! The Bevy Remote Protocol, as a client.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;

use super::methods::{self, DISCOVER, SCREENSHOT};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::platform::files;
use crate::registry::Address;
use crate::wire::http::{Pending, Server};
use crate::wire::{Answer, Catalog, Connections, Failure, Image, Instruction, Refusal, Status};
use crate::wire::{MESSAGE_LIMIT, Wire, jsonrpc, lines};

/// The last chunk of every PNG file.
const PNG_END: &[u8] = b"IEND\xae\x42\x60\x82";
const PICTURE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Remote {
    app: Server,
    call: Pending,
}

impl Remote {
    pub fn new(address: Address) -> Result<Self> {
        Ok(Self { app: Server::new(address, None)?, call: Pending::default() })
    }
}

#[async_trait]
impl Wire for Remote {
    async fn greet(&mut self) -> Result<Catalog> {
        let document = call(&self.app, DISCOVER, Json::empty_object()).await?;
        let listed = document.get("methods");
        if !listed.is_array() {
            return Err(lines::unexpected(&document, "Bevy's list of methods"));
        }
        let listed = lines::tree(&listed)?;
        let names = listed.as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
        let mut commands: Vec<_> = names.map(methods::describe).collect();
        commands.sort_by(|a, b| a.name.cmp(&b.name));
        let has_picture = commands.iter().any(|spec| spec.name == SCREENSHOT);
        let aliases =
            BTreeMap::from_iter(has_picture.then(|| ("screenshot".into(), SCREENSHOT.into())));
        Ok(Catalog { commands, aliases, connections: Connections::Many, ..Catalog::default() })
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        let (app, method, args) = (self.app.clone(), request.command.clone(), request.args.clone());
        if methods::is_stream(&method) {
            return Err(Code::InvalidParams
                .error(format!("{method:?} answers with a stream, and a command has one answer"))
                .hint("call the method without +watch, as often as you need"));
        }
        self.call = Pending::of(async move {
            match method == SCREENSHOT && args.get("path").is_null() {
                true => screenshot(&app, args).await,
                false => call(&app, &method, args).await.map(Answer::from),
            }
        });
        Ok(())
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        self.call.answer().await
    }

    /// Methods run one at a time and in order, so any answer shows that the earlier ones have.
    async fn status(&mut self, _fence: Option<u64>) -> Result<Status> {
        self.greet().await.map(|_| Status::default())
    }

    fn is_open(&mut self) -> bool {
        true
    }
}

async fn call(app: &Server, method: &str, args: Json) -> Result<Json, Failure> {
    // Some methods take no `params`, and fail on empty ones.
    let is_bare = args.fields().next().is_none();
    let request = jsonrpc::request(method, args).1;
    let request = if is_bare { request.without("params") } else { request };
    let (_, response) = app.ask("/", Some(&request)).await?;
    let outcome = jsonrpc::check_id(&request, response).and_then(|it| jsonrpc::outcome(&it));
    outcome.map_err(Failure::Broken)?.map_err(|fault| Failure::Failed(fault.into()))
}

/// The plugin only writes files, and some of its releases answer before they have.
async fn screenshot(app: &Server, args: Json) -> Result<Answer, Failure> {
    let folder = tempfile::tempdir().map_err(|cause| {
        Failure::Refused(Refusal::Final, Error::system("make a folder for the picture", &cause))
    })?;
    let path = folder.path().join("screenshot.png");
    call(app, SCREENSHOT, args.with("path", Json::of(&path.to_string_lossy()))).await?;
    let written = async {
        loop {
            match files::read(&path, MESSAGE_LIMIT as u64) {
                Ok(Some(png)) if png.ends_with(PNG_END) => return png,
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    let png = tokio::time::timeout(PICTURE_TIMEOUT, written).await.map_err(|_| {
        let error = Code::CommandFailed.error("the app took the screenshot, but wrote no file");
        Failure::Failed(error.hint("it needs a window, and Bevy's feature `png`"))
    })?;
    let images = vec![Image::png(base64::prelude::BASE64_STANDARD.encode(png))];
    Ok(Answer { images, ..Json::empty_object().into() })
}
