//! Finding instances for tools that dial them themselves: waiting for some, and their endpoints.

use std::time::Duration;

use super::Context;
use crate::error::{Code, Result};
use crate::platform::{Moment, Watch};
use crate::registry::{Address, Filter, Instance, Kind, Selector};
use crate::{engines, text};

const POLL: Duration = Duration::from_millis(100);

impl Context {
    async fn unpinned(&self, selector: &Selector) -> Result<(Filter, Vec<Instance>)> {
        let (mut filters, mut live) = self.survey(vec![selector.clone()], None).await?;
        self.leave_out_unreachable(&mut [&mut filters[0]], &mut live).await;
        Ok((filters.remove(0), live))
    }

    /// Returns, once `count` instances match, what `selector` then means.
    pub async fn wait_for(
        &self,
        selector: &Selector,
        count: usize,
        limit: Option<Duration>,
    ) -> Result<Filter> {
        let until = limit.map_or(Moment::NEVER, |limit| Moment::now() + limit);
        let mut watch: Option<Watch> = None;
        loop {
            let (filter, live) = self.unpinned(selector).await?;
            if filter.places(&live).len() >= count {
                return Ok(filter);
            }
            if let Some(limit) = limit.filter(|_| until <= Moment::now()) {
                let mut error = filter.too_few(count, &live);
                error.code = Code::Timeout;
                error.message = format!("after {}, {error}", text::duration(limit));
                return Err(error);
            }
            match &watch {
                Some(watch) => watch.changed(until.left().min(POLL)).await,
                // Then look again at once: something may have come before the watch began.
                None => watch = Some(Watch::new(&self.registry.instances_dir())),
            }
        }
    }

    /// The address of one endpoint of the instance that `selector` means.
    pub async fn resolve(&self, selector: &Selector, endpoint: &str) -> Result<Address> {
        if endpoint == "control" {
            return self.find(selector).await.map(|instance| instance.address());
        }
        let (mut filter, live) = self.unpinned(selector).await?;
        if matches!(endpoint, "lsp" | "dap") && selector.instance.is_none() {
            filter.kind = filter.kind.or(Some(Kind::Editor));
        }
        if let Some(address) = engines::resolve(endpoint, &filter, &live) {
            return address;
        }
        let instance = filter.one(&live)?;
        instance.entry.endpoints.others.get(endpoint).map(|it| it.address).ok_or_else(|| {
            Code::NoInstance
                .error(format!("{instance} has no endpoint {endpoint:?}"))
                .hint("`gmcp registry show` lists its endpoints")
        })
    }
}
