//! Values, units and the evaluation of expressions. Blocks are opaque handles here.

mod arguments;
mod columns;
mod eval;
mod functions;
mod hints;
mod operators;
mod prose;
mod quantity;
mod record;
mod stages;
mod units;
mod value;

pub use columns::{Borders, Chain, Kernel, Pick};
pub use eval::{Outcome, Reported, Scope, evaluate, proofread};
pub use hints::Hints;
pub use quantity::{Dimension, Quantity};
pub use record::Record;
pub use stages::{Amount, Partitions, Shard, Shuffle, Split, Stage, Stream};
pub use value::{BlockRef, Mismatch, Shape, Value};
