use crate::Look;

/// How much the plain and rich displays show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verbosity {
    /// The answer, warnings and errors.
    Quiet,
    /// Also a line or two for each step.
    #[default]
    Normal,
    /// Also arguments, results and reasoning.
    Detailed,
    /// Also, in plain, the model's text as it is written.
    Streaming,
}

/// How plain and rich show a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DisplayOptions {
    /// How much is shown.
    pub verbosity: Verbosity,
    /// What the terminal can show. Plain never uses colour.
    pub look: Look,
    /// The run is stored, so one that stops ends with the command that resumes it.
    pub offers_resume: bool,
    /// The run is one turn of several, and its summary is one line.
    pub is_turn: bool,
}

impl From<Verbosity> for DisplayOptions {
    fn from(verbosity: Verbosity) -> Self {
        Self { verbosity, look: Look::PLAIN, offers_resume: false, is_turn: false }
    }
}
