//! Finds what a source file imports, from its text alone. An import inside a function counts, and one
//! of a name that is computed does not.

/// A module that Python code may import.
#[derive(Debug, PartialEq)]
pub(super) struct PythonImport<'a> {
    /// The dots in front of a relative import.
    pub(super) dots: usize,
    /// The parts of its name. In `from a import b`, the last may be no module at all.
    pub(super) names: Vec<&'a str>,
}

impl<'a> PythonImport<'a> {
    fn new(dotted: &'a str) -> Self {
        let name = dotted.trim_start_matches('.');
        Self {
            dots: dotted.len() - name.len(),
            names: name.split('.').filter(|part| !part.is_empty()).collect(),
        }
    }

    /// The module that is looked for on Python's path.
    pub(super) fn top_level(&self) -> Option<&'a str> {
        self.names.first().copied().filter(|_| self.dots == 0)
    }
}

pub(super) fn of_python(text: &str) -> Vec<PythonImport<'_>> {
    let mut imports = Vec::new();
    let mut lines = text.lines().map(|line| line.split('#').next().unwrap_or(line).trim());
    while let Some(line) = lines.next() {
        // As in `try: import a` and `import a; import b`.
        for statement in line.split([';', ':']).map(str::trim) {
            let (package, mut listed) = match statement.split_once(' ') {
                Some(("import", listed)) => (None, listed),
                Some(("from", rest))
                    if let Some((package, listed)) = rest.split_once(" import") =>
                {
                    (Some(package.trim()), listed)
                }
                _ => continue,
            };
            imports.extend(package.map(PythonImport::new));
            let is_in_brackets = listed.contains('(');
            loop {
                for name in listed.split(',').filter_map(first_name) {
                    let mut import = PythonImport::new(package.unwrap_or(name));
                    import.names.extend(package.map(|_| name));
                    imports.push(import);
                }
                let goes_on = listed.ends_with('\\') || is_in_brackets && !listed.contains(')');
                let Some(next) = goes_on.then(|| lines.next()).flatten() else { break };
                listed = next;
            }
        }
    }
    let is_name =
        |name: &&str| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    imports.retain(|import| import.names.iter().all(is_name));
    imports
}

fn first_name(item: &str) -> Option<&str> {
    item.split([' ', '(', ')', '\\', '*']).find(|word| !word.is_empty())
}

/// The relative paths that JavaScript or TypeScript imports or requires.
pub(super) fn of_javascript(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(['"', '\'']).filter_map(|(at, quote)| {
        let before = text[..at].trim_end().trim_end_matches('(');
        let is_import = ["import", "from", "require"].iter().any(|word| before.ends_with(word));
        let rest = Some(&text[at + 1..]).filter(|rest| is_import && rest.starts_with('.'))?;
        Some(rest.split_once(quote)?.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dotted(text: &str) -> Vec<String> {
        of_python(text)
            .iter()
            .map(|import| ".".repeat(import.dots) + &import.names.join("."))
            .collect()
    }

    #[test]
    fn each_module_of_an_import_is_found() {
        assert_eq!(dotted("def f():\n    import a.b as c, d  # e\n"), ["a.b", "d"]);
    }

    #[test]
    fn a_name_from_a_package_may_be_a_module() {
        assert_eq!(
            dotted("from ..a import (\n  b as x,\n  c,\n)\nd, e = 1, 2"),
            ["..a", "..a.b", "..a.c"]
        );
    }

    #[test]
    fn javascript_has_only_its_relative_imports() {
        let text = "import a from './a.js'; require(\"../b\"); import 'fs'; open('./data.json')";
        assert_eq!(of_javascript(text).collect::<Vec<_>>(), ["./a.js", "../b"]);
    }
}
