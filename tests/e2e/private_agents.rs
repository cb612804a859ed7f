//! private_agents
