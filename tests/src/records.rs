//! A project whose MCP server has more records than a model should read.

use serde_json::json;

use crate::sandbox::{Sandbox, repository};

/// Sums the open orders of the northern customers, which `orders` holds.
pub const SUM_OF_ORDERS: &str = "\
const { result: customers } = await tools.shop__customers({})
const northern = new Set(customers.filter((one) => one.region === 'north').map((one) => one.id))
const open = orders.filter((order) => order.state === 'open' && northern.has(order.customer))
return open.reduce((sum, order) => sum + order.cents, 0)";

/// What [`SUM_OF_ORDERS`] must give.
pub fn sum_of_orders() -> u64 {
    let is_wanted = |number: &u64| number.is_multiple_of(3) && (number * 7 % 200).is_multiple_of(4);
    (0..5000).filter(is_wanted).map(|number| number * 37 % 10_000).sum()
}

impl Sandbox {
    /// Gives it the MCP server `shop`, whose calls are allowed.
    pub fn with_records(self) -> Self {
        let server = repository().join("tests/data/records_mcp_server.py");
        self.project(json!({
            "mcp_servers": { "shop": { "command": "python3", "args": [server] } },
            "runtime": { "allow": ["shop__*"] },
        }))
    }
}
