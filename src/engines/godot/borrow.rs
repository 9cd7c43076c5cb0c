//! Filling the [`Mirror`] of a checkout that has no cache with what other checkouts have imported.
//!
//! They are only read, and never locked. Every file is copied and checked against their
//! [`Receipt`], so one that is damaged, or is being imported again, is merely not borrowed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::mirror::Mirror;
use super::receipt::{Receipt, Work};
use super::survey::{Survey, has_ending, if_open};
use super::{audit, checkouts, declared, recipe};
use crate::error::{FileContext, Result};
use crate::platform::files;

#[derive(Default)]
pub struct Borrowed {
    /// With an index only if nothing is left for Godot to do.
    pub receipt: Receipt,
    from: BTreeSet<PathBuf>,
}

struct Lender {
    project: PathBuf,
    receipt: Receipt,
}

/// `before` is the survey of the project.
pub fn from_other_checkouts(setup: u64, mirror: &Mirror, before: &Survey) -> Result<Borrowed> {
    let (lenders, mut borrowed) = (lenders(before), Borrowed::default());
    // A model's surroundings include the `.import` files that the others bring.
    borrowed.take_assets(setup, mirror, &lenders, None)?;
    let mut works = lenders.iter().flat_map(|it| it.receipt.assets.values());
    if works.any(|it| it.surroundings.is_some()) {
        borrowed.take_assets(setup, mirror, &lenders, Some(recipe::of_surroundings(mirror)?))?;
    }
    if !lenders.is_empty() {
        borrowed.take_index(setup, mirror, &lenders, before)?;
    }
    Ok(borrowed)
}

/// No fault of another checkout may fail this one's import, which needs none of them.
fn lenders(before: &Survey) -> Vec<Lender> {
    let lender = |project: PathBuf| {
        let receipt = Receipt::read(&before.settings.notes_folder(&project)).ok()?;
        Some(Lender { project, receipt })
    };
    checkouts::others(&before.project).into_iter().flatten().filter_map(lender).collect()
}

impl Borrowed {
    /// For the user, unless there was nothing to borrow.
    pub fn news(&self) -> Option<String> {
        let (first, count) = (self.from.first()?.display(), self.receipt.assets.len());
        let others = if self.from.len() > 1 { " and other checkouts" } else { "" };
        Some(match self.receipt.index {
            Some(_) => format!("copied the whole import from {first}{others}"),
            None => format!("copied {count} of its imported assets from {first}{others}"),
        })
    }

    fn take_assets(
        &mut self,
        setup: u64,
        mirror: &Mirror,
        lenders: &[Lender],
        surroundings: Option<u64>,
    ) -> Result<()> {
        for asset in mirror.sources()? {
            let offers = lenders.iter().filter_map(|it| Some((it, it.receipt.assets.get(&asset)?)));
            let offers = Vec::from_iter(offers.filter(|it| it.1.surroundings == surroundings));
            if offers.is_empty() || self.receipt.assets.contains_key(&asset) {
                continue;
            }
            let Some(contents) = recipe::contents(&mirror.root.join(&asset))? else { continue };
            let record = declared::record(&mirror.root, &asset)?;
            let recipe = recipe::of_asset(setup, &asset, &contents, &record);
            for (lender, work) in offers.into_iter().filter(|it| it.1.recipes.contains(&recipe)) {
                if lender.lend(work, &mirror.root)?.is_some() {
                    self.receipt.assets.insert(asset, work.clone());
                    self.from.insert(lender.project.clone());
                    break;
                }
            }
        }
        Ok(())
    }

    /// Keeps one only if the audit then finds no fault at all.
    fn take_index(
        &mut self,
        setup: u64,
        mirror: &Mirror,
        lenders: &[Lender],
        before: &Survey,
    ) -> Result<()> {
        let recipe = recipe::of_index(setup, &mirror.survey(before)?)?;
        let offers = lenders.iter().filter_map(|it| Some((it, it.receipt.index.as_ref()?)));
        for (lender, work) in offers.filter(|it| it.1.recipes.contains(&recipe)) {
            let Some(written) = lender.lend(work, &mirror.root)? else { continue };
            if audit::faults(&mirror.survey(before)?)?.is_empty() {
                self.receipt.index = Some(work.clone());
                self.from.insert(lender.project.clone());
                break;
            }
            written.iter().try_for_each(|it| if_open(fs::remove_file(it), it).map(drop))?;
        }
        Ok(())
    }
}

impl Lender {
    /// Copies all the files of `work` that `root` lacks, and names them; or else copies none.
    fn lend(&self, work: &Work, root: &Path) -> Result<Option<Vec<PathBuf>>> {
        let mut copies = Vec::new();
        for (path, digest) in &work.files {
            if !Path::new(path).components().all(|it| matches!(it, Component::Normal(_))) {
                return Ok(None);
            }
            let (from, to) = (self.project.join(path), root.join(path));
            match recipe::contents(&to)? {
                Some(own) if own == *digest => continue,
                // No import changes a uid.
                Some(_) if has_ending(path, "uid") => return Ok(None),
                _ => {}
            }
            match from.is_file().then(|| fs::read(&from)) {
                Some(Ok(bytes)) if format!("{:x}", md5::compute(&bytes)) == *digest => {
                    copies.push((to, bytes));
                }
                _ => return Ok(None),
            }
        }
        // By renaming, as a large file in the mirror is a link to the user's own.
        let write = |(to, bytes): (PathBuf, Vec<u8>)| {
            files::write_users_file(&to, &bytes).at("write", &to).map(|()| to)
        };
        copies.into_iter().map(write).collect::<Result<_>>().map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::super::cache::imported_as;
    use super::super::receipt::Run;
    use super::super::sample_project::Project;
    use super::*;

    const SETUP: u64 = 1;
    const SOURCES: [(&str, &str); 7] = [
        ("a.gd", "class_name A\nextends Node\n"),
        ("coin.png", "png"),
        ("coin.png.import", "importer=\"texture\"\n[params]\n"),
        ("ship.gltf", "gltf"),
        ("ship.gltf.import", "importer=\"scene\"\n[params]\n"),
        ("data/.gdignore", ""),
        ("data/ship.bin", "bin"),
    ];

    fn made_of(asset: &str) -> String {
        format!(".godot/{}.res", imported_as(asset))
    }

    fn mirror_of(disk: &Project, checkout: &str) -> (Survey, Mirror) {
        let survey = Survey::of(&disk.path(checkout)).unwrap();
        let mirror = Mirror::make(&survey, survey.notes.join("copy")).unwrap();
        (survey, mirror)
    }

    /// `main`, imported as Godot would with `made` as each result, and its worktree `new`.
    fn checkouts(made: impl Fn(&Project) -> String) -> Project {
        let disk = Project::with(&[
            ("main/.git/worktrees/new/commondir", "../.."),
            ("new/.git", "gitdir: ../main/.git/worktrees/new"),
        ]);
        for (path, text) in SOURCES {
            ["main", "new"].iter().for_each(|it| disk.write(&format!("{it}/{path}"), text));
        }
        let (project, mirror) = mirror_of(&disk, "main");
        let start = mirror.survey(&project).unwrap();
        let write =
            |path: &str, text: &str| disk.write(&format!("main/.godot/gmcp/copy/{path}"), text);
        let md5 = |text: &str| format!("{:x}", md5::compute(text));
        let mut scan = String::from("::res://::1\n");
        for [(asset, source), (_, record)] in [[SOURCES[1], SOURCES[2]], [SOURCES[3], SOURCES[4]]] {
            write(&made_of(asset), &made(&disk));
            let noted = format!("source_md5=\"{}\"", md5(source));
            write(&format!(".godot/{}.md5", imported_as(asset)), &noted);
            scan += &format!("{asset}::{}\n", md5(record));
        }
        write(".godot/editor/filesystem_cache10", &scan);
        let class = "[{\n\"base\": &\"Node\",\n\"class\": &\"A\",\n\"path\": \"res://a.gd\"\n}]";
        write(".godot/global_script_class_cache.cfg", class);
        let (end, mut receipt) = (mirror.survey(&project).unwrap(), Receipt::default());
        receipt.add(SETUP, &mirror, &Run { project: &project, start: &start, end: &end }).unwrap();
        mirror.publish(&end).unwrap();
        receipt.write(&project.notes).unwrap();
        disk
    }

    /// What `new` borrows, which is also all that its mirror then has.
    fn borrowed(disk: &Project, setup: u64) -> String {
        let (survey, mirror) = mirror_of(disk, "new");
        let receipt = from_other_checkouts(setup, &mirror, &survey).unwrap().receipt;
        for asset in ["coin.png", "ship.gltf"] {
            assert_eq!(
                mirror.root.join(made_of(asset)).exists(),
                receipt.assets.contains_key(asset)
            );
        }
        let classes = mirror.root.join(".godot/global_script_class_cache.cfg");
        assert_eq!(classes.exists(), receipt.index.is_some());
        let names = receipt.assets.into_keys().chain(receipt.index.map(|_| "index".into()));
        Vec::from_iter(names).join(" ")
    }

    #[test]
    fn only_what_was_made_of_the_same_and_is_still_whole_is_borrowed() {
        let (all, coin) = ("coin.png ship.gltf index", format!("main/{}", made_of("coin.png")));
        for (path, text, expected) in [
            ("new/a.gd", "class_name A\nextends Node\nvar speed := 2\n", all),
            ("new/level.tscn", "[gd_scene format=3]", all),
            ("main/coin.png", "edited since its import", all),
            ("new/coin.png", "gif", ""),
            ("new/coin.png.import", "importer=\"texture\"\n[params]\nmipmaps=true", ""),
            ("new/ship.gltf", "another", "coin.png"),
            ("new/data/ship.bin", "another", "coin.png"),
            ("new/hook.gd", "extends EditorScenePostImport", "coin.png"),
            ("new/a.gd", "class_name B\nextends Node\n", "coin.png ship.gltf"),
            ("new/a.gd", "@abstract\nclass_name A\nextends Node\n", "coin.png ship.gltf"),
            ("new/level.tscn", "[gd_scene uid=\"uid://b\"]", "coin.png ship.gltf"),
            (&coin, "damaged", "ship.gltf"),
            ("main/.godot/global_script_class_cache.cfg", "[]", "coin.png ship.gltf"),
            ("main/.godot/gmcp/receipt", "{\"assets\":", ""),
        ] {
            let disk = checkouts(|_| "made".into());
            disk.write(path, text);
            assert_eq!(borrowed(&disk, SETUP), expected, "{path}: {text}");
        }
    }

    #[test]
    fn nothing_is_borrowed_from_another_engine_or_with_the_lenders_path_in_it() {
        assert_eq!(borrowed(&checkouts(|_| "made".into()), SETUP + 1), "");
        let names_itself = |disk: &Project| {
            disk.path("main").join("coin.png").to_string_lossy().replace('\\', "/")
        };
        assert_eq!(borrowed(&checkouts(names_itself), SETUP), "");
    }

    #[test]
    fn a_receipt_cannot_name_a_file_outside_the_project() {
        let disk = checkouts(|_| "made".into());
        let receipt = disk.read("main/.godot/gmcp/receipt").unwrap();
        disk.write("outside", "made");
        disk.write("main/.godot/gmcp/receipt", receipt.replace(&made_of("coin.png"), "../outside"));
        assert_eq!(borrowed(&disk, SETUP), "ship.gltf");
    }
}
