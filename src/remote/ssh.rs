//! An address for ssh, which can hold no option and no command.

use std::fmt;
use std::net::Ipv6Addr;
use std::num::NonZero;
use std::str::FromStr;

use crate::text;

/// These win over the user's settings for the host.
const OPTIONS: [&str; 12] = [
    // No prompts, no unknown host keys, and nothing forwarded.
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ClearAllForwardings=yes",
    // A dead connection is seen in 15 s.
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    // Our command runs, and it alone has ssh's input and output.
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    // OpenSSH before 8.7 lacks the rest. Naming only those would replace the user's own list.
    "IgnoreUnknown=*",
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
];

/// Between the parts of a login such as `me@corp` or `CORP\me`, each with its form in a URL.
const IN_LOGINS: [(char, &str); 3] = [('@', "%40"), ('\\', "%5C"), ('+', "%2B")];

/// `ssh://[USER@]HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshAddress {
    user: Option<String>,
    /// An IPv6 address has its brackets.
    host: String,
    port: Option<NonZero<u16>>,
}

impl SshAddress {
    pub fn command(&self) -> Vec<String> {
        let mut words = vec!["ssh", "-T", "-a", "-x"];
        words.extend(OPTIONS.iter().flat_map(|option| ["-o", option]));
        words.extend(self.user.iter().flat_map(|user| ["-l", user]));
        let port = self.port.map(|port| port.to_string());
        words.extend(port.iter().flat_map(|port| ["-p", port]));
        words.extend(["--", self.host.trim_matches(['[', ']']), "gmcp", "link"]);
        words.into_iter().map(Into::into).collect()
    }
}

/// Of a host, a remote, or a part of a login.
pub fn is_plain_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    (1..=253).contains(&name.len()) && !name.starts_with(['-', '.']) && name.chars().all(is_allowed)
}

/// ssh puts a login into the shell commands of its settings, so that has no more than these.
fn parse_login(given: &str) -> Option<String> {
    let decode = |login: String, (sign, code): (char, &str)| {
        login.replace(code, &sign.to_string()).replace(&code.to_lowercase(), &sign.to_string())
    };
    let login = IN_LOGINS.into_iter().fold(given.into(), decode);
    login.split(IN_LOGINS.map(|it| it.0)).all(is_plain_name).then_some(login)
}

impl FromStr for SshAddress {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let parse = || {
            let (scheme, rest) = given.trim().split_once("://")?;
            let rest = rest.strip_suffix('/').unwrap_or(rest);
            let (user, rest) = match rest.rsplit_once('@') {
                Some((user, rest)) => (Some(parse_login(user)?), rest),
                None => (None, rest),
            };
            let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
                Some((host, port)) => (host, Some(port.parse().ok()?)),
                None => (rest, None),
            };
            let inside = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let is_host = inside.map_or(is_plain_name(host), |it| it.parse::<Ipv6Addr>().is_ok());
            (scheme.eq_ignore_ascii_case("ssh") && is_host).then(|| Self {
                user,
                host: host.into(),
                port,
            })
        };
        let shown = || text::excerpt(given.as_bytes());
        parse().ok_or_else(|| format!("{} is no address such as ssh://user@host:22", shown()))
    }
}

impl fmt::Display for SshAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ssh://")?;
        self.user.iter().try_for_each(|user| write!(f, "{user}@"))?;
        f.write_str(&self.host)?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

#[test]
fn a_login_may_have_a_domain() {
    for (given, login) in [
        ("me@corp.com", "me@corp.com"),
        ("me%40corp.com", "me@corp.com"),
        (r"CORP\me", r"CORP\me"),
        ("CORP%5cme", r"CORP\me"),
        ("me+box", "me+box"),
    ] {
        let command = format!("ssh://{given}@box:22").parse::<SshAddress>().unwrap().command();
        assert_eq!(command[command.len() - 8..][..6], ["-l", login, "-p", "22", "--", "box"]);
    }
    for given in ["", "@corp", "me@", r"me\", r"\-oX", "me%20you", "me%2540corp"] {
        assert!(format!("ssh://{given}@box").parse::<SshAddress>().is_err(), "{given}");
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::properties::seeded(2048))]

    #[test]
    fn no_address_gives_ssh_an_option_or_a_shell_a_word(
        rest in r"(-oProxyCommand=|[-a.@:\[\]/ ;$`%=\n\\+]|%40|%3B|::1|22|é){1,6}",
    ) {
        if let Ok(address) = format!("ssh://{rest}").parse::<SshAddress>() {
            let given = [address.user.as_deref().unwrap_or("a"), &address.host];
            assert!(given.iter().all(|it| !it.starts_with('-') && !it.contains([' ', ';', '$', '`', '%', '=', '/', '\n'])));
            assert_eq!(address.to_string().parse(), Ok(address));
        }
    }
}
