//! Values, units and the evaluation of expressions. Blocks are opaque handles here.

mod arguments;
mod eval;
mod functions;
mod operators;
mod quantity;
mod stages;
mod units;
mod value;

pub use eval::{Outcome, Reported, Scope, evaluate};
pub use quantity::{Dimension, Quantity};
pub use stages::{Shard, Shuffle, Split, Stage, Stream};
pub use value::{BlockRef, Mismatch, Shape, Value};
