//! Starts a process under confinement, and says which paths are hidden or protected.
//!
//! [`boundary`] decides what a model may read and change. [`process`] runs a child so that it cannot
//! outlive its call. [`namespaces`] and [`SingleProgram`] have the kernel hold a child to the boundary.
//! [`seal`] cuts a process off from everything but its pipes.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "parts serve only the sandbox"))]
pub mod boundary;
pub mod http;
pub mod namespaces;
pub mod paths;
pub mod process;
pub mod programs;
pub mod seal;
pub mod shortage;
mod single_program;

pub use single_program::SingleProgram;
