//! One request's way to the host that it is for, and its response's way back.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::join_all;
use futures_util::stream::{self, StreamExt};
use tokio::sync::OwnedMutexGuard;

use super::following::{Followed, batches, events_of};
use super::visits::{Route, Visit};
use super::{Host, Pending, Remote, secret_of};
use crate::client::{Caller, Wait, could_deadlock};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::protocol::{Acquire, Asides, Events, Grant, Granted, Instances, Journal, Lines, Listed};
use crate::protocol::{Doings, Machine, ReadRecord, RecordList, RecordText, Records};
use crate::protocol::{Files, Response, Sender, Started, Verdict, no_pool_elsewhere, wrong_host};
use crate::protocol::{List, Logs, Method, Progress, Prompted, Released, Reply, Request};
use crate::record::Summary;
use crate::registry::{InstanceId, Selector};
use crate::sync::lock;
use crate::text;
use crate::verdict::write_up;

/// The latest grants to this process. A failed test's log is read after its lease.
static GRANTED_BY: Mutex<VecDeque<(Grant, Arc<Host>)>> = Mutex::new(VecDeque::new());

pub struct Trip<'a> {
    remote: &'a Remote,
    holder: Option<&'a str>,
    is_agents: bool,
    progress: Progress<'a>,
    asides: Mutex<Asides>,
    /// The instance that it has driven outside a test's lease, and its build.
    drove: Mutex<Option<(Route, InstanceId, String)>>,
}

impl<'a> Trip<'a> {
    pub fn new(remote: &'a Remote, holder: Option<&'a str>, progress: Progress<'a>) -> Self {
        let is_agents = remote.peer.agent.is_some();
        let (asides, drove) = Default::default();
        Self { remote, holder, is_agents, progress, asides, drove }
    }

    pub async fn make(self, request: Request) -> Reply {
        let outcome = self.run(request).await;
        let drove = lock(&self.drove).take();
        if let Some((route, id, build)) = drove {
            let news = self
                .difference(&route, id, build)
                .await
                .unwrap_or_else(|error| Some(format!("that game may have another build: {error}")));
            lock(&self.asides).notices.extend(news);
        }
        Reply { outcome, asides: std::mem::take(&mut lock(&self.asides)) }
    }

    async fn run(&self, mut request: Request) -> Result<Response> {
        let Remote { hosts, visits, .. } = self.remote;
        request.check_may_travel()?;
        let needs_no_search = matches!(request, Request::Renew(_) | Request::Release(_));
        if self.is_agents && (needs_no_search || request.lease().is_some()) {
            drop(self.in_order().await);
        }
        if let Some(lease) = request.lease().cloned() {
            let own = visits.route_of(&lease);
            if matches!(request, Request::Release(_)) {
                visits.forget(self.is_agents, |it| *it == lease);
            }
            let route = match own {
                Some(own) => own.unless_broken()?,
                None => Route::to(hosts.of_lease(&lease)?),
            };
            return self.receive(&route, &request, self.post(&route, &request)).await;
        }
        let selector = request.selector().cloned().unwrap_or_default();
        match request {
            Request::List(_) => self.list(&request, &selector).await.map(Response::List),
            Request::Acquire(it) => self.acquire_own_build(it).await.map(Response::Acquire),
            Request::Machine(it) => self.machine(it).await.map(Response::Machine),
            Request::Records(it) => self.records(it).await.map(Response::Records),
            Request::ReadRecord(it) => self.record(it).await.map(Response::ReadRecord),
            Request::Logs(it) => self.logs(it).await.map(Response::Logs),
            Request::Events(it) => self.events(it).await.map(Response::Events),
            // The host remembers the leases of a name.
            Request::Renew(_) | Request::Release(_)
                if self.remote.peer.caller != Caller::NamedShell =>
            {
                self.on_each_lease(request).await
            }
            Request::Pool(it) if it.auto => Ok(Response::Pool(Started::default())),
            Request::Pool(_) => Err(no_pool_elsewhere()),
            // Clients ask at start-up, and must not wait for a host then.
            Request::Prompts(it) if it.name.is_none() && self.visits().is_empty() => {
                let result = serde_json::json!({"prompts": []});
                Ok(Response::Prompts(Prompted { instance: None, result }))
            }
            _ => {
                let is_choosing = matches!(request, Request::Connect(_));
                let route = self.route(&selector, is_choosing).await?;
                let response = self.receive(&route, &request, self.post(&route, &request)).await?;
                if self.is_agents && (is_choosing || self.visits().is_empty()) {
                    visits.note(self.holder, &route, |visit| visit.is_chosen |= is_choosing);
                }
                Ok(response)
            }
        }
    }

    /// An agent's request with a lease names no holder, so all of its connection's are in one
    /// order.
    async fn in_order(&self) -> OwnedMutexGuard<()> {
        self.remote.order_of(self.holder.filter(|_| !self.is_agents)).lock_owned().await
    }

    fn visits(&self) -> Vec<Visit> {
        self.remote.visits.of(self.holder, self.is_agents)
    }

    /// To the instance that `selector` means. Unless the holder `is_choosing` anew, it must not go
    /// on over a new pipe, without the instance and the lease that it believes it has.
    async fn route(&self, selector: &Selector, is_choosing: bool) -> Result<Route> {
        let _in_order = self.in_order().await;
        let visits = self.visits();
        let is_attached = self.is_agents && *selector == Selector::new();
        let own = visits.iter().skip(if is_attached { visits.len().saturating_sub(1) } else { 0 });
        let own = Vec::from_iter(own.map(|visit| Arc::clone(&visit.route.host)));
        let host = self.remote.hosts.find(selector, &own).await?;
        match visits.into_iter().find(|visit| visit.route.host.word == host.word) {
            Some(visit) if !is_choosing => visit.route.unless_broken(),
            _ => Ok(Route::to(host)),
        }
    }

    /// Sends `request` in the holder's name. Requests arrive in the order of these calls.
    fn post(&self, Route { pipe, .. }: &Route, request: &Request) -> Pending {
        let Remote { id, peer, pipes, .. } = self.remote;
        let mut pipes = lock(pipes);
        if !pipes.iter().any(|known| Arc::ptr_eq(known, pipe)) {
            pipes.retain(|known| known.fault().is_none());
            pipes.push(Arc::clone(pipe));
        }
        let is_program = !self.is_agents && peer.caller == Caller::Connection;
        let sender = Sender {
            client: Some(id.clone()),
            holder: self.holder.or(is_program.then_some(&peer.name)).map(Into::into),
            peer: (!is_program).then(|| peer.clone()),
        };
        let mut request = request.clone();
        request.lease().into_iter().for_each(|lease| *lease = secret_of(lease));
        let mut sent = pipe.ask(request.method(), sender.around(&request));
        match request {
            Request::Call(call) if !call.read_only => sent.changes = Some(call.command),
            Request::Connect(_) | Request::Stop(_) | Request::Restart(_) => {
                sent.changes = Some(request.method().into());
            }
            Request::Release(_) => sent.outlasts_caller = true,
            // An agent may be answered with a lease that it has already, though not for an offer.
            Request::Acquire(it) if !self.is_agents || it.offer.is_some() => {
                sent.granting_to = Some(Json::of(id));
            }
            _ => {}
        }
        sent
    }

    /// The response to `request`, as it is to be understood on this machine.
    async fn receive(&self, route: &Route, request: &Request, sent: Pending) -> Result<Response> {
        let Reply { outcome, asides } = sent.answer(self.progress).await;
        let mut own = lock(&self.asides);
        own.notices.extend(asides.notices);
        own.attached = asides.attached;
        *lock(&self.drove) = asides.drove.map(|(id, build)| (route.clone(), id, build));
        let result = outcome.map_err(|error| match request {
            Request::Release(_) if error.code == Code::Unreachable => route.loss().unwrap_or(error),
            _ => error,
        })?;
        let (mut response, host) = (request.read_response(&result)?, Some(route.host.name.clone()));
        let handle = |lease| self.remote.hosts.handle(&route.host, lease);
        match &mut response {
            Response::List(all) => all.instances.iter_mut().for_each(|it| it.host = host.clone()),
            Response::Connect(connected) => connected.instance.host = host,
            Response::Restart(restarted) => restarted.instance.host = host,
            Response::Verdict(judged) if let Request::Verdict(Verdict { report, .. }) = request => {
                let findings = std::mem::take(&mut judged.findings);
                *judged = write_up(findings, host.as_deref(), report.as_deref());
            }
            Response::Renew(renewed) => renewed.lease = handle(&renewed.lease),
            Response::Check(standing) => standing.lease = handle(&standing.lease),
            Response::Acquire(grant) => {
                grant.lease = handle(&grant.lease);
                for granted in &mut grant.instances {
                    (granted.host, grant.fence) = (host.clone(), granted.fence);
                }
            }
            _ => {}
        }
        Ok(response)
    }

    /// How the instance with this `build` differs from the checkout here, if it does.
    async fn difference(
        &self,
        route: &Route,
        id: InstanceId,
        build: String,
    ) -> Result<Option<String>> {
        let checkout = self.remote.checkout().await?;
        if !checkout.would_refuse(&build) {
            return Ok(None);
        }
        let pair = [checkout.builds(), vec![id.to_string()]].concat();
        if let Some((_, words)) = lock(&self.remote.told).as_ref().filter(|it| it.0 == pair) {
            return Ok(Some(words.clone()));
        }
        let files = Files { selector: Selector::new().instance(id.as_str()), now: false };
        let words = checkout.difference(&route.host.name, &route.host.files(&files).await?);
        *lock(&self.remote.told) = Some((pair, words.clone()));
        Ok(Some(words))
    }

    /// A test gets only the build of its own checkout. An agent is told of another.
    async fn acquire_own_build(&self, mut request: Acquire) -> Result<Grant> {
        request.any_build |= self.remote.context.settings().any_build;
        if self.is_agents || request.any_build {
            return self.acquire(request).await;
        }
        let checkout = self.remote.checkout().await?;
        request.builds = checkout.builds();
        let refusal = match self.acquire(request.clone()).await {
            Err(refusal) if refusal.code == Code::WrongBuild => refusal,
            outcome => return outcome,
        };
        let selector = request.wants()?.needs.swap_remove(0).selector;
        let (files, hosts) = (Files { selector, now: true }, self.remote.hosts.all().await?);
        let differs = async |host: &Arc<Host>| {
            tokio::select! {
                files = host.files(&files) => Some(checkout.difference(&host.name, &files.ok()?)),
                _ = host.falls_silent() => None,
            }
        };
        let differences = join_all(Vec::from_iter(hosts.iter().take(4).map(differs))).await;
        let differences = Vec::from_iter(differences.into_iter().flatten());
        Err(if differences.is_empty() { refusal } else { wrong_host(differences.join("; ")) })
    }

    async fn acquire(&self, request: Acquire) -> Result<Grant> {
        let (Remote { hosts, visits, peer, .. }, wait) =
            (self.remote, request.wait(self.is_agents));
        // One host keeps the order, and sees a deadlock, by itself. A farm has to do both here.
        let _in_order = (hosts.is_farm() && !self.is_agents).then_some(self.in_order().await);
        let (broken, own): (Vec<_>, Vec<_>) =
            self.visits().into_iter().partition(|visit| visit.route.loss().is_some());
        let lost = Vec::from_iter(broken.iter().flat_map(|visit| &visit.leases).map(|it| &it.0));
        visits.forget(self.is_agents, |lease| lost.contains(&lease));
        if hosts.is_farm() && wait == Wait::ForTurn && !own.is_empty() {
            return Err(could_deadlock());
        }
        let until = wait.until();
        let take = |host: Arc<Host>, offer: Option<String>| {
            let wait_ms = request.wait_ms.and(until).map(|until| text::millis(until.left()));
            let request = Acquire { offer, wait_ms, keep: false, ..request.clone() }.into();
            let route = Route::to(host);
            let sent = self.post(&route, &request);
            async move { Ok((self.receive(&route, &request, sent).await?, route)) }.boxed()
        };
        // An agent stays where it has this lease already, or where it has connected.
        let has_it = own.iter().rfind(|it| it.leases.iter().any(|it| it.1 == request.selector));
        let chosen = own.last().filter(|it| it.is_chosen && request.selector == Selector::new());
        let (response, route) = match has_it.or(chosen).filter(|_| self.is_agents) {
            Some(visit) => take(Arc::clone(&visit.route.host), None).await?,
            None => {
                let holder = self.holder.unwrap_or(&peer.name);
                hosts.place((&request, wait, holder), &take, self.progress).await?
            }
        };
        let grant = Acquire::output(response)?;
        let mut granted_by = lock(&GRANTED_BY);
        granted_by.truncate(255);
        granted_by.push_front((grant.clone(), Arc::clone(&route.host)));
        if !request.detached {
            visits.note(self.holder, &route, |visit| {
                visit.leases.retain(|(lease, _)| *lease != grant.lease);
                visit.leases.push((grant.lease.clone(), request.selector.clone()));
            });
        }
        Ok(grant)
    }

    /// An agent's renewal or release of all that it has. The outcome is a failure, if there is one.
    async fn on_each_lease(&self, request: Request) -> Result<Response> {
        let Remote { hosts, visits, .. } = self.remote;
        let (own, is_release) = (self.visits(), matches!(request, Request::Release(_)));
        let leased = Vec::from_iter(own.iter().filter(|visit| !visit.leases.is_empty()));
        if own.is_empty() && hosts.is_farm() {
            let none = Code::InvalidParams.error("there is no lease to renew");
            let nothing = is_release.then_some(Response::Release(Released { released: false }));
            return nothing.ok_or_else(|| none.hint("pass `lease`, or acquire one"));
        } else if leased.is_empty() {
            let route = self.route(&Selector::new(), false).await?;
            return self.receive(&route, &request, self.post(&route, &request)).await;
        }
        let ask = async |visit: &Visit| {
            let is_there = |lease: &_| visit.leases.iter().any(|it| it.0 == *lease);
            let forget = || visits.forget(self.is_agents, is_there);
            is_release.then(forget);
            let route = visit.route.clone().unless_broken().inspect_err(|_| forget())?;
            let outcome = self.receive(&route, &request, self.post(&route, &request)).await;
            outcome.inspect_err(|_| forget())
        };
        let mut outcomes = join_all(Vec::from_iter(leased.into_iter().map(ask))).await;
        outcomes.swap_remove(outcomes.iter().position(Result::is_err).unwrap_or(0))
    }

    /// The host in a farm that has lately granted such an instance, so that no other is dialled.
    fn granted_by(&self, is_meant: impl Fn(&Granted) -> bool) -> Option<Arc<Host>> {
        let grants = lock(&GRANTED_BY);
        let (_, host) = grants.iter().find(|(grant, _)| grant.instances.iter().any(&is_meant))?;
        self.remote.hosts.is_farm().then(|| Arc::clone(host))
    }

    /// Each host's answer. One that fails is a notice, unless no other has anything to tell.
    async fn of_each<T, F: Future<Output = Result<T>>>(
        &self,
        ask: impl Fn(Arc<Host>) -> F,
        is_empty: fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let (mut answers, mut faults) = (Vec::new(), Vec::new());
        for outcome in join_all(self.remote.hosts.all().await?.into_iter().map(ask)).await {
            outcome.map_or_else(|fault| faults.push(fault), |answer| answers.push(answer));
        }
        if let Some(fault) = faults.first().filter(|_| answers.iter().all(is_empty)) {
            return Err(fault.clone());
        }
        lock(&self.asides).notices.extend(faults.iter().map(|it| format!("left out: {it}")));
        Ok(answers)
    }

    async fn list(&self, request: &Request, selector: &Selector) -> Result<Instances> {
        let list = async |host: Arc<Host>| {
            let route = Route::to(host);
            let response = self.receive(&route, request, self.post(&route, request)).await?;
            Ok(List::output(response)?.instances)
        };
        let instances =
            match self.granted_by(|it| selector.instance.as_deref() == Some(it.id.as_str())) {
                Some(host) => list(host).await?,
                None => self.of_each(list, Vec::<Listed>::is_empty).await?.concat(),
            };
        Ok(Instances { instances })
    }

    async fn ask<M: Method>(&self, host: Arc<Host>, request: M) -> Result<(String, M::Output)> {
        let (name, route, request) = (host.name.clone(), Route::to(host), request.into());
        let response = self.receive(&route, &request, self.post(&route, &request)).await?;
        Ok((name, M::output(response)?))
    }

    async fn machine(&self, request: Machine) -> Result<Doings> {
        let mut all = Doings::default();
        for (host, mut own) in self.of_each(|it| self.ask(it, request.clone()), |_| false).await? {
            own.resources.iter_mut().for_each(|it| it.host = Some(host.clone()));
            own.vacancies.iter_mut().for_each(|it| it.host = Some(host.clone()));
            all.resources.extend(own.resources);
            all.vacancies.extend(own.vacancies);
            all.repositories.extend(own.repositories);
            all.hosts.push(host);
        }
        Ok(all)
    }

    async fn records(&self, request: Records) -> Result<RecordList> {
        let mut records = Vec::new();
        for (host, own) in self.of_each(|it| self.ask(it, request.clone()), |_| false).await? {
            let hosted = |row| Summary { host: Some(host.clone()), ..row };
            records.extend(own.records.into_iter().map(hosted));
        }
        records.sort_by(|a, b| b.until.total_cmp(&a.until));
        Ok(RecordList { records })
    }

    /// From the first host that has it.
    async fn record(&self, request: ReadRecord) -> Result<RecordText> {
        let hosts = self.remote.hosts.all().await?.into_iter();
        let mut answers = join_all(hosts.map(|host| self.ask(host, request.clone()))).await;
        answers.sort_by_key(Result::is_err);
        let none = || Err(crate::record::Records::no_such(request.id.as_str()));
        answers.into_iter().next().unwrap_or_else(none).map(|(_, text)| text)
    }

    async fn logs(&self, logs: Logs) -> Result<Lines> {
        let request = &logs.clone().into();
        let of = |route: Route| batches::<String>(self.post(&route, request), "lines");
        let route = match self.granted_by(|it| Some(it.fence.0) == logs.fence) {
            Some(host) => Ok(Route::to(host)),
            None => self.route(&logs.selector, false).await,
        };
        let (first, more) = match route {
            Ok(route) => of(route).await?,
            // A game that has ended is in no listing, but its host still has its log.
            Err(none) if none.code == Code::NoInstance => {
                let all = self.remote.hosts.all().await?.into_iter().map(Route::to).map(of);
                let found: Vec<_> = join_all(all).await.into_iter().flatten().collect();
                let [only] = <[_; 1]>::try_from(found).map_err(|_| none)?;
                only
            }
            Err(error) => return Err(error),
        };
        let shown = |lines: Vec<String>| lines.iter().map(|it| text::printable_lines(it)).collect();
        let more = logs.follow.then(|| more.map(move |batch| batch.map(shown)).boxed());
        Ok(Lines { lines: shown(first), more })
    }

    async fn events(&self, request: Events) -> Result<Journal> {
        let follow =
            async |host: Arc<Host>| Ok((host.name.clone(), events_of(host, &request).await?));
        let (mut events, mut rests) = (Vec::new(), Vec::new());
        for (name, (first, rest)) in self.of_each(follow, |_| false).await? {
            events.extend(first);
            rests.push((name, rest));
        }
        events.sort_by(|a, b| a.at.total_cmp(&b.at));
        let hosts = &self.remote.hosts;
        let more = request.follow.then(|| match hosts.is_farm() {
            true => Followed::new(hosts.clone(), request.clone(), &events, rests).into_stream(),
            false => stream::select_all(rests.into_iter().map(|(_, rest)| rest)).boxed(),
        });
        Ok(Journal { events, more })
    }
}
