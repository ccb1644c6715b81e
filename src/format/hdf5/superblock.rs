//! Opens an HDF5 file: finds its superblock, and reads the settings that hold for the whole file.

use super::MAGIC;
use super::fields::{Fields, UNDEFINED, Widths, ensure};
use super::file::{CHECKSUM_LEN, Capacities, File, Route};
use super::header::{self, Header};
use super::shared::SharedMessages;
use crate::format::layout::MetadataRange;
use crate::format::{Corruption, Object};

const WHAT: &str = "its superblock";
const MAX_LEN: u64 = 100;
/// libhdf5 reads this many bytes first, to learn the superblock's version and widths.
const FIRST_READ_LEN: u64 = 48;
const MIN_USER_BLOCK: u64 = 512;
/// The flags that a writer sets until it closes the file.
const OPEN_FOR_WRITING: u64 = 0b101;

pub struct Opened<'a> {
    pub file: File<'a>,
    pub shared: SharedMessages,
    /// The address of the root group.
    pub root: u64,
    pub route: Route,
}

struct Superblock {
    version: u8,
    len: u64,
    widths: Widths,
    capacities: Capacities,
    flags: u64,
    base: u64,
    extension: u64,
    end: u64,
    driver: u64,
    root: u64,
}

/// The offsets at which a superblock may lie. A user block, as in MATLAB's files, may come before it.
fn possible_offsets(object: &Object) -> impl Iterator<Item = u64> {
    let after_user_block = std::iter::successors(Some(MIN_USER_BLOCK), |offset| offset.checked_mul(2));
    [0].into_iter().chain(after_user_block).take_while(|offset| offset + MAGIC.len() as u64 <= object.size())
}

fn find(object: &Object) -> Result<Option<u64>, Corruption> {
    for offset in possible_offsets(object) {
        if object.bytes("a signature", offset, MAGIC.len() as u64)? == MAGIC {
            return Ok(Some(offset));
        }
    }
    Ok(None)
}

fn read(object: &Object, offset: u64) -> Result<Option<Superblock>, Corruption> {
    Ok(parse(&object.bytes(WHAT, offset, MAX_LEN.min(object.size() - offset))?))
}

/// Whether a superblock follows a user block, and says so itself. An HDF5 file inside a tar file does not.
pub fn follows_user_block(object: &Object) -> Result<bool, Corruption> {
    let Some(offset @ 1..) = find(object)? else { return Ok(false) };
    Ok(read(object, offset)?.is_some_and(|superblock| superblock.base == offset))
}

pub fn open(object: &Object) -> Result<Opened<'_>, Corruption> {
    let base = match find(object)? {
        Some(base) => base,
        None => object.expect_magic(MAGIC, "an HDF5 file").map(|()| 0)?,
    };
    let Some(superblock) = read(object, base)? else {
        Corruption::unless_inside(WHAT, base, MAX_LEN, object.size())?;
        return Err(Corruption::at(base, "its superblock is damaged"));
    };
    // A user block may have been put in front of a finished file, so the superblock's own base may be out of date.
    let end = superblock.end - superblock.base;
    let Superblock { widths, capacities, .. } = superblock;
    let mut file = File { object, base, end, widths, capacities, visited: Default::default() };
    if superblock.version >= 2 {
        file.read(WHAT, 0, superblock.len)?.checked()?;
    }
    if superblock.driver != UNDEFINED {
        return Err(one_of_several_files());
    }
    if superblock.version >= 3 && superblock.flags & OPEN_FOR_WRITING != 0 {
        return Err(Corruption::at(base, "a writer has it open or never closed it; `h5clear -s` removes that mark"));
    }
    Corruption::unless_inside("the HDF5 file", base, end, object.size())?;

    let probes = possible_offsets(object).take_while(|offset| *offset <= base);
    let mut route: Route = probes.map(|offset| MetadataRange { object: 0, offset, len: MAGIC.len() as u64 }).collect();
    route.push(file.range(0, FIRST_READ_LEN));
    route.push(file.range(FIRST_READ_LEN, superblock.len.saturating_sub(FIRST_READ_LEN)));
    let mut shared = SharedMessages::default();
    if superblock.extension != UNDEFINED {
        let extension = Header::read(&file, superblock.extension)?;
        route.extend(&extension.route);
        shared = extend(&mut file, &extension, &mut route)?;
    }
    Ok(Opened { file, shared, root: superblock.root, route })
}

fn one_of_several_files() -> Corruption {
    Corruption::unsupported(
        "it is one part of an HDF5 file that the family, multi or split driver spread over several files",
    )
}

fn parse(bytes: &[u8]) -> Option<Superblock> {
    let version = *bytes.get(8)?;
    let (address, length, rest) = match (version, bytes.get(9..)?) {
        (0 | 1, [0, 0, _, 0, address, length, _, rest @ ..]) | (2 | 3, [address, length, rest @ ..]) => {
            (usize::from(*address), usize::from(*length), rest)
        }
        _ => return None,
    };
    ensure(matches!((address, length), (2 | 4 | 8, 2 | 4 | 8)))?;
    let widths = Widths { address, length };
    let mut fields = Fields::new(rest, widths);
    let mut capacities = Capacities { symbols: 8, group_children: 32, chunk_children: 64 };
    let is_earliest = version < 2;
    if is_earliest {
        capacities.symbols = capacity(&mut fields)?;
        capacities.group_children = capacity(&mut fields)?;
    }
    let flags = fields.number(if is_earliest { 4 } else { 1 }).filter(|flags| *flags < 8)?;
    if version == 1 {
        capacities.chunk_children = capacity(&mut fields)?;
        fields.take(2)?;
    }
    let base = fields.address()?;
    let extension = fields.address()?;
    let end = fields.address().filter(|end| *end >= base)?;
    let mut driver = UNDEFINED;
    if is_earliest {
        driver = fields.address()?;
        let _root_name = fields.length()?;
    }
    let root = fields.address()?;
    if is_earliest {
        let cache_type = fields.number(4)?;
        ensure(extension == UNDEFINED && cache_type <= 1)?;
    }
    fields.take(if is_earliest { 20 } else { CHECKSUM_LEN })?;
    let len = (bytes.len() - fields.rest.len()) as u64;
    Some(Superblock { version, len, widths, capacities, flags, base, extension, end, driver, root })
}

/// The file stores half of a node's capacity.
fn capacity(fields: &mut Fields) -> Option<u64> {
    fields.number(2).filter(|half| *half > 0).map(|half| 2 * half)
}

/// Applies the messages of the superblock's extension.
fn extend(file: &mut File, extension: &Header, route: &mut Route) -> Result<SharedMessages, Corruption> {
    if extension.has(header::DRIVER) {
        return Err(one_of_several_files());
    }
    if extension.has(header::CACHE_IMAGE) {
        return Err(Corruption::unsupported("wlrun does not read a metadata cache image; `h5clear -m` removes it"));
    }
    if let Some(message) = extension.find(header::CAPACITIES) {
        file.capacities = message.parse(file, |mut fields| {
            fields.expect(&[0])?;
            Some(Capacities {
                chunk_children: capacity(&mut fields)?,
                group_children: capacity(&mut fields)?,
                symbols: capacity(&mut fields)?,
            })
        })?;
    }
    match extension.find(header::SHARED_TABLE) {
        Some(message) => SharedMessages::read(file, message, route),
        None => Ok(SharedMessages::default()),
    }
}
