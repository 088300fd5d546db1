//! The rules on made-up nodes. `replay` has them on recorded ones.

mod large_node;
mod machine;
mod mixed;
mod over_time;
