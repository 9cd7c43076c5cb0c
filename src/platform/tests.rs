//! What every system's `sys` must do alike, asked of the real kernel.

use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use futures_util::FutureExt;

use super::*;

/// A process that lives until its input closes.
fn idler() -> (Child, Process) {
    let mut shell = Command::new(if cfg!(windows) { "cmd" } else { "sh" });
    let child = shell.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let process = Process::find(child.id()).unwrap().unwrap();
    (child, process)
}

#[tokio::test]
async fn the_kernel_reports_an_exit_and_the_unreaped_process_counts_as_dead() {
    let (mut child, process) = idler();
    let mut exit = Box::pin(sys::watch_exit(process.pid).unwrap());
    assert_eq!((exit.as_mut().now_or_never(), process.life()), (None, Life::Alive));
    process.stop(Stop::Kill);
    tokio::time::timeout(Duration::from_secs(60), exit).await.unwrap();
    assert_eq!(process.life(), Life::Dead);
    assert_eq!(exit_code(child.wait().unwrap()), 137);
}

#[test]
fn a_process_without_a_window_or_a_handler_ends_when_asked() {
    let (mut child, process) = idler();
    let _open = child.stdin.take();
    process.stop(Stop::Ask);
    assert_eq!(exit_code(child.wait().unwrap()), 143);
}

#[test]
fn another_user_of_a_pid_is_dead_and_is_not_signalled() {
    let (mut child, process) = idler();
    let earlier = Process { start: process.start - 1, ..process };
    assert_eq!(earlier.life(), Life::Dead);
    earlier.stop(Stop::Kill);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_neighbouring_or_impossible_pid_is_not_taken_for_ours() {
    for pid in [0, u32::MAX] {
        assert_eq!(Process::find(pid).unwrap(), None, "pid {pid}");
    }
    if cfg!(windows) {
        assert_eq!(Process::find(std::process::id() + 1).unwrap(), None);
    }
}

#[test]
fn a_child_is_in_our_tree_and_started_when_we_started_it() {
    let before = unix_time();
    let (mut child, process) = idler();
    assert!((before - 1.0..unix_time() + 1.0).contains(&process.started_at()));
    assert!(Process::current().unwrap().tree().unwrap().contains(&process));
    assert_eq!(process.tree().unwrap().first(), Some(&process));
    child.wait().unwrap();
}

#[test]
fn a_listener_is_found_with_its_holder() {
    // A machine may have no IPv6.
    let v6 = TcpListener::bind("[::1]:0").ok();
    for socket in [TcpListener::bind("127.0.0.1:0").unwrap()].into_iter().chain(v6) {
        let address: SocketAddr = socket.local_addr().unwrap();
        // Wine 8 names the holder only of an IPv4 socket, once that has used an option of it.
        let _ = socket.ttl();
        let found = Listener::on(address.port()).unwrap();
        let ours = found.iter().find(|listener| listener.address == address).unwrap();
        assert!(
            ours.is_held_by(std::process::id()).unwrap() || (cfg!(windows) && address.is_ipv6())
        );
        assert!(!ours.is_held_by(u32::MAX).unwrap());
        assert!(Listener::is_on(address.port()).unwrap());
    }
    assert!(!Listener::is_on(0).unwrap());
}

#[test]
fn a_lock_excludes_others_until_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/a.lock");
    assert!(matches!(FileLock::probe(&path), Ok(Probe::Missing)));
    let lock = FileLock::try_take(&path).unwrap().unwrap();
    assert!(matches!(FileLock::probe(&path), Ok(Probe::Held)));
    assert!(FileLock::try_take(&path).unwrap().is_none());
    assert!(lock.is_at(&path));
    assert_eq!(files::read(&path, 9).unwrap(), Some(Vec::new()), "a locked file can be read");
    drop(lock);
    assert!(matches!(FileLock::probe(&path), Ok(Probe::Free)));
    let whole = files::open(&path).unwrap();
    whole.lock().unwrap();
    assert!(matches!(FileLock::probe(&path), Ok(Probe::Held)), "as other languages lock");
    assert_eq!(files::other_owner(folder.path()), None);
}

#[test]
fn a_file_is_whole_while_it_is_replaced_under_a_reader() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.json");
    files::write_whole(&path, &[0; 4096]).unwrap();
    std::thread::scope(|scope| {
        let both_ways = |n| {
            files::write_whole(&path, &[n; 4096])?;
            files::write_volatile(&path, &[n + 100; 4096])
        };
        let writer = scope.spawn(move || (1..100).try_for_each(both_ways));
        while !writer.is_finished() {
            let bytes = files::read(&path, 4096).unwrap().unwrap();
            assert_eq!(bytes, [bytes[0]; 4096]);
            std::thread::sleep(Duration::from_millis(1));
        }
        writer.join().unwrap().unwrap();
    });
    assert_eq!(files::list(folder.path()).unwrap(), [path]);
}

#[test]
fn a_created_lock_is_held_under_its_own_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.lock");
    let lock = FileLock::create(&path).unwrap();
    assert!(lock.is_at(&path));
    assert_eq!(FileLock::probe(&path).unwrap(), Probe::Held);
    assert_eq!(files::list(folder.path()).unwrap(), [path]);
}
