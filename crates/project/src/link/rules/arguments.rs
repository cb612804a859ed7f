//! Checks the rules about arguments against the tools that are known only once a run has opened
//! their toolset. The others are checked when the project loads.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use llm_do_runtime::{
    Equipment, RunResource, Tool, ToolError, Toolset, ToolsetContext, async_trait,
    rules::check_argument_rule,
};

/// `toolset`, which fails to open if a deny rule for one of its tools would guard nothing.
pub(in crate::link) fn checked(toolset: Arc<dyn Toolset>) -> Arc<dyn Toolset> {
    Arc::new(Checked(toolset))
}

struct Checked(Arc<dyn Toolset>);

/// The warnings that have been given, since each call of an agent opens its toolsets.
#[derive(Default)]
struct Warned(Mutex<HashSet<String>>);

impl RunResource for Warned {}

#[async_trait]
impl Toolset for Checked {
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        Ok(self.equip(context).await?.tools)
    }

    async fn equip(&self, context: &ToolsetContext) -> Result<Equipment, ToolError> {
        let equipment = self.0.equip(context).await?;
        let settings = context.settings();
        // A rule for several tools may be meant for those of another toolset.
        let is_for_these = |name: &str| !name.starts_with('*');
        for rule in settings.deny.iter().chain(&settings.allow) {
            let is_deny = settings.deny.contains(rule);
            let specs = equipment.tools.iter().map(|tool| &**tool.spec());
            match check_argument_rule(rule, is_deny, specs) {
                Err(error) if is_deny && !rule.tool().contains('*') => return Err(error.into()),
                Err(error) if is_for_these(rule.tool()) => {
                    warn_once(context, error.to_string()).await;
                }
                _ => {}
            }
        }
        Ok(equipment)
    }
}

async fn warn_once(context: &ToolsetContext, warning: String) {
    let warned = context.resource::<Warned>("");
    let is_new = warned.0.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone());
    if is_new {
        context.warn(warning).await;
    }
}
