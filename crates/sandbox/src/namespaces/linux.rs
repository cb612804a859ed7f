//! Opens a sandbox, and sets up each of its commands.

use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
};

use globset::GlobSet;
use llm_do_runtime::events::RunSettings;
use llm_do_worktree::repository_of;

use super::{
    CommandLimits, Obstacle, Permissions, enter, git_settings,
    git_view::GitView,
    guard::Guard,
    holder::Namespaces,
    layout::Layout,
    private::PrivateFolder,
    repository::Repository,
    site::Site,
    supervisor::{Duties, Guarded, Supervisor},
    survey::{Finding, Rules, Surveys},
    variables,
};
use crate::{
    boundary::{Access, Boundary, ReadPolicy, SecretFile, credentials, git},
    paths::{follow_links, real},
    programs::find_program,
    shortage::is_shortage,
};

/// The sandbox that the commands of one run share.
pub struct Sandbox {
    /// By the top of the repository.
    git_views: Mutex<HashMap<PathBuf, Arc<GitView>>>,
    site: Arc<Site>,
}

impl Sandbox {
    /// Runs a command that does nothing, and says why if that fails.
    pub fn probe(boundary: &Boundary) -> Result<(), Obstacle> {
        let root = boundary.working_folder();
        if holds_home(boundary, &root) {
            return Err(Obstacle::HoldsHome);
        }
        let policy = boundary.policy(&root, &RunSettings::default());
        if policy.refusal(&root).is_some() {
            return Err(Obstacle::HiddenFolder);
        }
        let attempt = || {
            let sandbox = Self::open(boundary, CommandLimits::default(), Arc::default())?;
            sandbox.site.private.sweep_others();
            let mut command = shell(boundary)?;
            let layout = Layout::of_system(&sandbox.site, &policy, &[])?;
            let supervisor = Supervisor::start(Duties::default())?;
            enter::confine(command.args(["-c", ":"]), &layout, supervisor.commands_end.clone())?;
            let output = command.stdin(Stdio::null()).output()?;
            let complaint = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            output.status.success().then_some(()).ok_or_else(|| io::Error::other(complaint))
        };
        attempt().map_err(|error| {
            let setting =
                || fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
            if is_shortage(&error) {
                Obstacle::Shortage(error)
            } else if setting().is_ok_and(|setting| setting.trim() == "1") {
                Obstacle::AppArmor(error)
            } else {
                Obstacle::Kernel(error)
            }
        })
    }

    /// Makes the network and the temporary folder.
    pub fn open(
        boundary: &Boundary,
        limits: CommandLimits,
        surveys: Arc<Surveys>,
    ) -> io::Result<Self> {
        let root = boundary.working_folder();
        let site = Site {
            boundary: boundary.clone(),
            limits,
            private: PrivateFolder::create(&root)?,
            namespaces: Arc::new(Namespaces::create(shell(boundary)?, &root)?),
            root,
            surveys,
            own_channels: Mutex::default(),
            own_secrets: Arc::default(),
        };
        Ok(Self { git_views: Mutex::default(), site: Arc::new(site) })
    }

    /// Has `command` run in the sandbox. The guard must live until the command has ended.
    pub fn confine(&self, command: &mut Command, permissions: Permissions) -> io::Result<Guard> {
        let (boundary, root) = (&self.site.boundary, &*self.site.root);
        let environment = &boundary.environment;
        let policy = boundary.policy(root, &permissions.settings);
        let protected =
            boundary.protected(root).map_err(|error| io::Error::other(error.to_string()))?;
        // The history of a repository that has the home in it is as private as the home.
        let top = repository_of(root).filter(|top| !holds_home(boundary, top));
        let top_or_root = top.unwrap_or(root);
        let settings_files = git_settings::files(&protected.git, top_or_root);
        let mut of_git = git_settings::lists(&protected.git, top_or_root, environment);
        of_git.extend(settings_files.iter().cloned());
        of_git.extend(
            top.map(|top| top.join(".git")).into_iter().chain(git::linked_folders(top_or_root)),
        );
        let mut layout = Layout::of_system(&self.site, &policy, &of_git)?;
        variables::filter(command, environment, &permissions.passed_variables);
        git_settings::pass_on(&protected.git, command);

        let rules = Rules::new(&permissions.settings.deny, protected.names.clone());
        let findings = self.site.surveys.with(root, |survey| survey.of(root, &rules))?;
        self.hide_findings(root, &findings, &policy, &mut layout)?;
        let visible_top = top.filter(|top| layout.is_visible(top)).map(Path::to_owned);
        for folder in
            boundary.paths.readable.iter().map(|path| real(path)).chain(visible_top.clone())
        {
            if !folder.starts_with(root) {
                let no_rules = Rules::new(&[], GlobSet::empty());
                let mut found =
                    self.site.surveys.with(&folder, |survey| survey.of(&folder, &no_rules))?;
                found.retain(|(_, finding)| *finding == Finding::MaybeSecret);
                self.hide_findings(&folder, &found, &policy, &mut layout)?;
            }
        }
        let mut settings = credentials::settings_files(
            top_or_root,
            boundary.home_folder().as_deref(),
            environment,
        );
        settings.extend(settings_files);
        settings.extend(git::settings_of_submodules(&top_or_root.join(".git")));
        let dotenv =
            policy.private.dotenv_files.iter().map(|path| (path.clone(), SecretFile::Dotenv));
        for (path, kind) in
            settings.iter().map(|path| (real(path), SecretFile::Settings)).chain(dotenv)
        {
            if !layout.covers.contains_key(&path) && policy.refusal(&path).is_none() {
                layout.restrict(&path, policy.examine(&path, kind))?;
            }
        }
        let covered = layout.covers.keys().filter_map(|path| path.strip_prefix(root).ok());
        let covered = covered.map(Path::to_owned).collect();
        let is_socket_or_pipe =
            |path: &&PathBuf| path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        let guarded = layout.covers.keys().filter(|path| !is_socket_or_pipe(path));
        let guarded = guarded.cloned().map(Guarded::at).collect();

        let is_visible = visible_top.is_some();
        let outer = top.map(|top| Repository {
            top,
            root,
            settings: &protected.git,
            environment,
            is_visible,
        });
        // A repository inside, such as a submodule, needs a view only if it has a hidden file.
        let inner = findings
            .iter()
            .filter(|(path, it)| *it == Finding::Repository && path.ends_with(".git"));
        let inner = inner.filter_map(|(path, _)| Some(root.join(path.parent()?)));
        let inner = inner
            .filter(|top| top != root && layout.covers.keys().any(|path| path.starts_with(top)));
        let inner: Vec<_> = inner.map(|top| (git::Settings::of(&top, environment), top)).collect();
        let inner = inner.iter().map(|(settings, top)| Repository {
            top,
            root: top,
            settings,
            environment,
            is_visible: true,
        });
        let repositories: Vec<_> = outer.into_iter().chain(inner).collect();
        let git_views =
            self.show_to_git(&repositories, &mut layout, &policy, permissions.names_git, command)?;

        let trace = permissions.trace.map(Arc::new);
        if permissions.may_write && rules.unwritable.covering(Path::new("")).is_none() {
            let named = rules.unwritable.named().map(Path::new);
            let found =
                findings.iter().filter(|(_, it)| it.is_read_only()).map(|(path, _)| &**path);
            let beyond_undo = trace.iter().flat_map(|trace| &trace.read_only).map(PathBuf::as_path);
            let inner = named.chain(found).chain(beyond_undo).map(|path| root.join(path));
            layout.allow_writes_but(
                protected.paths.into_iter().chain(boundary.own_paths()).chain(inner),
            )?;
        }
        let beyond_undo = trace.iter().flat_map(|trace| &trace.read_only);
        let supervisor = Supervisor::start(Duties {
            root: root.to_owned(),
            limits: self.site.limits,
            trace: trace.clone(),
            own_secrets: self.site.own_secrets.clone(),
            covered: guarded,
            beyond_undo: beyond_undo.map(|path| Guarded::at(root.join(path))).collect(),
        })?;
        enter::confine(command, &layout, supervisor.commands_end.clone())?;
        Ok(Guard {
            site: self.site.clone(),
            rules,
            before: findings,
            placeholders: layout.placeholders,
            supervisor,
            trace,
            covered,
            credentials: policy.without_allowed(layout.credentials),
            lacks_the_rest: top.is_some_and(|top| top != root) && !is_visible,
            policy,
            _git_views: git_views,
            is_finished: false,
        })
    }

    /// Covers what a survey of `folder` has found, as far as a command may not read it.
    fn hide_findings(
        &self,
        folder: &Path,
        findings: &BTreeSet<(PathBuf, Finding)>,
        policy: &ReadPolicy,
        layout: &mut Layout<'_>,
    ) -> io::Result<()> {
        for (path, finding) in findings {
            let whole = folder.join(path);
            match finding {
                Finding::Channel if self.site.own_channels().contains(path) => {}
                Finding::Hidden | Finding::Channel | Finding::Unlisted => layout.hide(&whole),
                Finding::MaybeSecret if self.site.own_secrets.has(&whole) => {}
                Finding::MaybeSecret => {
                    let target = real(&whole);
                    let access = policy.access_as(&target, &whole);
                    // Without its link, the next survey would not know the target for a secret.
                    if !matches!(access, Access::Open) {
                        follow_links(PathBuf::new(), &whole, |link| layout.pin(link));
                    }
                    // What is refused is hidden already, perhaps with its whole folder.
                    if !matches!(access, Access::Refused(_)) {
                        layout.restrict(&target, access)?;
                    }
                }
                Finding::ReadOnly | Finding::Repository => {}
            }
        }
        Ok(())
    }

    /// Gives each repository its view. Making one runs git several times, so the last one serves a
    /// command that does not name git.
    fn show_to_git(
        &self,
        repositories: &[Repository<'_>],
        layout: &mut Layout<'_>,
        policy: &ReadPolicy,
        names_git: bool,
        command: &mut Command,
    ) -> io::Result<Vec<Arc<GitView>>> {
        let mut last = self.git_views.lock().unwrap_or_else(PoisonError::into_inner);
        let mut views = Vec::new();
        for repository in repositories {
            let view = match last
                .get(repository.top)
                .filter(|view| !names_git && view.is_current(repository, layout))
            {
                Some(view) => view.clone(),
                None => Arc::new(GitView::new(repository, layout, policy, &self.site.private(""))?),
            };
            last.insert(repository.top.to_owned(), view.clone());
            views.push(view);
        }
        let mut stores = Vec::new();
        for (repository, view) in repositories.iter().zip(&views) {
            if let Some(objects) = view.apply(repository, layout)? {
                let place = format!("/.git-objects/{}", stores.len());
                layout.mount(Path::new(&place), objects.to_owned(), false);
                stores.push(place);
            }
        }
        if !stores.is_empty() {
            command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", stores.join(":"));
        }
        Ok(views)
    }
}

fn holds_home(boundary: &Boundary, folder: &Path) -> bool {
    boundary.home_folder().is_some_and(|home| real(&home).starts_with(folder))
}

fn shell(boundary: &Boundary) -> io::Result<Command> {
    let shell = find_program("sh", &boundary.environment)
        .ok_or_else(|| io::Error::other("`sh` is not installed"))?;
    let mut command = Command::new(shell);
    command.env_clear();
    Ok(command)
}
