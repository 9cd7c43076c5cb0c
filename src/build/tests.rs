use std::path::Path;

use super::*;
use crate::platform::unix_time;

struct Checkout {
    folder: tempfile::TempDir,
    builds: Builds,
    sources: Sources,
}

impl Checkout {
    fn new(globs: &[&str], files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let builds = Builds::new(&Registry::open(Some(folder.path().join("registry"))).unwrap());
        let (root, globs) = (folder.path().join("top/game"), globs.iter().map(|&it| it.into()));
        let sources = Sources { root, globs: globs.collect(), ..Sources::default() };
        let checkout = Self { folder, builds, sources };
        files.iter().for_each(|(path, text)| checkout.write(path, text));
        checkout
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.sources.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// As a supervisor does, which has a watch by then.
    fn start(&self) -> Origin {
        let watched = Watched { sources: self.sources.clone(), port: None };
        self.builds.begin(&watched).and_then(|_| self.builds.begin(&watched)).unwrap().0
    }

    fn after(&self, edit: impl FnOnce(&Path)) -> Option<String> {
        let origin = self.start();
        edit(&self.sources.root);
        self.builds.change(&origin).unwrap()
    }
}

#[test]
fn a_build_is_the_same_in_any_folder_and_with_either_line_ending() {
    let build = |text| Checkout::new(&["src"], &[("src/a.py", text)]).start().reading.build;
    assert_eq!(build("a = 1\nb = 2\n"), build("a = 1\r\nb = 2\r\n"));
    assert_ne!(build("a = 1\nb = 2\n"), build("a = 1\nb = 3\n"));
    assert_ne!(build("\0\r\n"), build("\0\n"));
}

#[test]
fn each_kind_of_edit_is_seen_at_once_and_named() {
    let it = Checkout::new(&["src/**/*.py", "!src/out"], &[("src/a.py", "1"), ("notes", "")]);
    let rename = |root: &Path, from, to| std::fs::rename(root.join(from), root.join(to)).unwrap();
    for round in 0..50 {
        let text = (round % 10).to_string();
        assert_eq!(it.after(|_| it.write("src/a.py", &text)).unwrap(), "src/a.py has changed");
    }
    assert_eq!(it.after(|_| it.write("src/new/b.py", "")).unwrap(), "src/new/b.py was added");
    assert_eq!(it.after(|_| it.write("src/new/b.py", "2")).unwrap(), "src/new/b.py has changed");
    let moved = it.after(|root| rename(root, "src/new", "src/old")).unwrap();
    assert_eq!(moved, "src/new/b.py was deleted (and 1 more)");
    for other in ["src/a.txt", "src/out/c.py", "src/.cache/d.py", "src/__pycache__/e.py", "f.py"] {
        assert_eq!(it.after(|_| it.write(other, "")), None, "{other}");
    }
    assert_eq!(it.after(|_| it.write("src/old/b.py", "2")), None);
    let above = it.after(|_| {
        rename(it.folder.path(), "top", "former");
        it.write("src/a.py", "other");
    });
    assert_eq!(above.unwrap(), "src/a.py has changed (and 1 more)");
}

#[cfg(unix)]
#[test]
fn a_change_behind_a_link_is_seen() {
    let it = Checkout::new(&["src"], &[("../lib/a.py", "1"), ("../b.py", "1"), ("src/c.py", "")]);
    for (target, name) in [("../../lib", "src/lib"), ("../../b.py", "src/b.py"), (".", "src/loop")]
    {
        std::os::unix::fs::symlink(target, it.sources.root.join(name)).unwrap();
    }
    assert_eq!(it.after(|_| it.write("../lib/a.py", "2")).unwrap(), "src/lib/a.py has changed");
    assert_eq!(it.after(|_| it.write("../b.py", "2")).unwrap(), "src/b.py has changed");
}

#[test]
fn a_file_that_is_newer_than_a_game_which_nobody_saw_start_has_changed() {
    let it = Checkout::new(&["*.py"], &[("a.py", "1")]);
    let then = |date| lock(&it.builds.tracker(&it.sources)).as_of(date).unwrap();
    let now = it.builds.read(&it.sources).unwrap().1;
    assert_eq!(then(unix_time() + 1.0).change_to(&now), None);
    assert_eq!(then(unix_time() - 60.0).change_to(&now).unwrap(), "a.py has changed");
}

#[test]
fn a_supervisor_answers_only_for_its_own_sources() {
    let it = Checkout::new(&["*.py"], &[("a.py", "1")]);
    let service = Service::new(&it.builds, it.sources.clone());
    let before = service::ask(&service.watched).unwrap();
    it.write("a.py", "2");
    assert_ne!(service::ask(&service.watched).unwrap().build, before.build);
    let sources = Checkout::new(&["*.py"], &[]).sources;
    assert_eq!(service::ask(&Watched { sources, ..service.watched.clone() }), None);
}
