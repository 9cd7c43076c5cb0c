//! The real binary, in real processes. Each test has a registry and a home folder of its own.

mod support;

mod bad_games;
mod builds;
#[cfg(unix)]
mod chaos;
mod cli;
#[cfg(unix)]
mod connecting;
#[path = "../../src/properties/damage.rs"]
mod damage;
mod doctor;
mod editor;
mod elastic;
mod engines;
mod exec;
#[cfg(all(target_os = "linux", feature = "farm"))]
mod farm;
#[cfg(target_os = "linux")]
mod faults;
mod game_side;
mod godot;
mod healing;
mod http;
#[cfg(target_os = "linux")]
mod http_sessions;
mod init_mcp;
mod init_skill;
mod layers;
mod leases;
mod library;
mod link;
#[cfg(target_os = "linux")]
mod locks;
mod mcp;
#[cfg(target_os = "linux")]
mod memory;
mod moving;
mod names;
#[cfg(target_os = "linux")]
mod namespaces;
mod order;
mod pools;
mod private;
mod projects;
mod prompts;
mod provisions;
mod reading;
#[cfg(target_os = "linux")]
mod real_clients;
mod records;
mod recovery;
mod registry;
mod remote;
mod replies;
mod resources;
mod restarts;
mod run;
#[cfg(target_os = "linux")]
mod sandboxed;
mod seeing;
mod selection;
mod show;
mod stopping;
#[cfg(target_os = "linux")]
mod stored;
#[cfg(target_os = "linux")]
mod strays;
mod subagents;
mod verdicts;
mod watchdog;
#[cfg(windows)]
mod windows;
