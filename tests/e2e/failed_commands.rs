//! failed_commands
