//! Carrying out requests on this machine, for the command line, MCP, the link and Rust alike.
//!
//! A [`Session`] is one connection. It finds whose request each is among its [`holders`], and which
//! [`project`] that one works in. The rest is a function for each request, most of which begin by
//! finding their [`target`].

mod accounting;
mod builds;
mod calling;
mod cases;
mod connect;
mod holder;
mod holders;
mod judging;
mod keep;
mod leasing;
mod lockstep;
mod names;
mod news;
mod paging;
mod pool;
mod project;
mod reading;
mod recording;
mod restart;
mod stays;
mod stop;
mod subject;
mod target;
mod wanted;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;

pub use builds::keep_to_builds;
use holder::Holder;
use holders::{Holders, Sender};
pub use keep::keep;
use names::Recalled;
pub use paging::call_all_pages;
use project::Projects;
pub use subject::Subject;

use crate::arbiter;
use crate::client::{Caller, Context, Limit, Place, Role};
use crate::error::Result;
use crate::protocol::{Asides, Ending, Handler, Peer, Progress, Reply, Request, Response, Span};
use crate::registry::Order;
use crate::settings::{Root, Settings};

pub struct Session {
    holders: Holders,
    projects: Projects,
}

impl Session {
    pub fn open(context: &Context, mut peer: Peer) -> Arc<dyn Handler> {
        let (context, mut settings) = (context.apart(), Settings::clone(&context.settings()));
        settings.keeps_to_project = peer.agent.is_some();
        settings.visitor.iter().for_each(|visitor| peer.name = visitor.name(&peer.name));
        context.set_settings(settings);
        let projects = Projects::new(context.settings());
        Arc::new(Self { holders: Holders::new(context, peer), projects })
    }

    async fn run_for_shell(
        &self,
        sender: &Sender,
        mut request: Request,
        progress: Progress<'_>,
    ) -> Result<Response> {
        let (holder, mut recalled) = (&*sender.holder, Recalled::default());
        let mut outcome = match recalled.complete(holder, &mut request).await {
            Ok(()) => self.run(sender, request, progress).await,
            Err(error) => Err(error),
        };
        // The request has run, so nothing may fail it now.
        if let Err(error) = recalled.remember(holder, &mut outcome).await {
            holder.client.notify(format!("the next command will not know of this one: {error}"));
        }
        outcome
    }

    async fn run(
        &self,
        sender: &Sender,
        mut request: Request,
        progress: Progress<'_>,
    ) -> Result<Response> {
        let holder = &*sender.holder;
        if holder.context().settings().visitor.is_some() {
            request.check_may_travel()?;
        }
        let place = &arrive(holder, &request);
        if holder.agent.is_some() {
            self.holders.make_way_for(holder, &request);
            self.projects.prepare(holder, &mut request).await?;
        }
        // The large futures are boxed, or each call would pay for their size.
        Ok(match request {
            Request::List(it) => Response::List(reading::list(holder, it).await?),
            Request::Connect(it) => {
                let named = it.selector.project.clone();
                let connected = connect::connect(holder, it, place, progress).boxed().await?;
                self.projects.note_connected(holder, named, &self.holders).await;
                Response::Connect(connected)
            }
            Request::Stop(it) => {
                Response::Stop(stop::stop(holder, it, place, progress).boxed().await?)
            }
            Request::Restart(it) => {
                Response::Restart(restart::restart(holder, it, place, progress).boxed().await?)
            }
            Request::Files(it) => {
                Response::Files(holder.context().files(|context| builds::files(context, it)).await?)
            }
            Request::Acquire(it) => {
                Response::Acquire(leasing::acquire(holder, it, place, progress).boxed().await?)
            }
            Request::KeepStart(it) => {
                Response::KeepStart(restart::keep_start(holder, it, place, progress).boxed().await?)
            }
            Request::Renew(it) => Response::Renew(leasing::renew(holder, it).await?),
            Request::Check(it) => Response::Check(leasing::check(holder, it).await?),
            Request::Release(it) => {
                let released = leasing::release(holder, it, place, progress).await;
                self.holders.forget_if_done(&sender.holder);
                Response::Release(released?)
            }
            Request::Break(it) => Response::Break(leasing::break_lease(holder, it).await?),
            Request::Call(it) => {
                let limit = sender.is_in_doubt.then_some(Limit::UnknownSender);
                Response::Call(calling::call(holder, it, limit, place, progress).await?)
            }
            Request::Commands(it) => {
                Response::Commands(calling::commands(holder, it, place, progress).await?)
            }
            Request::Prompts(it) => Response::Prompts(calling::prompts(holder, it).await?),
            Request::Verdict(it) => {
                Response::Verdict(judging::verdict(holder, it, place).boxed().await?)
            }
            Request::Errors(it) => Response::Errors(judging::errors(holder, it).boxed().await?),
            Request::Pool(it) => Response::Pool(pool::pool(holder, it, progress).boxed().await?),
            Request::Warnings(it) => Response::Warnings(pool::warnings(holder, it).await?),
            Request::Machine(it) => Response::Machine(reading::machine(holder, it).await?),
            Request::Records(_) => Response::Records(reading::records(holder).await?),
            Request::ReadRecord(it) => Response::ReadRecord(reading::record(holder, it).await?),
            Request::Logs(it) => Response::Logs(reading::logs(holder, it).await?),
            Request::Events(it) => Response::Events(reading::events(holder, it).await?),
        })
    }
}

/// Gives the request its place among its holder's others, before anything is awaited.
fn arrive(holder: &Holder, request: &Request) -> Place {
    let (role, name) = match request {
        Request::Call(call) => (Role::Write, call.command.as_str()),
        Request::Commands(_) => (Role::FreeRead, request.method()),
        Request::Connect(_) | Request::Restart(_) | Request::KeepStart(_) => {
            (Role::Connect, request.method())
        }
        Request::Acquire(_) => (Role::Acquire, request.method()),
        // As a release does, a stop waits for earlier commands to start, and not for a hung one.
        Request::Release(_) | Request::Stop(_) => (Role::Release, request.method()),
        _ => (Role::Aside, request.method()),
    };
    holder.client.arrivals.arrive(role, name)
}

#[async_trait]
impl Handler for Session {
    async fn handle(&self, name: Option<&str>, mut request: Request, tell: Progress<'_>) -> Reply {
        let sender = match self.holders.sender(name, &mut request) {
            Ok(sender) => sender,
            Err(refusal) => return Err(refusal).into(),
        };
        // A program renews and checks in the background, where nobody would read them.
        let hears_notices = sender.holder.agent.is_some()
            || !matches!(request, Request::Renew(_) | Request::Check(_));
        let outcome = match sender.holder.client.caller {
            Caller::Connection | Caller::Request => self.run(&sender, request, tell).await,
            Caller::Shell | Caller::NamedShell => {
                self.run_for_shell(&sender, request, tell).boxed().await
            }
        };
        let notices = if hears_notices { sender.holder.client.take_notices() } else { Vec::new() };
        let attached = self.holders.unnamed.state().attached.as_ref().map(|it| it.id().clone());
        let drove = sender.holder.state().drove.take();
        let step = sender.holder.state().step.take().map(Box::new);
        Reply { outcome, asides: Asides { notices, attached, drove, step } }
    }

    async fn close(&self, ending: Ending) {
        for holder in self.holders.all() {
            for lease in &holder.handles() {
                match ending {
                    Ending::Abandoned => leasing::abandon(&holder, lease),
                    Ending::Released => accounting::close(holder.context(), lease),
                }
            }
            if holder.client.caller == Caller::NamedShell {
                let own = holder.handles();
                let is_over = |it: &stays::Stay| it.lease.iter().any(|lease| own.contains(lease));
                // Otherwise its name's next command is told that the lease is lost.
                let _ = stays::leave(holder.context(), is_over).await;
            }
            holder.client.close();
        }
        arbiter::flush().await;
    }

    fn move_to(&self, root: Root) {
        self.projects.move_to(root);
    }
}

/// An HTTP server outlives its sessions, and the copies that were their own must not.
impl Drop for Session {
    fn drop(&mut self) {
        for holder in self.holders.all().iter().filter(|it| it.span() == Span::Session) {
            for slot in &holder.state().own_copies {
                let _ = holder.context().registry.request(slot, Order::Disown);
            }
        }
    }
}
