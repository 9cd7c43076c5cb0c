//! The MCP server: turn a tool call into a request, and shape its response.

mod arguments;
mod greeting;
mod hints;
mod http;
mod http_sessions;
mod large;
mod listing;
mod overflow;
mod pictures;
mod results;
mod roots;
mod stdio;
mod tools;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse,
    GetPromptResult, Implementation, InputResponses, ListPromptsResult, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities,
    ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use http::HttpServer;
pub use overflow::SMALLEST_LIMIT;
pub use stdio::serve_stdio;

use crate::client::Context;
use crate::pipe::Room;
use crate::protocol::{
    Agent, Caller, Ending, Handler, Peer, Progress, Prompts, Reply, Request, Response, Span,
};
use crate::registry::InstanceId;
use crate::remote::Venue;
use crate::wire::Answer;
use http::Exchange;
use large::Lifted;
use overflow::Overflow;
use roots::Roots;

/// For a client that resumes a broken stream, or reads on after closing its own.
const CANCELLED: &str =
    "cancelled: a command that was waiting will not run; one that was sent may have";

const PASS_INSTANCE: &str = "there is no session: pass this id as `instance` to each call, and in \
    an editor your `scene` to each game_command";
const PASS_LEASE: &str =
    "there is no session: pass this `lease` to each game_command and to lease_release";

/// How often a waiting call repeats its progress, for clients that time out on silence.
const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Options {
    pub read_only: bool,
    /// `game_connect` answers in its short form, unless the call says otherwise.
    pub brief: bool,
    pub max_result: Option<usize>,
}

/// Serves one client.
#[derive(Clone)]
pub struct Server {
    context: Context,
    venue: Venue,
    options: Arc<Options>,
    roots: Arc<Roots>,
    span: Span,
    /// How many clients this process has named.
    named: Arc<AtomicU64>,
    /// Made at the first call, when the client has said its name.
    session: Arc<OnceLock<Arc<dyn Handler>>>,
    /// The instance whose prompts the client has last listed, or been told to list.
    prompts_of: watch::Sender<Option<InstanceId>>,
    /// Cancelled when a client over stdio has closed its end.
    input_ended: CancellationToken,
}

impl Server {
    pub fn new(context: Context, venue: Venue, options: impl Into<Arc<Options>>) -> Self {
        let (roots, named, session, prompts_of, input_ended) = Default::default();
        let (options, span) = (options.into(), Span::Process);
        Self { context, venue, options, roots, span, named, session, prompts_of, input_ended }
    }

    fn for_another_client(&self, span: Span) -> Self {
        let Self { context, venue, options, named, .. } = self.clone();
        Self { span, named, ..Self::new(context, venue, options) }
    }

    fn span(&self, request: &RequestContext<RoleServer>) -> Span {
        // rmcp serves a request that describes its client outside any session, in any version.
        let stands_alone =
            || request.meta.missing_required_keys(&ProtocolVersion::V_2026_07_28).is_empty();
        match self.span {
            Span::Session if stands_alone() => Span::Request,
            span => span,
        }
    }

    fn goes_by_roots(&self) -> bool {
        self.context.settings().project.is_none() && matches!(self.venue, Venue::Here(_))
    }

    /// The session that `request` belongs to, in the folder that its client has open, and what to
    /// tell the client if that is not known.
    async fn session(
        &self,
        request: &RequestContext<RoleServer>,
        answers: Option<&InputResponses>,
    ) -> (Arc<dyn Handler>, Option<String>) {
        let (span, settings) = (self.span(request), self.context.settings());
        let agent = Some(Agent { read_only: self.options.read_only, span });
        let caller = if span == Span::Request { Caller::Request } else { Caller::Connection };
        let open = || self.venue.open(Peer { name: self.name(span, request), agent, caller });
        // Without a session, nothing may pass from one client's request to another's.
        let (session, roots) = match span {
            Span::Request => (open(), &Roots::default()),
            _ => (self.session.get_or_init(open).clone(), &*self.roots),
        };
        let may_ask = self.goes_by_roots() && (span != Span::Request || answers.is_some());
        let root = tokio::select! {
            biased;
            root = roots.get(request, answers, &settings.working_dir), if may_ask => Some(root),
            () = self.input_ended.cancelled(), if may_ask => None,
            else => None,
        };
        let fault = root.and_then(|root| root.map(|root| session.move_to(root)).err());
        let news = |fault| {
            format!(
                "the client did not give its roots ({fault:.200}), so no change of folder has been \
                 followed; game_connect takes `project_path`"
            )
        };
        (session, fault.map(news))
    }

    /// Two copies of one agent give the same name, so those that share a process are numbered.
    fn name(&self, span: Span, request: &RequestContext<RoleServer>) -> String {
        let (said, unit) = match span {
            Span::Process => (request.client_info(), None),
            Span::Session => (request.client_info(), Some("session")),
            // For a caller that gives no name, rmcp would fill in its own.
            Span::Request => (request.meta.client_info(), Some("request")),
        };
        let (pid, name) = (self.context.process.pid, said.as_ref().map_or("agent", |it| &it.name));
        let number = |unit| format!(", {unit} {}", self.named.fetch_add(1, Ordering::Relaxed) + 1);
        format!("{name:.50} (pid {pid}{})", unit.map(number).unwrap_or_default())
    }

    async fn run_tool(
        &self,
        tool: &tools::Spec,
        call: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
        progress: Progress<'_>,
    ) -> Reply<Answer> {
        let given = call.arguments.unwrap_or_default();
        let answers = call.input_responses.or(call.request_state.map(|_| InputResponses::new()));
        let (asked, extras) = match arguments::request_of(tool, given, lifted(request)) {
            Ok(both) => both,
            Err(error) => return Err(error).into(),
        };
        let is_play = matches!(&asked, Request::Call(call) if call.command == "play");
        // One that gives a command's `scale` has chosen the size itself.
        let has_scale = matches!(&asked, Request::Call(call) if !call.args.get("scale").is_null());
        let ((session, doubt), span) =
            (self.session(request, answers.as_ref()).await, self.span(request));
        let Reply { outcome, mut asides } =
            session.handle(extras.holder.as_deref(), asked, progress).await;
        if span == Span::Request {
            // Its implicit lease must have ended before its answer leaves.
            session.close(Ending::Released).await;
        } else if asides.attached.is_some() {
            self.announce_prompts(asides.attached.clone(), request).await;
        }
        asides.notices.extend(doubt);
        // One that left out its lease would wait for itself.
        asides.notices.extend(match &outcome {
            Ok(Response::Connect(_)) if span == Span::Request => Some(PASS_INSTANCE.into()),
            Ok(Response::Acquire(_)) if span == Span::Request => Some(PASS_LEASE.into()),
            Ok(Response::Call(it)) if is_play => it.data.get("instance").as_string().map(|id| {
                format!(
                    "to drive the playtest, pass \"instance\": {id:?} to commands_list and \
                     game_command; calls without it still go to the editor. Others may restart it \
                     unless you hold it"
                )
            }),
            _ => None,
        });
        let mut outcome = outcome.map(|it| results::shape(it, &extras, self.options.brief));
        if let Ok(answer) = &mut outcome
            && !extras.full_image.unwrap_or(has_scale)
        {
            asides.notices.extend(pictures::fit_all(&mut answer.images).await);
        }
        Reply { outcome, asides }
    }

    /// Tells a client that has attached to another instance that its prompts have changed.
    async fn announce_prompts(&self, to: Option<InstanceId>, request: &RequestContext<RoleServer>) {
        let changed =
            self.prompts_of.send_if_modified(|of| std::mem::replace(of, to.clone()) != to);
        // Newer clients are told only if they have subscribed: see `listen`.
        let subscribes =
            |it: ProtocolVersion| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str();
        if changed && !request.protocol_version().is_some_and(subscribes) {
            let _ = request.peer.notify_prompt_list_changed().await;
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut offered = ServerCapabilities::builder().enable_tools().enable_prompts();
        if self.span != Span::Request {
            offered = offered.enable_prompts_list_changed();
        }
        ServerConfig::new(offered.build())
            .with_server_info(Implementation::new("gmcp", env!("CARGO_PKG_VERSION")))
            .with_instructions(crate::guide::instructions())
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().prompts_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let (mut changes, sink) = (self.prompts_of.subscribe(), subscription.sink());
        loop {
            tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                // The sink drops what the client did not subscribe to.
                _ = changes.changed() => drop(sink.notify_prompt_list_changed().await),
            }
        }
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        self.roots.forget();
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list(self.options.read_only)))
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        let listed = self.session(&request, None).await.0.ask(Prompts::default(), &|_| ()).await;
        // The client has seen these for itself, and needs no telling.
        self.prompts_of.send_if_modified(|of| {
            listed.iter().for_each(|listed| of.clone_from(&listed.instance));
            false
        });
        let listed = listed.map(|listed| listed.result["prompts"].clone());
        results::typed(listed).map(ListPromptsResult::with_all_items)
    }

    async fn get_prompt(
        &self,
        prompt: GetPromptRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let asked =
            Prompts { name: Some(prompt.name), arguments: prompt.arguments.unwrap_or_default() };
        let got = self.session(&request, None).await.0.ask(asked, &|_| ()).await;
        results::typed::<GetPromptResult>(got.map(|got| got.result)).map(Into::into)
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = tools::find(&call.name) else {
            let message = format!("there is no tool {:?}", call.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        let selects = !["renew", "release"].contains(&tool.method);
        if let Some(question) =
            Roots::question(&call, &request).filter(|_| selects && self.goes_by_roots())
        {
            return Ok(CallToolResponse::InputRequired(question));
        }
        if let ("acquire", Some(exchange)) = (tool.method, Exchange::of(&request)) {
            exchange.note_lease();
        }
        let command = call.arguments.as_ref().and_then(|it| it.get("command")?.as_str());
        let command = command.unwrap_or_default().to_owned();
        let room = request.extensions.get::<Arc<Room>>();
        let (news, heard) = watch::channel(String::new());
        let progress = |message: &str| {
            room.inspect(|room| room.step_aside());
            news.send_replace(message.into());
        };
        // A script that pipes its requests in gets the answers that need no waiting, and no more.
        let mut has_waited = heard.clone();
        let waits_for_nobody = async {
            self.input_ended.cancelled().await;
            has_waited.changed().await
        };
        let run = async {
            let run = self.run_tool(tool, call, &request, &progress);
            match room.map(|room| (room, room.check_limit())) {
                Some((_, Err(refusal))) if tool.method != "release" => Err(refusal).into(),
                Some((room, _)) => room.during(run).await,
                None => run.await,
            }
        };
        tokio::select! {
            biased;
            // Dropping the call takes it out of the queue, so it never runs later.
            () = abandoned(&request) => Err(ErrorData::internal_error(CANCELLED, None)),
            _ = waits_for_nobody => Err(ErrorData::internal_error(CANCELLED, None)),
            Reply { outcome, asides } = run => {
                let registry = &self.context.registry;
                let overflow = self.options.max_result.map(|limit| Overflow::new(registry, limit));
                Ok(results::finish(outcome, &command, asides.notices, overflow.as_ref()).into())
            }
            never = report_progress(&request, heard) => match never {},
        }
    }
}

fn lifted(request: &RequestContext<RoleServer>) -> Option<Lifted> {
    let over_http = || request.extensions.get::<hyper::http::request::Parts>()?.extensions.get();
    request.extensions.get::<Lifted>().or_else(over_http).cloned()
}

/// Returns when the client has cancelled the request, or has hung up on it.
async fn abandoned(request: &RequestContext<RoleServer>) {
    match Exchange::of(request) {
        Some(exchange) => drop(exchange.closed.run_until_cancelled(request.ct.cancelled()).await),
        None => request.ct.cancelled().await,
    }
}

async fn report_progress(
    request: &RequestContext<RoleServer>,
    mut news: watch::Receiver<String>,
) -> std::convert::Infallible {
    if let Some(token) = request.meta.get_progress_token()
        && Exchange::of(request).is_none_or(|exchange| exchange.streams)
        && news.changed().await.is_ok()
    {
        for step in 1u32.. {
            let message = news.borrow_and_update().clone();
            let note =
                ProgressNotificationParam::new(token.clone(), step.into()).with_message(message);
            let _ = request.peer.notify_progress(note).await;
            let _ = tokio::time::timeout(HEARTBEAT, news.changed()).await;
        }
    }
    std::future::pending().await
}
