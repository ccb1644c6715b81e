//! Finds the code of each format.

use super::corruption::{Corruption, guarded};
use super::interface::{ArrayFormat, FileFormat, Implementation, Index, RecordFormat, StepFormat, TableFormat};
use super::other_images::{self, OtherImage};
use super::packing::Packing;
use super::recognise::{actual_image_format, by_name, mistaken_identity};
use super::source::{GZIP_MAGIC, Store};
use crate::lang::spec::{Chunking, Container, Format, with_formats};

macro_rules! declare_implementations {
    ($($name:ident in $module:ident,)*) => {
        pub fn implementation(format: Format) -> Implementation {
            match format { $(Format::$name => super::$module::IMPLEMENTATION),* }
        }

        $(const _: () = assert!(
            fits(super::$module::IMPLEMENTATION, Format::$name.container()),
            concat!("the `IMPLEMENTATION` of `", stringify!($module), "` does not fit its descriptor's `container`"),
        );)*
    };
}
with_formats!(declare_implementations);

/// Whether a format implements the traits that its container needs.
const fn fits(implementation: Implementation, container: Container) -> bool {
    match container {
        Container::Table(_) => matches!(implementation, Implementation::Table(_)),
        Container::Array(Chunking::Always) => matches!(implementation, Implementation::Chunks(_)),
        Container::Array(Chunking::OnRequest) => matches!(implementation, Implementation::RecordsOrChunks(..)),
        Container::Array(Chunking::ByWriter) => matches!(implementation, Implementation::Steps(_)),
        Container::Array(Chunking::Never)
        | Container::Unframed
        | Container::Records
        | Container::Archive
        | Container::Text { .. }
        | Container::Image => matches!(implementation, Implementation::Records(_)),
    }
}

pub fn file_format(format: Format) -> &'static dyn FileFormat {
    match implementation(format) {
        Implementation::Records(code) | Implementation::RecordsOrChunks(code, _) => code,
        Implementation::Chunks(code) => code,
        Implementation::Steps(code) => code,
        Implementation::Table(code) => code,
    }
}

pub fn array_format(format: Format) -> Option<&'static dyn ArrayFormat> {
    match implementation(format) {
        Implementation::Chunks(code) | Implementation::RecordsOrChunks(_, code) => Some(code),
        Implementation::Records(_) | Implementation::Steps(_) | Implementation::Table(_) => None,
    }
}

pub fn step_format(format: Format) -> Option<&'static dyn StepFormat> {
    if let Implementation::Steps(code) = implementation(format) { Some(code) } else { None }
}

/// Panics unless the format stores records.
pub fn record_format(format: Format) -> &'static dyn RecordFormat {
    match implementation(format) {
        Implementation::Records(code) | Implementation::RecordsOrChunks(code, _) => code,
        Implementation::Chunks(_) | Implementation::Steps(_) | Implementation::Table(_) => {
            panic!("a `{format}` file has no records")
        }
    }
}

/// Panics unless the format stores tables.
pub fn table_format(format: Format) -> &'static dyn TableFormat {
    let Implementation::Table(code) = implementation(format) else { panic!("a `{format}` file is not a table") };
    code
}

pub fn index(format: Format, store: &dyn Store) -> Result<Index, Corruption> {
    // Almost any bytes split into lines, so reading a file as text would not show that it is something else.
    if format.is_text()
        && let Some(corruption) = mistaken_identity(format, store)
    {
        return Err(corruption);
    }
    index_as_named(format, store).map_err(|corruption| {
        let is_file = !format.is_folder_of_chunks();
        is_file.then(|| mistaken_identity(format, store)).flatten().unwrap_or(corruption)
    })
}

fn index_as_named(mut format: Format, store: &dyn Store) -> Result<Index, Corruption> {
    if format.is_image() {
        let object = store.main()?;
        let head = object.head(other_images::HEAD_BYTES)?;
        if let Some(image) = OtherImage::of(&head) {
            return image.index(object.size());
        }
        format = match actual_image_format(&head) {
            Some(actual) => actual,
            // A name such as `a.webp` does not promise this format's own magic number.
            None if by_name(store.name()).is_none() => {
                return Err(Corruption::at(0, "it does not start as any image that wlrun knows"));
            }
            None => format,
        };
    }
    let name = store.name().to_ascii_lowercase();
    if name.ends_with(".gz") || name.ends_with(".tgz") {
        store.main()?.expect_magic(GZIP_MAGIC, "a gzip file")?;
    }
    if let (_, Some(packing)) = Packing::split_name(&name)
        && format.can_be_packed()
        && Packing::of(&store.main()?)? != Some(packing)
    {
        return Err(Corruption::at(0, format!("it does not start as a {} file does", packing.name())));
    }
    guarded(|| file_format(format).index(store))
}
