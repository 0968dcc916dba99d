//! Mounts that only one process tree sees. They need either root or user namespaces.

use std::ffi::CString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::policy::Layer;

#[derive(Clone, Debug)]
pub enum Mount {
    Bind {
        path: PathBuf,
        is_writable: bool,
    },
    Layer(Layer),
    /// Covers a file or a folder with an empty one.
    Empty {
        path: PathBuf,
        is_writable: bool,
    },
    ReadOnlyRoot,
}

/// Everything is spelled out beforehand, since a fork of a threaded process may not allocate.
pub struct Mounts {
    steps: Vec<(CString, Step)>,
    folder: CString,
    id_maps: [String; 2],
}

enum Step {
    Bind { is_writable: bool },
    Overlay { options: CString },
    EmptyFile,
    EmptyFolder { is_writable: bool },
    ReadOnly,
}

/// Containers and some distributions forbid it, each at another step, so the only way to know is to try.
pub fn available() -> bool {
    static AVAILABLE: LazyLock<bool> =
        LazyLock::new(|| work(&[Mount::Bind { path: "/tmp".into(), is_writable: false }]));
    *AVAILABLE
}

pub fn work(mounts: &[Mount]) -> bool {
    let Ok(mounts) = Mounts::new(mounts, Some(Path::new("/"))) else { return false };
    let mut probe = std::process::Command::new("/bin/sh");
    // SAFETY: `enter` is made for a fresh fork.
    unsafe { probe.pre_exec(move || mounts.enter()) };
    probe.args(["-c", ":"]).env_clear().output().is_ok_and(|output| output.status.success())
}

impl Mounts {
    /// `folder` is where the process starts.
    pub fn new(mounts: &[Mount], folder: Option<&Path>) -> io::Result<Self> {
        let spelled = |path: &Path| CString::new(path.as_os_str().as_encoded_bytes());
        let option = |path: &Path| path.to_string_lossy().replace('\\', r"\\").replace(',', r"\,").replace(':', r"\:");
        let step = |mount: &Mount| -> io::Result<_> {
            Ok(match mount {
                Mount::Bind { path, is_writable } => (spelled(path)?, Step::Bind { is_writable: *is_writable }),
                Mount::Empty { path, .. } if !path.is_dir() => (spelled(path)?, Step::EmptyFile),
                Mount::Empty { path, is_writable } => (spelled(path)?, Step::EmptyFolder { is_writable: *is_writable }),
                Mount::ReadOnlyRoot => (c"/".to_owned(), Step::ReadOnly),
                Mount::Layer(layer @ Layer { folder, store }) => {
                    let parts = [layer.changes(), store.join("work")];
                    // The store may have been emptied since the last time.
                    parts.iter().try_for_each(std::fs::create_dir_all)?;
                    let [upper, work] = parts.map(|part| option(&part));
                    let options = format!("userxattr,lowerdir={},upperdir={upper},workdir={work}", option(folder));
                    (spelled(folder)?, Step::Overlay { options: CString::new(options)? })
                }
            })
        };
        // SAFETY: these calls only read.
        let ids = unsafe { [libc::geteuid(), libc::getegid()] };
        Ok(Self {
            steps: mounts.iter().map(step).collect::<io::Result<_>>()?,
            folder: spelled(&folder.map_or_else(std::env::current_dir, |folder| Ok(folder.to_owned()))?)?,
            id_maps: ids.map(|id| format!("{id} {id} 1")),
        })
    }

    /// The writable folders that do not exist until these mounts do.
    pub fn new_folders(&self) -> impl Iterator<Item = &CString> {
        let is_new = |step: &Step| matches!(step, Step::Overlay { .. } | Step::EmptyFolder { is_writable: true });
        self.steps.iter().filter(move |(_, step)| is_new(step)).map(|(folder, _)| folder)
    }

    /// Must only be called in a fresh fork.
    pub unsafe fn enter(&self) -> io::Result<()> {
        use std::ptr::null;
        let check = |status: i64| if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
        // SAFETY: every pointer is to a C string or a value that outlives the call.
        unsafe {
            if libc::unshare(libc::CLONE_NEWNS) != 0 {
                check(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS).into())?;
                let [user, group] = self.id_maps.each_ref().map(String::as_str);
                let maps =
                    [(c"/proc/self/setgroups", "deny"), (c"/proc/self/uid_map", user), (c"/proc/self/gid_map", group)];
                for (path, text) in maps {
                    let file = libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
                    check(libc::write(file, text.as_ptr().cast(), text.len()) as i64)?;
                }
            }
            // Or the mounts below would show on the whole machine.
            check(libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_SLAVE, null()).into())?;
            let set_writable = |path: *const libc::c_char, is_writable| {
                let (set, clear, flags) = match is_writable {
                    true => (0, libc::MOUNT_ATTR_RDONLY, 0),
                    false => (libc::MOUNT_ATTR_RDONLY, 0, libc::AT_RECURSIVE),
                };
                let change = libc::mount_attr { attr_set: set, attr_clr: clear, propagation: 0, userns_fd: 0 };
                check(libc::syscall(
                    libc::SYS_mount_setattr,
                    libc::AT_FDCWD,
                    path,
                    flags,
                    &change,
                    size_of_val(&change),
                ))
            };
            for (path, step) in &self.steps {
                let path = path.as_ptr();
                match step {
                    Step::Overlay { options } => {
                        let overlay = c"overlay".as_ptr();
                        check(libc::mount(overlay, path, overlay, 0, options.as_ptr().cast()).into())?;
                    }
                    Step::Bind { is_writable } => {
                        check(libc::mount(path, path, null(), libc::MS_BIND | libc::MS_REC, null()).into())?;
                        set_writable(path, *is_writable)?;
                    }
                    Step::EmptyFile => {
                        check(libc::mount(c"/dev/null".as_ptr(), path, null(), libc::MS_BIND, null()).into())?
                    }
                    Step::EmptyFolder { is_writable } => {
                        let (memory, flags) = (c"tmpfs".as_ptr(), if *is_writable { 0 } else { libc::MS_RDONLY });
                        check(libc::mount(memory, path, memory, flags, null()).into())?;
                    }
                    Step::ReadOnly => set_writable(path, false)?,
                }
            }
            // The current folder is still the one beneath the new mounts.
            check(libc::chdir(self.folder.as_ptr()).into())
        }
    }
}
