//! One request of the link, while it runs.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Link;
use super::message::{self, Incoming};
use crate::error::Result;
use crate::json::Json;
use crate::pipe::Room;
use crate::protocol::{Additions, Asides, LONGEST_PARAM, Notification};
use crate::protocol::{Reply, Request, Response, Sender, invalid, read_params};
use crate::registry::InstanceId;
use crate::sync::lock;
use crate::wire::jsonrpc::{Fault, Message};

const ALIVE_EVERY: Duration = Duration::from_secs(1);

pub struct Running {
    link: Arc<Link>,
    request: Incoming,
    room: Room,
    cancelled: CancellationToken,
    /// Cancelled once it has had to wait, or goes on until it is cancelled.
    lingers: CancellationToken,
}

impl Running {
    pub fn admit(link: &Arc<Link>, request: Incoming, room: Room) -> Result<Self, (Json, Fault)> {
        let (id, cancelled) = (request.id.clone(), CancellationToken::new());
        let mut running = lock(&link.running);
        if running.contains_key(id.text()) {
            return Err((id, message::invalid_request("a request with this id is under way")));
        }
        if !["cancel", "release"].contains(&request.method.as_str()) {
            room.check_limit().map_err(|error| (id.clone(), error.into()))?;
        }
        if !id.is_null() {
            running.insert(id.to_string(), cancelled.clone());
        }
        let room = room.for_request(request.params.text().len() > LONGEST_PARAM);
        Ok(Self { link: Arc::clone(link), request, room, cancelled, lingers: Default::default() })
    }

    pub async fn answer(self) {
        let waits_for_nobody = async {
            self.link.input_ended.cancelled().await;
            self.lingers.cancelled().await;
        };
        let outcome = tokio::select! {
            biased;
            () = self.cancelled.cancelled() => Err(message::cancelled()),
            () = waits_for_nobody => Err(message::cancelled()),
            outcome = self.room.during(self.run()) => outcome,
        };
        let id = self.request.id;
        lock(&self.link.running).remove(id.text());
        // A request without an id is a notification, which has no answer.
        if !id.is_null() {
            drop(self.link.outbox.send(Message::response(id, outcome)));
        }
    }

    async fn run(&self) -> Result<Json, Fault> {
        let Incoming { method, params, .. } = &self.request;
        let sender = Sender::of(params)?;
        match method.as_str() {
            "begin" => return Ok(self.begin()?),
            "cancel" => return Ok(self.cancel()?),
            "close" => {
                let client = sender.client.ok_or_else(|| invalid("client", "it is missing"))?;
                self.link.sessions.close(client).await;
                return Ok(Json::empty_object());
            }
            _ => {}
        }
        let request =
            Request::parse(method, params).ok_or_else(|| message::no_method(method))??;
        let has_notices =
            matches!(request, Request::Acquire(_) | Request::Call(_) | Request::Restart(_));
        let Reply { outcome, asides } = self.pass_on(&sender, request).await?;
        match outcome {
            Ok(response) => Ok(with_asides(&response, asides, has_notices)),
            Err(error) => Err(Fault { data: with_asides(&error, asides, false), ..error.into() }),
        }
    }

    async fn pass_on(&self, sender: &Sender, request: Request) -> Result<Reply> {
        let (sessions, mut released) = (&self.link.sessions, None);
        let keeps = matches!(&request, Request::Acquire(it) if it.keep);
        match &request {
            Request::Acquire(it) if keeps && (it.detached || sessions.is_visited()) => {
                return Err(invalid("keep", "only its client's own `renew` keeps such a lease"));
            }
            Request::Release(it) => released.clone_from(&it.lease),
            _ => {}
        }
        let session = sessions.of(sender)?;
        let progress = |message: &str| {
            self.linger();
            if !self.link.outbox.is_backed_up() {
                let (id, message) = (self.request.id.clone(), message.into());
                drop(self.link.outbox.send(Notification::Progress { id, message }.into()));
            }
        };
        let handled = session.handle(sender.holder.as_deref(), request, &progress);
        let mut reply = match released {
            Some(lease) => sessions.releasing(&lease, handled).await,
            None => handled.await,
        };
        match &mut reply.outcome {
            Ok(Response::Acquire(grant)) if keeps => {
                let (lost, link) = (sessions.keep(session, grant.clone()), Arc::clone(&self.link));
                tokio::spawn(async move { lost.await.map(|it| link.outbox.send(it.into())) });
            }
            Ok(Response::Logs(log)) => {
                let notification = |id, lines| Notification::Lines { id, lines };
                self.follow(&mut log.lines, log.more.take(), notification).await?;
            }
            Ok(Response::Events(journal)) => {
                let notification = |id, events| Notification::Events { id, events };
                self.follow(&mut journal.events, journal.more.take(), notification).await?;
            }
            _ => {}
        }
        Ok(reply)
    }

    /// The release that it waits for may be among the requests that have not been read yet.
    fn linger(&self) {
        self.room.step_aside();
        self.lingers.cancel();
    }

    /// Sends what there is `so_far`, even if that is nothing, and then each addition.
    async fn follow<T>(
        &self,
        so_far: &mut Vec<T>,
        more: Option<Additions<T>>,
        notification: fn(Json, Vec<T>) -> Notification,
    ) -> Result<()> {
        let Some(mut more) = more else { return Ok(()) };
        let send =
            |batch| self.link.outbox.send(notification(self.request.id.clone(), batch).into());
        let _ = send(std::mem::take(so_far)).await;
        self.linger();
        while let Some(batch) = more.next().await.transpose()? {
            if !batch.is_empty() {
                let _ = send(batch).await;
            }
        }
        Ok(())
    }

    fn begin(&self) -> Result<Json> {
        self.link.sessions.receive(read_params(&self.request.params, |_| true)?)?;
        let link = Arc::clone(&self.link);
        tokio::spawn(link.input_ended.clone().run_until_cancelled_owned(async move {
            loop {
                tokio::time::sleep(ALIVE_EVERY).await;
                let _ = link.outbox.send(Notification::Alive {}.into()).await;
            }
        }));
        Ok(Json::empty_object())
    }

    fn cancel(&self) -> Result<Json> {
        let id = Some(self.request.params.get("id")).filter(|id| !id.is_null());
        let id = id.ok_or_else(|| invalid("id", "it is missing"))?;
        let other =
            lock(&self.link.running).get(id.text()).filter(|_| id != self.request.id).cloned();
        Ok(json!({"cancelled": other.inspect(CancellationToken::cancel).is_some()}).into())
    }
}

/// The fields of a response or an error, and those of its asides. With `has_notices`, these are
/// there even if there are none.
fn with_asides(main: &impl Serialize, asides: Asides, has_notices: bool) -> Json {
    #[serde_with::skip_serializing_none]
    #[derive(Serialize)]
    struct Whole<T> {
        #[serde(flatten)]
        main: T,
        notices: Option<Vec<String>>,
        attached: Option<InstanceId>,
        drove: Option<(InstanceId, String)>,
    }
    let notices = Some(asides.notices).filter(|all| has_notices || !all.is_empty());
    Json::of(&Whole { main, notices, attached: asides.attached, drove: asides.drove })
}
