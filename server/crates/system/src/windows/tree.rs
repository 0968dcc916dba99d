//! A process tree as a job object. No process can leave it, and the system ends them all when its last handle closes,
//! however testmend has ended.

use std::collections::HashSet;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::process::{Child, ChildStdout};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::ProcessStatus::{GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SUSPEND_RESUME,
};

use crate::policy::Sandbox;

const MOST_PROCESSES: usize = 4096;

// The documented calls take one thread at a time, and Rust does not hand out that of a new process.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> i32;
    fn NtResumeProcess(process: HANDLE) -> i32;
}

pub struct Tree(OwnedHandle);

pub fn spawn(command: Command, stdin: Stdio, is_merged: bool, _sandbox: Option<&Sandbox>) -> Result<(Child, Tree)> {
    let (tree, mut command) = (Tree::new()?, tokio::process::Command::from(command));
    let merged = is_merged.then(io::pipe).transpose()?;
    match &merged {
        Some((_, writer)) => command.stdout(writer.try_clone()?).stderr(writer.try_clone()?),
        None => command.stdout(Stdio::piped()).stderr(Stdio::piped()),
    };
    // It starts nothing before it is in the job. With an unseen console of its own, no Ctrl-C passes either way.
    let mut child =
        command.stdin(stdin).creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).kill_on_drop(true).spawn()?;
    let process = child.raw_handle().context("it has already gone")?;
    // SAFETY: both handles are open.
    unsafe {
        check(AssignProcessToJobObject(tree.0.as_raw_handle(), process))?;
        NtResumeProcess(process);
    }
    if let Some((reader, _)) = merged {
        child.stdout = Some(ChildStdout::from_std(OwnedHandle::from(reader).into())?);
    }
    Ok((child, tree))
}

impl Tree {
    fn new() -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // Without the second, a test that crashes would wait for somebody to close a dialog.
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        let (kind, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the handle is new, and the record outlives the call.
        unsafe {
            let job = owned(CreateJobObjectW(null(), null()))?;
            check(SetInformationJobObject(job.as_raw_handle(), kind, (&raw const limits).cast(), size))?;
            Ok(Self(job))
        }
    }

    /// Starts ending every process.
    pub fn end(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    /// Blocks until all have gone, and so have closed their files.
    pub fn wait(&self, limit: Duration) {
        let started = Instant::now();
        while !self.processes().is_empty() && started.elapsed() < limit {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn set_paused(&self, is_paused: bool) {
        let (tell, mut told) = (if is_paused { NtSuspendProcess } else { NtResumeProcess }, HashSet::new());
        // One may start another between the look and the call, so we look until there is no new one.
        loop {
            let new: Vec<u32> = self.processes().into_iter().filter(|pid| told.insert(*pid)).collect();
            for process in new.iter().filter_map(|pid| open(*pid, PROCESS_SUSPEND_RESUME)) {
                // SAFETY: the handle is open.
                unsafe { tell(process.as_raw_handle()) };
            }
            if new.is_empty() || !is_paused {
                return;
            }
        }
    }

    /// The resident bytes of each process.
    pub fn memory(&self) -> Vec<u64> {
        let size = |pid| {
            let (process, mut counters) =
                (open(pid, PROCESS_QUERY_LIMITED_INFORMATION)?, PROCESS_MEMORY_COUNTERS::default());
            let size = size_of_val(&counters) as u32;
            // SAFETY: the system writes at most `size` bytes.
            check(unsafe { GetProcessMemoryInfo(process.as_raw_handle(), &mut counters, size) }).ok()?;
            Some(counters.WorkingSetSize as u64)
        };
        self.processes().into_iter().filter_map(size).collect()
    }

    fn processes(&self) -> Vec<u32> {
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            pids: [usize; MOST_PROCESSES],
        }
        let mut list = List { assigned: 0, listed: 0, pids: [0; MOST_PROCESSES] };
        let (job, size) = (self.0.as_raw_handle(), size_of::<List>() as u32);
        // SAFETY: the system writes at most `size` bytes.
        unsafe {
            QueryInformationJobObject(job, JobObjectBasicProcessIdList, (&raw mut list).cast(), size, null_mut())
        };
        list.pids.iter().take(list.listed as usize).map(|pid| *pid as u32).collect()
    }
}

fn open(pid: u32, rights: u32) -> Option<OwnedHandle> {
    // SAFETY: the handle is new.
    unsafe { owned(OpenProcess(rights, 0, pid)).ok() }
}

/// Nothing else may own the handle.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: see above.
    if handle.is_null() { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedHandle::from_raw_handle(handle) }) }
}

fn check(has_succeeded: i32) -> io::Result<()> {
    if has_succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
