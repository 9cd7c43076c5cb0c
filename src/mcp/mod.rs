//! The MCP server: parse a tool call, call the client layer, shape the result.

mod arguments;
mod results;
mod session;
mod stdio;
mod streamed;
mod tools;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse,
    GetPromptResult, Implementation, ListPromptsResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::watch;

pub use stdio::serve_stdio;

use crate::client::{Client, Context};
use session::Session;

const INSTRUCTIONS: &str = "\
Drives running games and game editors, which other agents and tests may be using too. Call \
game_connect first, then game_command. Single commands need no lease. Call lease_acquire before \
steps that must not be interleaved with another client's (read then write, or several edits), \
and lease_release right after, since others wait meanwhile. BUSY and TIMEOUT mean that nothing \
ran: try again. OUTCOME_UNKNOWN means that the command may have run: look before you repeat it. \
After LEASE_LOST or INSTANCE_GONE, read the game's state afresh.";

/// How often a waiting call repeats its progress, for clients that time out on silence.
const HEARTBEAT: Duration = Duration::from_secs(2);

/// Serves one client.
#[derive(Clone)]
pub struct Server {
    context: Context,
    read_only: bool,
    /// Made at the first call, when the client has said its name.
    session: Arc<OnceLock<Session>>,
}

impl Server {
    pub fn new(context: Context, read_only: bool) -> Self {
        Self { context, read_only, session: Arc::default() }
    }

    fn session(&self, request: &RequestContext<RoleServer>) -> &Session {
        self.session.get_or_init(|| {
            let name = request.peer.peer_info().map(|peer| peer.client_info.name.clone());
            let client = Client::unnamed(self.context.clone(), name.as_deref().unwrap_or("agent"));
            Session { client, read_only: self.read_only }
        })
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_prompts().enable_tools().build())
            .with_server_info(Implementation::new("gmcp", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list(self.read_only)))
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        let client = &self.session(&request).client;
        // Clients ask at start-up, when no game is no error, and asking must not attach to one.
        let Some(instance) = client.attached_or_only().ok() else {
            return Ok(ListPromptsResult::with_all_items(Vec::new()));
        };
        let listed = client.prompts(&instance).await.map(|list| list["prompts"].clone());
        results::typed(listed).map(ListPromptsResult::with_all_items)
    }

    async fn get_prompt(
        &self,
        prompt: GetPromptRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let (client, arguments) =
            (&self.session(&request).client, prompt.arguments.unwrap_or_default());
        let got =
            async { client.prompt(&client.attached_or_only()?, &prompt.name, arguments).await };
        results::typed::<GetPromptResult>(got.await).map(Into::into)
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = tools::find(&call.name) else {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}", call.name),
                None,
            ));
        };
        let session = self.session(&request);
        let (news, heard) = watch::channel(String::new());
        let progress = |message: &str| drop(news.send_replace(message.into()));
        tokio::select! {
            biased;
            // Dropping the call takes it out of the queue, so it never runs later.
            () = request.ct.cancelled() => Err(ErrorData::internal_error("cancelled", None)),
            outcome = session.run(tool, call.arguments.unwrap_or_default(), &progress) => {
                Ok(results::finish(outcome, session.client.take_notices()).into())
            }
            never = report_progress(&request, heard) => match never {},
        }
    }
}

async fn report_progress(
    request: &RequestContext<RoleServer>,
    mut news: watch::Receiver<String>,
) -> std::convert::Infallible {
    if let Some(token) = request.meta.get_progress_token()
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
