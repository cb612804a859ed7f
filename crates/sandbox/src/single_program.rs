//! Has the kernel enforce what a command's arguments were checked for. The command can read the
//! folder and the system's libraries. It cannot run another program or open a connection. It cannot
//! write either, except that a move may write in the folder.

use std::path::{Path, PathBuf};

/// The confinement of one program, by Landlock.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Landlock reads these"))]
pub struct SingleProgram {
    program: PathBuf,
    folder: PathBuf,
    only_reads: bool,
    also_readable: Vec<PathBuf>,
}

impl SingleProgram {
    /// Confines `program` to `folder`.
    pub fn new(program: &Path, folder: &Path, only_reads: bool) -> Self {
        Self {
            program: program.to_owned(),
            folder: folder.to_owned(),
            only_reads,
            also_readable: Vec::new(),
        }
    }

    /// Lets it read these folders too.
    pub fn also_read(&mut self, folders: Vec<PathBuf>) {
        self.also_readable.extend(folders);
    }
}

#[cfg(not(target_os = "linux"))]
impl SingleProgram {
    /// Only Linux has Landlock.
    pub fn is_supported() -> bool {
        false
    }

    /// Does nothing here.
    pub fn apply(&self, _: &mut tokio::process::Command) -> Result<(), llm_do_runtime::ToolError> {
        Ok(())
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        fs::File,
        io::{self, Read},
        path::{Path, PathBuf},
    };

    use landlock::{
        ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
        RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, path_beneath_rules,
    };
    use llm_do_runtime::ToolError;
    use tokio::process::Command;

    use super::SingleProgram;

    const NEWEST: ABI = ABI::V5;
    const SYSTEM: [&str; 13] = [
        "/lib",
        "/lib64",
        "/usr/lib",
        "/usr/lib64",
        "/usr/local/lib",
        "/usr/share/locale",
        "/usr/share/zoneinfo",
        "/nix/store",
        "/gnu/store",
        "/etc/ld.so.cache",
        "/etc/localtime",
        "/dev/urandom",
        "/dev/null",
    ];

    impl SingleProgram {
        /// Whether the kernel has Landlock. This is checked explicitly, because the library
        /// silently does nothing without it.
        pub fn is_supported() -> bool {
            let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            required.handle_access(AccessFs::from_all(ABI::V1)).and_then(Ruleset::create).is_ok()
        }

        /// Confines the child that `command` starts, if the kernel can.
        #[expect(unsafe_code, reason = "the restriction must bind the child, and not this process")]
        pub fn apply(&self, command: &mut Command) -> Result<(), ToolError> {
            // Without a descriptor to spare, the kernel would seem to lack Landlock.
            crate::shortage::ensure_room()?;
            if !Self::is_supported() {
                return Ok(());
            }
            let mut ruleset =
                Some(self.ruleset().map_err(|error| crate::shortage::failure(&error, &error))?);
            let restrict = move || match ruleset.take().map(RulesetCreated::restrict_self) {
                Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
                _ => Err(io::ErrorKind::PermissionDenied.into()),
            };
            // SAFETY: the rules were built before the fork; the closure only makes system calls, and allocates nothing.
            unsafe {
                command.pre_exec(restrict);
            }
            Ok(())
        }

        fn ruleset(&self) -> Result<RulesetCreated, RulesetError> {
            let reading = AccessFs::ReadFile | AccessFs::ReadDir;
            let in_folder = if self.only_reads {
                reading
            } else {
                AccessFs::from_all(NEWEST) & !AccessFs::Execute
            };
            let real = self.program.canonicalize().unwrap_or_else(|_| self.program.clone());
            // A program from a package manager's own prefix keeps its libraries there.
            let own_libraries =
                real.parent().and_then(Path::parent).map(|prefix| prefix.join("lib"));
            let readable = SYSTEM
                .map(PathBuf::from)
                .into_iter()
                .chain(own_libraries)
                .chain(self.also_readable.clone());
            let runnable = loader_of(&real).into_iter().chain([real]);
            Ruleset::default()
                .handle_access(AccessFs::from_all(NEWEST))?
                .handle_access(AccessNet::from_all(NEWEST))?
                .create()?
                .add_rules(path_beneath_rules([&self.folder], in_folder))?
                .add_rules(path_beneath_rules(readable, reading))?
                .add_rules(path_beneath_rules(
                    ["/dev/null"],
                    AccessFs::WriteFile | AccessFs::Truncate,
                ))?
                .add_rules(path_beneath_rules(runnable, AccessFs::Execute | AccessFs::ReadFile))
        }
    }

    /// The other files that the kernel must execute to start `program`: its dynamic loader or, for
    /// a wrapper script, the system programs that it may call.
    fn loader_of(program: &Path) -> Vec<PathBuf> {
        let mut start = Vec::new();
        // If it cannot be read it cannot be run, which is reported then.
        let _ = File::open(program).and_then(|file| file.take(4096).read_to_end(&mut start));
        if start.starts_with(b"#!") {
            return ["/usr", "/bin", "/lib", "/lib64", "/nix/store", "/gnu/store"]
                .map(PathBuf::from)
                .into();
        }
        let strings = start.split(|&byte| byte == 0).filter_map(|bytes| str::from_utf8(bytes).ok());
        let named =
            strings.filter(|text| text.starts_with('/') && text.contains("/ld")).map(PathBuf::from);
        // The loader's name may lie beyond the bytes that were read. Then assume the loader that
        // started this process.
        let mapped = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let own = mapped
            .lines()
            .filter_map(|line| line.split_whitespace().nth(5))
            .find(|path| path.contains("/ld-"));
        named.chain(own.map(PathBuf::from)).collect()
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        /// Skips the check of arguments, to test the kernel's confinement alone.
        #[tokio::test]
        async fn the_kernel_stops_what_an_unchecked_command_tries() {
            assert!(SingleProgram::is_supported(), "this test needs a kernel with Landlock");
            let top = tempfile::tempdir().unwrap();
            let folder = top.path().join("folder");
            std::fs::create_dir(&folder).unwrap();
            for file in ["folder/inside", "outside"] {
                std::fs::write(top.path().join(file), "text").unwrap();
            }
            let succeeds = async |script: &str| {
                let mut command = Command::new("/bin/sh");
                SingleProgram::new(Path::new("/bin/sh"), &folder, true)
                    .apply(&mut command)
                    .unwrap();
                command
                    .current_dir(&folder)
                    .args(["-c", script])
                    .output()
                    .await
                    .unwrap()
                    .status
                    .success()
            };
            assert!(succeeds("true < inside").await);
            for script in ["true < ../outside", "true > new", "true >> inside", "/bin/true"] {
                assert!(!succeeds(script).await, "{script}");
            }
        }
    }
}
