//! Windows: job objects, `cmd.exe` and junctions. There is no sandbox.

pub mod files;
mod terminal;
mod tree;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use base::Shell;
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

pub use self::terminal::{StopSignals, discard_typed_keys};
pub use self::tree::{Tree, spawn};
use crate::exit::Exit;
use crate::policy::Layer;
pub use crate::unwatched::Opened;

pub const DEVICES: &[&str] = &[];

/// What `cmd.exe` does itself, with no program of that name.
const BUILT_IN: &str = "assoc break call cd chdir cls color copy date del dir echo endlocal erase exit for ftype goto \
                        if md mkdir mklink move path pause popd prompt pushd rd rem ren rename rmdir set setlocal \
                        shift start time title type ver verify vol";

/// The system would find only `npm.exe` for `npm`, and not `npm.cmd`.
pub fn program(name: &OsStr, find: impl Fn(&OsStr) -> Option<PathBuf>) -> Command {
    Command::new(find(name).unwrap_or_else(|| name.into()))
}

/// The arguments follow the script's own.
pub fn shell(script: &str, arguments: &[OsString], _find: impl Fn(&str) -> Option<PathBuf>) -> io::Result<Command> {
    if script.trim().contains(['\n', '\r']) {
        return Err(io::Error::other("cmd.exe would run only the first line; join the lines with `&&`"));
    }
    let arguments = arguments.iter().map(|word| format!(" {}", Shell::Cmd.quote(&word.to_string_lossy())));
    let windows = PathBuf::from(std::env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into()));
    let mut shell = Command::new(windows.join(r"System32\cmd.exe"));
    // It takes off the outer quotes, and reads the rest by rules of its own.
    shell.raw_arg(format!("/d /v:off /s /c \"{}{}\"", script.trim(), arguments.collect::<String>()));
    Ok(shell)
}

/// `cmd.exe` reports a missing program with the same status as a failing one, and in the user's language.
pub fn lacks_program(script: &str, exists: impl Fn(&str) -> bool) -> bool {
    let first = script.split_whitespace().next().unwrap_or_default();
    let is_name = first.chars().all(|it| it.is_alphanumeric() || "-_".contains(it));
    is_name && !BUILT_IN.split(' ').any(|name| name.eq_ignore_ascii_case(first)) && !exists(first)
}

pub fn exit_of(status: ExitStatus) -> Exit {
    const SYSTEM_ERROR: u32 = 0xC;
    match status.code().unwrap_or_default() {
        code if code.cast_unsigned() >> 28 == SYSTEM_ERROR => Exit::Crashed(code.cast_unsigned()),
        code => Exit::Code(code),
    }
}

pub fn temporary_folders() -> Vec<PathBuf> {
    vec![std::env::temp_dir()]
}

pub fn physical_memory() -> u64 {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the record states its own size.
    if unsafe { GlobalMemoryStatusEx(&mut status) } == 0 { u64::MAX } else { status.ullTotalPhys }
}

pub fn sandbox_available() -> bool {
    false
}

pub fn can_filter() -> bool {
    false
}

pub fn can_nest_rules() -> bool {
    false
}

pub fn can_lay(_layer: &Layer) -> bool {
    false
}
