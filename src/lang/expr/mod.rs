//! Values, units and the evaluation of expressions. Blocks are opaque handles here.

mod arguments;
mod block_sizes;
mod columns;
mod eval;
mod functions;
mod hints;
mod operators;
mod prose;
mod quantity;
mod record;
mod shuffle_buffer;
mod stages;
mod units;
mod value;

pub use arguments::Signature;
pub use block_sizes::BlockSizes;
pub use columns::{Borders, Chain, KERNELS, Kernel, Pick};
pub use eval::{Outcome, Reported, Scope, check_unevaluated, evaluate};
pub use functions::FUNCTIONS;
pub use hints::Hints;
pub use quantity::{Dimension, Quantity};
pub use record::Record;
pub use shuffle_buffer::{Filling, ShuffleBuffer};
pub use stages::{Amount, Partitions, STAGES, Shard, Shuffle, Split, Stage, Stream};
pub use units::units;
pub use value::{BlockRef, Mismatch, Shape, Value};
