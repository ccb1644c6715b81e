//! The ZIP framing of an `.npz` with the one stored member `x.npy`.
//!
//! It is written here, and always as ZIP64, so that its length is fixed: a sample's offset and any
//! range of the file can then be computed, which a ZIP library does not offer.

const NAME: &[u8] = b"x.npy";
const ZIP64_VERSION: u64 = 45;
/// The checksum follows the data, so that a file can be streamed out.
const HAS_DESCRIPTOR: u64 = 8;
/// 1 January 1980, the earliest date that ZIP has.
const DATE: u64 = 0x21;
const SEE_ZIP64: u64 = 0xffff_ffff;

const EXTRA_LEN: u64 = 20;
const DESCRIPTOR_LEN: u64 = 24;
const DIRECTORY_LEN: u64 = 46 + NAME.len() as u64 + EXTRA_LEN;
pub const HEADER_LEN: u64 = 30 + NAME.len() as u64 + EXTRA_LEN;
pub const TRAILER_LEN: u64 = DESCRIPTOR_LEN + DIRECTORY_LEN + 56 + 20 + 22;

/// Appends little-endian fields, each given as its width and its value.
fn put(out: &mut Vec<u8>, fields: &[(usize, u64)]) {
    for (width, value) in fields {
        out.extend_from_slice(&value.to_le_bytes()[..*width]);
    }
}

/// The fields that the local header and the directory entry share.
fn put_member(out: &mut Vec<u8>, checksum: u32) {
    put(out, &[(2, ZIP64_VERSION), (2, HAS_DESCRIPTOR), (2, 0), (2, 0), (2, DATE), (4, checksum.into())]);
    put(out, &[(4, SEE_ZIP64), (4, SEE_ZIP64), (2, NAME.len() as u64), (2, EXTRA_LEN)]);
}

fn put_name_and_sizes(out: &mut Vec<u8>, member_len: u64) {
    out.extend_from_slice(NAME);
    put(out, &[(2, 1), (2, 16), (8, member_len), (8, member_len)]);
}

pub fn header(member_len: u64) -> Vec<u8> {
    let mut out = b"PK\x03\x04".to_vec();
    put_member(&mut out, 0);
    put_name_and_sizes(&mut out, member_len);
    out
}

pub fn trailer(member_len: u64, checksum: u32) -> Vec<u8> {
    let directory = HEADER_LEN + member_len + DESCRIPTOR_LEN;
    let mut out = b"PK\x07\x08".to_vec();
    put(&mut out, &[(4, checksum.into()), (8, member_len), (8, member_len)]);

    out.extend_from_slice(b"PK\x01\x02");
    put(&mut out, &[(2, ZIP64_VERSION)]);
    put_member(&mut out, checksum);
    // No comment, first disk, no attributes, and the member at offset 0.
    put(&mut out, &[(2, 0), (2, 0), (2, 0), (4, 0), (4, 0)]);
    put_name_and_sizes(&mut out, member_len);

    // The ZIP64 end record, its locator, and the classic end record.
    out.extend_from_slice(b"PK\x06\x06");
    put(&mut out, &[(8, 44), (2, ZIP64_VERSION), (2, ZIP64_VERSION), (4, 0), (4, 0)]);
    put(&mut out, &[(8, 1), (8, 1), (8, DIRECTORY_LEN), (8, directory)]);
    out.extend_from_slice(b"PK\x06\x07");
    put(&mut out, &[(4, 0), (8, directory + DIRECTORY_LEN), (4, 1)]);
    out.extend_from_slice(b"PK\x05\x06");
    put(&mut out, &[(2, 0), (2, 0), (2, 1), (2, 1), (4, DIRECTORY_LEN), (4, directory.min(SEE_ZIP64)), (2, 0)]);
    out
}
