//! The implementation for Linux.

use std::fs::{File, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Advice, AtFlags, FallocateFlags, Mode, OFlags, RawDir, ResolveFlags, StatxFlags};
use rustix::io::Errno;

use super::{CachedName, Medium, safe_alignment};
use crate::base::stamp::Stamp;

pub const CAN_MEASURE: bool = true;
pub const DIRECT: OFlags = OFlags::DIRECT;

pub fn memory_bytes() -> u64 {
    let info = rustix::system::sysinfo();
    info.totalram * u64::from(info.mem_unit)
}

/// Minimises the timer slack. By default the kernel may wake a thread 50 µs late, which would distort short steps.
pub fn minimise_timer_slack() {
    _ = rustix::thread::set_current_timer_slack(NonZeroU64::new(1));
}

/// Makes one `getdents64` call, and counts its entries other than `.` and `..`. Returns `None` at the folder's end.
pub fn count_next_entries(folder: &File, buffer: &mut [MaybeUninit<u8>]) -> io::Result<Option<u64>> {
    let mut entries = RawDir::new(folder, buffer);
    let mut count = 0;
    while let Some(entry) = entries.next() {
        count += u64::from(!matches!(entry?.file_name().to_bytes(), b"." | b".."));
        if entries.is_buffer_empty() {
            return Ok(Some(count));
        }
    }
    Ok(None)
}

/// The page faults of this process that had to wait for storage.
pub fn major_faults() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/stat").ok()?;
    status.rsplit_once(')')?.1.split_whitespace().nth(9)?.parse().ok()
}

/// The `read_ahead_kb` that applies to the files in a folder, in bytes. Btrfs and overlayfs do not tell it this way.
pub fn read_ahead_bytes(folder: &std::path::Path) -> Option<u64> {
    let device = rustix::fs::stat(folder).ok()?.st_dev;
    let number = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    // A partition has the setting of its disk.
    let paths =
        [format!("/sys/class/bdi/{number}/read_ahead_kb"), format!("/sys/dev/block/{number}/../bdi/read_ahead_kb")];
    let text = paths.iter().find_map(|path| std::fs::read_to_string(path).ok())?;
    text.trim().parse::<u64>().ok()?.checked_mul(1024)
}

pub fn drop_clean_pages(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fadvise(file, 0, None, Advice::DontNeed)?)
}

/// Reads without read-ahead, and leaves nothing in the page cache. The read may be short.
pub fn read_uncached(file: &File, offset: u64, out: &mut [u8]) -> io::Result<usize> {
    _ = rustix::fs::fadvise(file, 0, None, Advice::Random);
    let len = rustix::io::retry_on_intr(|| rustix::io::pread(file, &mut *out, offset))?;
    let page = rustix::param::page_size() as u64;
    let start = offset / page * page;
    let pages = NonZeroU64::new((offset + len.max(1) as u64).next_multiple_of(page) - start);
    _ = rustix::fs::fadvise(file, start, pages, Advice::DontNeed);
    Ok(len)
}

/// The first offset from `from` on that lies in no hole, if there is one.
pub fn next_data(file: &File, from: u64) -> Option<u64> {
    match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(from)) {
        Err(Errno::NXIO) => None,
        found => Some(found.unwrap_or(from)),
    }
}

pub fn sync_file_system(file: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(file)?)
}

/// Preallocates a range. Returns whether the file system supports that; NFS before 4.2 does not.
pub fn allocate(file: &File, offset: u64, len: u64) -> io::Result<bool> {
    match rustix::fs::fallocate(file, FallocateFlags::empty(), offset, len) {
        Err(Errno::OPNOTSUPP) => Ok(false),
        allocated => Ok(allocated.map(|()| true)?),
    }
}

/// The alignment that a file opened with [`DIRECT`] needs. It is `None` on file systems that accept the flag but still
/// buffer.
pub fn direct_alignment(file: &File) -> Option<u64> {
    match rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN) {
        Ok(status) if status.stx_mask & StatxFlags::DIOALIGN.bits() != 0 => {
            Some(status.stx_dio_offset_align.into()).filter(|alignment| *alignment > 0)
        }
        _ => Some(safe_alignment()),
    }
}

/// Whether a process of this machine holds a `flock` on the file that would keep out a lock of this kind.
pub fn has_conflicting_flock(file: &Metadata, is_exclusive: bool) -> bool {
    let identity =
        format!(" {:02x}:{:02x}:{} ", rustix::fs::major(file.dev()), rustix::fs::minor(file.dev()), file.ino());
    let conflicts = |line: &str| {
        line.contains(": FLOCK ") && line.contains(&identity) && (is_exclusive || line.contains(" WRITE "))
    };
    std::fs::read_to_string("/proc/locks").is_ok_and(|locks| locks.lines().any(conflicts))
}

/// The offset of a file's first hole. The end of the file counts as a hole.
pub fn first_hole(file: &File) -> Option<u64> {
    rustix::fs::seek(file, rustix::fs::SeekFrom::Hole(0)).ok()
}

fn stamp(folder: impl AsFd, path: &Path, flags: AtFlags) -> rustix::io::Result<Stamp> {
    let status = rustix::fs::statx(folder, path, flags, StatxFlags::SIZE | StatxFlags::MTIME | StatxFlags::CTIME)?;
    let time = |time: rustix::fs::StatxTimestamp| (time.tv_sec, time.tv_nsec.into());
    Ok(Stamp::new(status.stx_size, time(status.stx_mtime), time(status.stx_ctime)))
}

/// An open file's stamp, from the attributes that the kernel has cached. No server is asked.
pub fn stamp_in_cache(file: impl AsFd) -> Option<Stamp> {
    stamp(file, Path::new(""), AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC).ok()
}

/// A path's stamp, for which a network file system asks its server. NFS would otherwise answer with attributes that
/// are up to a minute old.
pub fn stamp_on_server(path: &Path) -> Option<Stamp> {
    match stamp(rustix::fs::CWD, path, AtFlags::STATX_FORCE_SYNC) {
        Err(Errno::NOSYS) => path.metadata().ok().as_ref().map(Stamp::of),
        found => found.ok(),
    }
}

/// Resolves a path from the name cache alone, without a request to any disk or server.
pub fn cached_name(folder: impl AsFd, path: &Path) -> CachedName {
    match rustix::fs::openat2(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::CACHED) {
        Ok(file) => stamp_in_cache(file).map_or(CachedName::Unknown, CachedName::Found),
        Err(Errno::NOENT | Errno::NOTDIR) => CachedName::Missing,
        Err(Errno::AGAIN) => CachedName::Uncached,
        Err(_) => CachedName::Unknown,
    }
}

pub fn medium(folder: BorrowedFd) -> Medium {
    const RAMFS: u32 = 0x8584_58f6;
    const ZFS: u32 = 0x2fc1_2fc1;
    const GPFS: u32 = 0x4750_4653;
    let counted = [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::BTRFS_SUPER_MAGIC, libc::F2FS_SUPER_MAGIC];
    match rustix::fs::fstatfs(folder).map(|status| status.f_type as u32) {
        Ok(magic) if magic == libc::TMPFS_MAGIC as u32 || magic == RAMFS => Medium::Memory,
        Ok(magic) if counted.iter().any(|known| *known as u32 == magic) => Medium::Counted,
        Ok(magic) if magic == libc::FUSE_SUPER_MAGIC as u32 => Medium::Fuse,
        Ok(ZFS) => Medium::Zfs,
        Ok(GPFS) => Medium::Gpfs,
        _ => Medium::Uncounted,
    }
}

/// reqwest sets `TCP_USER_TIMEOUT` by default, and only on Linux.
#[cfg(feature = "s3")]
pub fn without_tcp_user_timeout(builder: reqwest::ClientBuilder) -> reqwest::ClientBuilder {
    builder.tcp_user_timeout(None)
}
