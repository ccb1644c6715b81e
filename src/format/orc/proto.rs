//! The messages of ORC's footers. They are declared here because the library's message types use another version of
//! prost, and refuse text that is not UTF-8.

use prost::Message;

/// The kinds of types.
pub mod type_kind {
    pub const BYTE: i32 = 1;
    pub const SHORT: i32 = 2;
    pub const INT: i32 = 3;
    pub const LONG: i32 = 4;
    pub const FLOAT: i32 = 5;
    pub const DOUBLE: i32 = 6;
    pub const BINARY: i32 = 8;
    pub const TIMESTAMP: i32 = 9;
    pub const LIST: i32 = 10;
    pub const MAP: i32 = 11;
    pub const STRUCT: i32 = 12;
    pub const DECIMAL: i32 = 14;
    pub const TIMESTAMP_INSTANT: i32 = 18;
    pub const GEOMETRY: i32 = 19;
    pub const GEOGRAPHY: i32 = 20;
}

/// The kinds of streams.
pub mod stream_kind {
    pub const PRESENT: i32 = 0;
    pub const DATA: i32 = 1;
    pub const LENGTH: i32 = 2;
    pub const SECONDARY: i32 = 5;
}

/// The encodings without a dictionary. They differ in the version of their runs of integers.
pub const DIRECT: i32 = 0;
pub const DIRECT_V2: i32 = 2;

#[derive(Clone, Message)]
pub struct Postscript {
    #[prost(uint64, optional, tag = "1")]
    pub footer_len: Option<u64>,
    #[prost(int32, optional, tag = "2")]
    pub compression: Option<i32>,
    #[prost(uint64, optional, tag = "3")]
    pub block_len: Option<u64>,
    #[prost(uint32, repeated, tag = "4")]
    pub version: Vec<u32>,
    #[prost(uint64, optional, tag = "5")]
    pub metadata_len: Option<u64>,
    #[prost(bytes = "vec", optional, tag = "8000")]
    pub magic: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct Footer {
    #[prost(uint64, tag = "1")]
    pub header_len: u64,
    #[prost(uint64, tag = "2")]
    pub content_len: u64,
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<StripePlace>,
    #[prost(message, repeated, tag = "4")]
    pub types: Vec<Type>,
    #[prost(message, repeated, tag = "5")]
    pub user_metadata: Vec<Unused>,
    #[prost(uint64, tag = "6")]
    pub rows: u64,
    #[prost(message, repeated, tag = "7")]
    pub statistics: Vec<Statistics>,
}

#[derive(Message)]
pub struct StripePlace {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    #[prost(uint64, optional, tag = "2")]
    pub index_len: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub data_len: Option<u64>,
    #[prost(uint64, tag = "4")]
    pub footer_len: u64,
    #[prost(uint64, tag = "5")]
    pub rows: u64,
}

#[derive(Message)]
pub struct Type {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    pub subtypes: Vec<u32>,
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub field_names: Vec<Vec<u8>>,
    #[prost(uint32, tag = "5")]
    pub precision: u32,
    #[prost(uint32, tag = "6")]
    pub scale: u32,
    #[prost(message, repeated, tag = "7")]
    pub attributes: Vec<Unused>,
}

/// A message whose fields wlrun does not use. Decoding it still checks that it is well-formed.
#[derive(Clone, Message)]
pub struct Unused {}

#[derive(Message)]
pub struct Statistics {
    #[prost(uint64, tag = "1")]
    pub values: u64,
    #[prost(message, optional, tag = "2")]
    pub integers: Option<Unused>,
    #[prost(message, optional, tag = "3")]
    pub doubles: Option<Unused>,
    #[prost(message, optional, tag = "4")]
    pub strings: Option<Unused>,
    #[prost(bool, tag = "10")]
    pub has_null: bool,
    #[prost(message, optional, tag = "12")]
    pub collections: Option<Unused>,
}

#[derive(Clone, Message)]
pub struct StripeFooter {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<Stream>,
    #[prost(message, repeated, tag = "2")]
    pub encodings: Vec<Encoding>,
    #[prost(bytes = "vec", tag = "3")]
    pub time_zone: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Stream {
    #[prost(int32, optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, tag = "2")]
    pub column: u32,
    #[prost(uint64, tag = "3")]
    pub length: u64,
}

#[derive(Clone, Message)]
pub struct Encoding {
    #[prost(int32, optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, optional, tag = "2")]
    pub dictionary_size: Option<u32>,
}

impl Encoding {
    pub fn of(kind: i32) -> Self {
        Self { kind: Some(kind), dictionary_size: None }
    }
}
