//! A named thing that is leased together with instances: a hard-coded port, a GPU, an account.
//!
//! The lease rules see it as an instance that is always there. Its [`Process`] is made from its
//! name, in a PID namespace that no process has.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::{Address, Endpoint, Entry, Filter, Identity, Instance, InstanceId, Protocol};
use crate::platform::Process;
use crate::text;

/// The kernel's own numbers for namespaces are all far higher.
const NAMESPACE: u32 = 1;
const LONGEST_NAME: usize = 100;

/// In lower case, since `GPU` and `gpu` that did not exclude each other would fail in silence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "harness", derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
#[display("the resource {}", text::printable(_0))]
pub struct Resource(String);

impl Resource {
    pub fn parse(name: &str) -> Result<Self, String> {
        let name = name.trim();
        if !(1..=LONGEST_NAME).contains(&name.chars().count()) || name.contains(char::is_control) {
            let name = text::excerpt(name.as_bytes());
            return Err(format!("the resource {name} is not a name of 1 to 100 characters"));
        }
        Ok(Self(name.to_lowercase()))
    }

    /// What leases and records know it by.
    pub fn key(&self) -> Process {
        // FNV-1a. Every release must arrive at the same number, which no hasher of std promises.
        let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        Process::foreign(0, self.0.bytes().fold(0xcbf2_9ce4_8422_2325, mix), NAMESPACE)
    }

    pub fn is_key(process: Process) -> bool {
        process.namespace == NAMESPACE
    }

    /// What a request for it stores.
    pub fn filter(&self) -> Filter {
        Filter { instance: Some(self.0.clone()), process: Some(self.key()), ..Filter::default() }
    }

    /// The resource that `filter` asks for, if it does not ask for instances.
    pub fn of(filter: &Filter) -> Option<Self> {
        filter.process.filter(|&process| Self::is_key(process))?;
        filter.instance.clone().map(Self)
    }

    pub fn as_instance(&self) -> Instance {
        let key = self.key();
        let id = InstanceId::derived("resource-", key);
        let nowhere = Endpoint::new(Protocol::NONE, Address::local(0));
        Instance::new(Entry::new(Identity::with_id(id, &self.0), key, nowhere), key)
    }
}

impl TryFrom<String> for Resource {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::parse(&name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_same_key_however_it_is_typed_and_in_every_release() {
        for name in ["foobar", " FooBar\r\n"] {
            // FNV-1a's published value for "foobar".
            assert_eq!(Resource::parse(name).unwrap().key().start, 0x8594_4171_f739_67e8);
        }
    }
}
