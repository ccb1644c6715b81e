//! File formats: which bytes a file holds, which ranges a part of it needs, and whether bytes that
//! were read are right. Nothing here knows where bytes come from or go.
//!
//! Each format's module has a descriptor, and implements the traits of [`interface`] by describing its files as a
//! [`Layout`]. Ranges, estimates, decoding and encoding follow from the layout, and are written once for all formats.

mod about;
mod array_choice;
mod arrays;
mod authorship;
mod coalesce;
mod codec;
mod corruption;
mod decoder;
mod embedded_image;
mod encoder;
mod entry;
mod estimate;
mod extent;
mod files;
mod folder_tree;
mod foreign;
mod fragment;
mod indexing;
mod interface;
mod inventory;
mod layout;
mod layout_cache;
mod lines;
mod manifest;
mod missing;
mod modelled;
mod opening;
mod other_images;
mod packing;
mod partitions;
mod payload;
mod python_literal;
mod recognise;
mod registry;
mod scramble;
mod source;
mod stepped;
mod stored;
mod table;
mod tensor_file;
mod tensor_slice;
pub mod transform;
mod window;
mod zip_checks;

macro_rules! mount_formats {
    ($($name:ident in $module:ident,)*) => { $(mod $module;)* };
}
crate::lang::spec::with_formats!(mount_formats);

pub use about::{About, Array, Column, Sizes};
pub use authorship::{Authorship, ObjectSample};
pub use coalesce::Members;
pub use corruption::{Cause, Corruption, guarded};
pub use decoder::{DecodeJob, Decoded, Decoder};
pub use encoder::Encoder;
pub use entry::{Entry, ScanFacts};
pub use estimate::Estimate;
pub use extent::{Extent, Part, Rows, Slice};
pub use files::Files;
pub use folder_tree::{FolderTree, Holdings};
pub use foreign::Foreign;
pub use fragment::Fragment;
pub use indexing::{Indexed, read_index};
pub use interface::{Folder, FolderKind, Index};
pub use inventory::{Inventory, StoredFile};
pub use layout::{Layout, MetadataRange, Progress};
pub use layout_cache::max_index_bytes;
pub use manifest::{Listed, MANIFEST_SCHEMA, Manifest};
pub use opening::OpeningStep;
pub use packing::Packing;
pub use recognise::{by_content, by_folder_extension, by_name, folder_kind, inner_file_names, is_companion};
pub use registry::index;
pub use source::{Object, ReadAt, Store};
pub use table::writer_metadata_bytes;
pub use tensor_file::{PYTHON_BUFFER, TensorFile};
pub use tensor_slice::TensorSlice;
