//! ORC. Its footer lists the stripes, and each stripe has a footer of its own that lists its streams.

#[cfg(feature = "orc")]
mod catalog;
#[cfg(feature = "orc")]
mod lengths;
#[cfg(feature = "orc")]
mod vet;
#[cfg(feature = "orc")]
mod writer;

#[cfg(feature = "orc")]
pub use {catalog::open, writer::sink};

#[cfg(not(feature = "orc"))]
pub use absent::{open, sink};

pub const MAGIC: &[u8] = b"ORC";

/// Sources and scans refuse the format before these are reached.
#[cfg(not(feature = "orc"))]
mod absent {
    use crate::format::Damage;
    use crate::format::table::{Opened, Sink};
    use crate::lang::spec::Content;

    pub fn open(_: u64, _: &[u8]) -> Result<Opened, Damage> {
        Err(Damage::new("this build of wlrun has no ORC"))
    }

    pub fn sink(_: &Content, _: arrow_schema::SchemaRef) -> Result<Box<dyn Sink>, Damage> {
        Err(Damage::new("this build of wlrun has no ORC"))
    }
}
