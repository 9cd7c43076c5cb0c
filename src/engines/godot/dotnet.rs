//! Building a project's C#. A game runs whichever assembly was built last, however old.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tokio::process::Command;
use walkdir::DirEntry;

use super::report::Reporter;
use super::survey::{self, FileState, Files, digest, has_ending, if_open, is_hidden};
use super::{ProjectSettings, declared, launch, tool};
use crate::error::{Code, FileContext, Result};
use crate::plan::Plan;
use crate::platform::files;
use crate::registry::{canonical, read_json, write_json};

const SOURCES: &str = "cs fs vb csproj fsproj vbproj props targets projitems sln slnx resx rsp";
/// What a build also looks for in the folders above a project.
const SHARED: [&str; 7] = [
    "Directory.Build.props",
    "Directory.Build.targets",
    "Directory.Packages.props",
    "global.json",
    "nuget.config",
    "NuGet.Config",
    ".editorconfig",
];

pub struct Build {
    /// A digest of their dates.
    pub sources: u64,
    pub is_due: bool,
    project_file: PathBuf,
    dotnet: Option<PathBuf>,
    assemblies: PathBuf,
    stamp: PathBuf,
}

impl Build {
    /// `None` if there is no C# to run.
    pub fn of(plan: &Plan, project: &Path) -> Result<Option<Self>> {
        let mut project_files = files::list(project).at("read", project)?;
        project_files.retain(|it| it.extension().is_some_and(|it| it == "csproj"));
        let settings = ProjectSettings::read(project)?;
        let is_named = |it: &PathBuf| it.file_stem() == settings.assembly_name().map(AsRef::as_ref);
        let project_file = project_files.into_iter().max_by_key(|it| (is_named(it), it.clone()));
        let Some(project_file) = project_file else { return Ok(None) };
        let dotnet = find_dotnet(plan);
        // Addons bring C# for those who use it, which an engine without .NET ignores.
        if dotnet.is_none() && !has_dotnet(plan) {
            return Ok(None);
        }
        let mut build = Self {
            sources: digest(sources(&project_file)?),
            is_due: true,
            project_file,
            dotnet,
            assemblies: project.join(settings.cache_folder()).join("mono/temp/bin/Debug"),
            stamp: settings.notes_folder(project).join("built"),
        };
        build.is_due = read_json(&build.stamp, 64)? != Some(build.outcome()?);
        Ok(Some(build))
    }

    /// With the assemblies, which the editor may have built from another branch since.
    fn outcome(&self) -> Result<u64> {
        let built = survey::walk(&self.assemblies, &self.assemblies, |it| it.depth() == 1)?;
        Ok(digest((self.sources, built)))
    }
}

/// Builds the project's C#, if it has any that has changed.
pub async fn build(plan: &Plan, project: &Path, reporter: &Reporter) -> Result<()> {
    let Some(build) = Build::of(plan, project)?.filter(|it| it.is_due) else { return Ok(()) };
    let shown = build.project_file.display();
    let Some(dotnet) = &build.dotnet else {
        return Err(Code::LaunchFailed
            .error(format!("{shown} has to be built, and there is no dotnet"))
            .hint("install the .NET SDK, and put it on the PATH or name it in DOTNET_ROOT"));
    };
    reporter.note(format!("building {shown}"));
    let mut command = Command::new(dotnet);
    command.arg("build").arg(&build.project_file).args(["--configuration", "Debug", "--nologo"]);
    // The errors are told from the rest by an English word.
    command.current_dir(project).env("DOTNET_CLI_UI_LANGUAGE", "en");
    // Other builds would share these servers, which end with this one.
    command.env("MSBUILDDISABLENODEREUSE", "1").env("UseSharedCompilation", "false");
    let is_error = |line: &str| line.contains(": error ") || line.starts_with("error ");
    let (status, output) = tool::run(command, plan, is_error, &|it| reporter.progress(it)).await?;
    if status != 0 {
        let said =
            if output.errors.is_empty() { output.last_line } else { output.errors.join("\n") };
        return Err(Code::LaunchFailed
            .error(format!("dotnet build ended with status {status}: {said}"))
            .hint(format!("correct that; `dotnet build {shown}` has the whole output")));
    }
    // With the sources as they were before, so that one saved meanwhile is built next.
    write_json(&build.stamp, &build.outcome()?)
}

fn find_dotnet(plan: &Plan) -> Option<PathBuf> {
    let variable = |name: &str| plan.env.get(name).map(Into::into).or(std::env::var_os(name));
    let at_home = directories::BaseDirs::new().map(|it| it.home_dir().join(".dotnet").into());
    let mut places = [variable("PATH"), variable("DOTNET_ROOT"), at_home].into_iter().flatten();
    places.find_map(|folders| which::which_in("dotnet", Some(folders), &plan.working_dir).ok())
}

/// Whether the engine is known to be a .NET build.
fn has_dotnet(plan: &Plan) -> bool {
    let Some(engine) = launch::engine_file(plan) else { return false };
    let name = engine.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ["mono", "dotnet", "sharp"].iter().any(|it| name.contains(it))
        || ["GodotSharp", "../Resources/GodotSharp"]
            .iter()
            .any(|it| engine.with_file_name(it).exists())
}

/// Of a project file and those that it refers to, by folder. A build heeds no `.gdignore`.
fn sources(project_file: &Path) -> Result<Vec<(PathBuf, Files)>> {
    let (mut due, mut seen) = (vec![project_file.to_owned()], BTreeSet::new());
    let mut sources: Vec<(PathBuf, Files)> = Vec::new();
    while let Some(file) = due.pop() {
        let folder = canonical(&file);
        if !file.is_file() || !seen.insert(folder.join(file.file_name().unwrap_or_default())) {
            continue;
        }
        let text = declared::top_text(&file)?;
        let named = text.split('"').filter(|it| has_ending(it, SOURCES));
        let named = Vec::from_iter(named.map(|it| it.replace('\\', "/")));
        due.extend(named.iter().filter(|it| it.ends_with("proj")).map(|it| folder.join(it)));
        let is_wanted = |it: &DirEntry| match it.file_name().to_string_lossy().as_ref() {
            _ if is_hidden(it) => false,
            // What builds write: Godot's own cache may be in view too.
            "obj" | "bin" => !it.path().parent().is_some_and(has_project_file),
            _ if it.file_type().is_dir() => !it.path().ends_with("mono/temp"),
            name => has_ending(name, SOURCES),
        };
        let mut found = survey::walk(&folder, &folder, is_wanted)?;
        let shared = folder.ancestors().flat_map(|above| SHARED.map(|it| above.join(it)));
        for path in
            shared.chain(named.iter().filter(|it| !it.contains('*')).map(|it| folder.join(it)))
        {
            let state = if_open(path.metadata(), &path)?.map(FileState::from);
            found.extend(state.map(|it| (path.to_string_lossy().into(), it)));
        }
        sources.push((folder, found));
    }
    Ok(sources)
}

fn has_project_file(folder: &Path) -> bool {
    let is_one = |it: &PathBuf| it.to_string_lossy().ends_with("proj");
    // If in doubt its files count, which at worst costs a build.
    files::list(folder).is_ok_and(|paths| paths.iter().any(is_one))
}

#[cfg(test)]
mod tests {
    use super::super::sample_project::Project;
    use super::*;

    #[test]
    fn what_a_build_reads_counts_and_what_it_writes_does_not() {
        let project = Project::with(&[
            ("game/game.csproj", r#"<ProjectReference Include="..\lib\lib.csproj" />"#),
            ("game/ignored/.gdignore", ""),
            ("lib/lib.csproj", r#"<ProjectReference Include="../game/game.csproj" />"#),
        ]);
        let now = || digest(sources(&project.path("game/game.csproj")).unwrap());
        for (path, counts) in [
            ("game/Player.cs", true),
            ("game/ignored/Tool.cs", true),
            ("game/src/bin/Bin.cs", true),
            ("lib/Rules.cs", true),
            ("Directory.Build.props", true),
            ("game/main.gd", false),
            ("game/.godot/mono/temp/obj/Info.cs", false),
            ("lib/obj/Info.cs", false),
        ] {
            let before = now();
            project.write(path, "");
            assert_eq!(now() != before, counts, "{path}");
        }
    }
}
