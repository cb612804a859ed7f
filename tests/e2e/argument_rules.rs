//! argument_rules
