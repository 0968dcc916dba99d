//! Files on Windows: attributes, junctions, and files that another program has open.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::{Duration, SystemTime};

use base::follow_links;
use windows_sys::Win32::Foundation::{ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION, ERROR_USER_MAPPED_FILE};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, DELETE, FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_READONLY, FILE_WRITE_ATTRIBUTES,
    GetDiskFreeSpaceExW, GetFileInformationByHandle, REPLACEFILE_IGNORE_MERGE_ERRORS, ReplaceFileW,
};

/// A listing of a folder gives no more than these. Backups and cloud drives change the other attributes.
pub fn facts(metadata: &Metadata) -> [[u64; 4]; 2] {
    let attributes = metadata.file_attributes() & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_DIRECTORY);
    [[metadata.creation_time(), metadata.last_write_time(), metadata.file_size(), attributes.into()], [0; 4]]
}

/// A copy keeps the time of its last change, and so is known to be new only by that of its creation.
pub fn changed_at(metadata: &Metadata) -> SystemTime {
    metadata.modified().ok().max(metadata.created().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}

pub fn set_modified(file: &Path, time: SystemTime) -> io::Result<()> {
    File::options().access_mode(FILE_WRITE_ATTRIBUTES).open(file)?.set_modified(time)
}

pub fn is_executable(_metadata: &Metadata) -> bool {
    false
}

/// Whether the user may write to an existing file or folder.
pub fn may_write(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_dir() || !metadata.permissions().readonly())
}

/// There is no mode, and `replace` keeps the access list.
pub fn set_mode_and_owner(_file: &File, _like: Option<&Metadata>, _executable: bool) -> io::Result<()> {
    Ok(())
}

/// Makes a link at `path`. One to a file takes a privilege that few users have, and some disks have no links at all.
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    let end = follow_links(&path.parent().unwrap_or(path).join(target));
    let made = match end.is_file() {
        true => std::os::windows::fs::symlink_file(target, path),
        // A junction that fails leaves its empty folder.
        false if path.symlink_metadata().is_err() => {
            junction::create(&end, path).inspect_err(|_| _ = fs::remove_dir(path))
        }
        false => Err(io::ErrorKind::AlreadyExists.into()),
    };
    made.and_then(|()| path.read_link().map(drop))
}

pub fn remove_file_or_link(path: &Path, metadata: &Metadata) -> io::Result<()> {
    if metadata.file_type().is_symlink_dir() {
        return patiently(|| fs::remove_dir(path));
    }
    if metadata.is_file() && metadata.permissions().readonly() {
        unlock(path)?;
    }
    patiently(|| fs::remove_file(path))
}

#[expect(clippy::permissions_set_readonly_false, reason = "the lint is about Unix")]
pub fn unlock(path: &Path) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)
}

/// Moves `new` into the place of `file`, with its attributes. Access lists are among them.
pub fn replace(new: &Path, file: &Path) -> io::Result<()> {
    let (flags, names) = (REPLACEFILE_IGNORE_MERGE_ERRORS, [file, new].map(wide));
    patiently(|| {
        // It may leave files of its own behind when it finds the old one in use.
        File::options().access_mode(DELETE).open(file).err().filter(is_in_use).map_or(Ok(()), Err)?;
        // SAFETY: both names end in zero.
        if unsafe { ReplaceFileW(names[0].as_ptr(), names[1].as_ptr(), null(), flags, null(), null()) } != 0 {
            return Ok(());
        }
        // It cannot make a new file or take a long path, and may stop after it has removed the old file.
        Some(io::Error::last_os_error()).filter(|it| is_in_use(it) && file.exists()).map_or(Ok(()), Err)?;
        fs::rename(new, file)
    })
}

/// Whether it failed because another program has the file open.
pub fn is_in_use(error: &io::Error) -> bool {
    let codes = [ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION, ERROR_USER_MAPPED_FILE];
    error.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// Virus scanners and indexers open each new file for a moment.
fn patiently(attempt: impl Fn() -> io::Result<()>) -> io::Result<()> {
    for milliseconds in [5, 20, 75, 200, 700] {
        match attempt() {
            Err(error) if is_in_use(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
                std::thread::sleep(Duration::from_millis(milliseconds));
            }
            other => return other,
        }
    }
    attempt()
}

pub fn is_disk_full(folder: &Path, least_bytes: u64) -> bool {
    let mut free = 0;
    // SAFETY: the name ends in zero, and the other sizes are optional.
    unsafe { GetDiskFreeSpaceExW(wide(folder).as_ptr(), &mut free, null_mut(), null_mut()) != 0 && free < least_bytes }
}

pub fn has_other_names(file: &Path) -> bool {
    let mut facts = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open.
    let is_read = |file: File| unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut facts) != 0 };
    File::open(file).is_ok_and(is_read) && facts.nNumberOfLinks > 1
}

/// Our folders lie in the user's profile, whose access list they inherit.
pub fn make_private(_folder: &Path) -> io::Result<()> {
    Ok(())
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}

fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}
