//! Finds the project's files that a run would execute or take instructions from, beyond those that
//! define its agents: scripts, the modules that they import, and skills.
//!
//! The result must be the same on every machine that has the same copy, and must not change when a run
//! writes a file. So it leaves out what the user declares, what a tool rebuilds, and a script's data.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Component, Path, PathBuf},
};

use llm_do_sandbox::paths::real;
use llm_do_worktree::is_rebuilt;

use super::{command_lines, imports, parts::Parts};
use crate::{agent_file::AgentFile, document, skills};

const JAVASCRIPT: [&str; 6] = ["js", "mjs", "cjs", "ts", "mts", "cts"];
const SHELL: [&str; 3] = ["sh", "bash", "zsh"];
const OTHER_SCRIPTS: [&str; 12] =
    ["py", "rb", "pl", "php", "lua", "jq", "awk", "r", "ps1", "bat", "jar", "wasm"];
/// The word after one of these is a script, whatever its name.
const INTERPRETERS: [&str; 10] =
    ["sh", "bash", "zsh", "source", ".", "python", "python3", "node", "ruby", "perl"];
const MAX_FILES: usize = 2000;
const MAX_SKILL_DEPTH: usize = 4;

#[derive(Default)]
pub(crate) struct CodeFiles {
    /// By their paths from the root.
    pub(crate) paths: BTreeSet<PathBuf>,
    /// Whether the project declares anything that could have such a file, even if this copy has none.
    pub(crate) are_possible: bool,
}

pub(super) fn find(parts: Parts<'_>) -> CodeFiles {
    let Parts { options, sources, .. } = parts;
    if options.is_coder {
        return CodeFiles::default();
    }
    let root = sources.absolute_root();
    let mut search = Search::new(&root);
    let mut lines = command_lines::all(parts);
    lines.retain(|line| !line.is_users);
    for line in &lines {
        search.command(&line.words, &line.folder);
    }
    for file in sources.files().filter(|file| has_ending(file, &["py"])) {
        search.add_script(&std::path::absolute(&file).unwrap_or(file));
    }
    for file in &sources.agents {
        if let Some(reference) =
            file.frontmatter.input_model_ref.as_deref().filter(|it| !it.contains(':'))
        {
            let folder =
                std::path::absolute(file.document.path().with_file_name(".")).unwrap_or_default();
            search.add_module_in(&[&folder, Path::new("")], reference);
        }
    }
    let has_skills = sources.agents.iter().any(AgentFile::has_skills);
    let mut skill_files = if has_skills { skills::files_under(&root) } else { Vec::new() };
    skill_files.extend(
        sources
            .hook_files
            .iter()
            .filter_map(|path| skills::file_at(&std::path::absolute(path).ok()?)),
    );
    for file in skill_files {
        search.add_skill(&file.with_file_name("."), 0);
    }
    let paths = search.finish();
    CodeFiles { are_possible: has_skills || !lines.is_empty() || !paths.is_empty(), paths }
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

fn is_script(file: &Path) -> bool {
    let mut start = [0; 4];
    [&JAVASCRIPT[..], &SHELL, &OTHER_SCRIPTS].iter().any(|endings| has_ending(file, endings))
        || File::open(file)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok_and(|()| start.starts_with(b"#!"))
}

/// The words of each command in a shell's text, without their quotes.
fn commands_in(text: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for line in text.replace("\\\n", " ").lines().filter(|line| !line.trim_start().starts_with('#'))
    {
        let mut words = Vec::new();
        let mut word = String::new();
        let mut quote = None;
        for letter in line.chars() {
            match letter {
                '"' | '\'' if quote.is_none() => quote = Some(letter),
                _ if quote == Some(letter) => quote = None,
                _ if quote.is_some() => word.push(letter),
                ' ' | '\t' => words.push(std::mem::take(&mut word)),
                '<' | '>' => words.extend([std::mem::take(&mut word), letter.into()]),
                ';' | '&' | '|' => {
                    words.push(std::mem::take(&mut word));
                    commands.push(std::mem::take(&mut words));
                }
                _ => word.push(letter),
            }
        }
        words.push(word);
        commands.push(words);
    }
    for words in &mut commands {
        words.retain(|word| !word.is_empty());
    }
    commands
}

/// What follows the variables in a path such as `$CLAUDE_PROJECT_DIR/a.sh` or `$(dirname $0)/a.sh`.
fn after_variables(word: &str) -> &str {
    let Some(at) = word.rfind(['$', '}']) else { return word.trim_matches(['(', ')']) };
    word[at..].split_once('/').map_or(word, |(_, rest)| rest)
}

/// Paths are from the root, unless they are absolute.
struct Search {
    root: PathBuf,
    real_root: PathBuf,
    found: BTreeSet<PathBuf>,
    /// The files that have not been read yet, each with the folder of the script that leads to it.
    pending: Vec<(PathBuf, PathBuf)>,
}

impl Search {
    fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            real_root: real(root),
            found: BTreeSet::new(),
            pending: Vec::new(),
        }
    }

    fn finish(mut self) -> BTreeSet<PathBuf> {
        while let Some((file, start)) = self.pending.pop() {
            self.follow(&file, &start);
        }
        self.found
    }

    /// The plain path from the root, if `path` is a file that a copy of the project would have.
    fn own_file(&self, path: &Path) -> Option<PathBuf> {
        let relative = if path.is_absolute() {
            path.strip_prefix(&self.root).or_else(|_| path.strip_prefix(&self.real_root)).ok()?
        } else {
            path
        };
        let mut plain = PathBuf::new();
        for part in relative.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
                part => plain.push(part),
            }
        }
        let is_rebuilt = || {
            let mut folders =
                plain.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
            folders.any(|folder| is_rebuilt(&self.root.join(folder)))
        };
        (self.root.join(&plain).is_file() && !is_rebuilt()).then_some(plain)
    }

    /// Returns whether `path` is one of the project's files.
    fn add(&mut self, path: &Path, start: &Path) -> bool {
        let Some(file) = self.own_file(path) else { return false };
        if self.found.len() < MAX_FILES && self.found.insert(file.clone()) {
            self.pending.push((file, start.to_owned()));
        }
        true
    }

    fn add_script(&mut self, path: &Path) {
        self.add(path, path.parent().unwrap_or(path));
    }

    /// Adds the script that a command runs. The words after that are its data.
    fn command(&mut self, words: &[String], folder: &Path) {
        let mut previous = None;
        for word in words {
            let file = [folder, Path::new("")]
                .iter()
                .find_map(|base| self.own_file(&base.join(after_variables(word))));
            let follows = |names: &[&str]| {
                previous.is_some_and(|word: &str| {
                    names.contains(&word.rsplit('/').next().unwrap_or(word))
                })
            };
            let is_program = previous.is_none() && word.contains('/');
            match file {
                _ if follows(&["<", ">"]) => {}
                _ if follows(&["-m"]) && self.add_module_in(&[folder, Path::new("")], word) => {
                    return;
                }
                Some(file)
                    if is_program
                        || follows(&INTERPRETERS)
                        || is_script(&self.root.join(&file)) =>
                {
                    self.add_script(&file);
                    // As in `node --require a.js b.js`, the script may still be to come.
                    if previous.is_none_or(|word| !word.starts_with('-')) {
                        return;
                    }
                }
                None if word.contains([' ', '"', '\'', ';'])
                    && commands_in(word) != [[word.as_str()]] =>
                {
                    self.shell_text(word, folder);
                }
                _ => {}
            }
            previous = Some(word);
        }
    }

    fn shell_text(&mut self, text: &str, folder: &Path) {
        let mut folder = folder.to_owned();
        for words in commands_in(text) {
            match &words[..] {
                [cd, to]
                    if cd == "cd" && self.root.join(&folder).join(after_variables(to)).is_dir() =>
                {
                    folder.push(after_variables(to));
                }
                _ => self.command(&words, &folder),
            }
        }
    }

    /// Adds a module as `python -m` finds it. Returns whether it is the project's.
    fn add_module_in(&mut self, bases: &[&Path], dotted: &str) -> bool {
        let names: Vec<_> = dotted.split('.').chain(["__main__"]).collect();
        bases.iter().any(|base| self.add_module(base, &names, base))
    }

    /// Adds each module and package on the way from `base` through `names`.
    fn add_module(&mut self, base: &Path, names: &[&str], start: &Path) -> bool {
        let mut path = base.to_owned();
        let mut is_found = false;
        for name in names {
            path.push(name);
            is_found |= self.add(&path.with_extension("py"), start);
            is_found |= self.add(&path.join("__init__.py"), start);
        }
        is_found
    }

    /// Adds a skill's instructions and scripts. Its other files are data.
    fn add_skill(&mut self, folder: &Path, depth: usize) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for path in entries.map(|entry| entry.path()).collect::<BTreeSet<_>>() {
            if path.is_dir()
                && depth < MAX_SKILL_DEPTH
                && !is_rebuilt(&path)
                && !path.ends_with(".git")
            {
                self.add_skill(&path, depth + 1);
            } else if path.is_file() && (has_ending(&path, &["md"]) || is_script(&path)) {
                self.add_script(&path);
            }
        }
    }

    /// Adds what `file` imports or runs.
    fn follow(&mut self, file: &Path, start: &Path) {
        let is_code = file.extension().is_none() || is_script(&self.root.join(file));
        let Some(text) = is_code.then(|| document::read_text(&self.root.join(file)).ok()).flatten()
        else {
            return;
        };
        let folder = file.parent().unwrap_or(file);
        let interpreter =
            text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
        if has_ending(file, &["py"]) || interpreter.contains("python") {
            for import in imports::of_python(&text) {
                if let Some(ups) = import.dots.checked_sub(1) {
                    let package = folder.join("../".repeat(ups));
                    self.add(&package.join("__init__.py"), start);
                    self.add_module(&package, &import.names, start);
                } else {
                    for base in [folder, start, Path::new("")] {
                        self.add_module(base, &import.names, start);
                    }
                }
            }
        } else if has_ending(file, &JAVASCRIPT) || interpreter.contains("node") {
            for name in imports::of_javascript(&text) {
                // TypeScript imports `a.ts` as `a.js`.
                let stem = name.strip_suffix(".js").unwrap_or(name);
                let guesses = JAVASCRIPT.iter().flat_map(|ending| {
                    [format!("{stem}.{ending}"), format!("{stem}/index.{ending}")]
                });
                for guess in guesses.chain([name.to_owned()]) {
                    if has_ending(Path::new(&guess), &JAVASCRIPT) {
                        self.add(&folder.join(guess), start);
                    }
                }
            }
        } else if has_ending(file, &SHELL) || file.extension().is_none() {
            self.shell_text(&text, folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found_by(line: &str, files: &[(&str, &str)]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mut search = Search::new(root.path());
        search.command(&[line.to_owned()], Path::new(""));
        search.finish().iter().map(|path| path.display().to_string()).collect()
    }

    #[test]
    fn what_a_script_is_given_is_data() {
        let files = [("lint.py", ""), ("app.py", ""), ("sent.log", "")];
        assert_eq!(found_by("python3 lint.py app.py sent.log", &files), ["lint.py"]);
    }

    #[test]
    fn the_target_of_a_redirection_is_data() {
        assert!(found_by("cat >>made.sh", &[("made.sh", "")]).is_empty());
    }

    #[test]
    fn a_shell_script_leads_to_those_that_it_runs() {
        let files = [("hooks/a.sh", "source \"$(dirname \"$0\")/lib\""), ("hooks/lib", "")];
        assert_eq!(
            found_by("\"$CLAUDE_PROJECT_DIR\"/hooks/a.sh", &files),
            ["hooks/a.sh", "hooks/lib"]
        );
    }

    #[test]
    fn a_package_has_only_the_modules_that_are_imported() {
        let files = [
            ("shop/__main__.py", "from . import pay"),
            ("shop/pay.py", ""),
            ("shop/unused.py", ""),
        ];
        assert_eq!(found_by("python -m shop", &files), ["shop/__main__.py", "shop/pay.py"]);
    }

    #[test]
    fn javascript_leads_to_what_it_requires() {
        let files = [("mcp/main.js", "require('../lib')"), ("lib/index.js", "")];
        assert_eq!(found_by("cd mcp && node main.js", &files), ["lib/index.js", "mcp/main.js"]);
    }

    #[test]
    fn what_is_installed_is_no_part_of_the_project() {
        assert!(found_by("node node_modules/a/b.js", &[("node_modules/a/b.js", "")]).is_empty());
    }
}
