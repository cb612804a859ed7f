//! What an agent is made of: a model, tools, and the form of its input and its answer. These are
//! the traits that other crates implement. The code that runs an agent is in `agent_loop`.

pub(crate) mod agent_tool;
pub(crate) mod before;
pub(crate) mod code_state;
pub(crate) mod definition;
pub(crate) mod deltas;
pub(crate) mod fn_tool;
pub(crate) mod input;
pub(crate) mod model;
pub(crate) mod options;
pub(crate) mod output;
pub(crate) mod pager;
pub(crate) mod server_step;
mod services;
pub(crate) mod tool;
pub(crate) mod tool_search;
pub(crate) mod toolset;
pub(crate) mod toolset_context;
pub(crate) mod variables;
