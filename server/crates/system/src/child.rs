//! A running process and everything it has started.

use std::io;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use crate::exit::Exit;
use crate::unix::{self, StopSocket};

const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long to block for a tree to go, so that it no longer writes where the next one will. It takes milliseconds.
const TREE_END_WAIT: Duration = Duration::from_millis(300);

static STOP_SOCKETS: Mutex<Vec<Weak<StopSocket>>> = Mutex::new(Vec::new());

/// Dropping it ends the whole tree.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    supervisor: tokio::process::Child,
    stop_socket: Arc<StopSocket>,
    memory_watch: tokio::task::JoinHandle<()>,
    out_of_memory: Arc<std::sync::OnceLock<()>>,
}

impl Child {
    pub(super) fn new(
        mut supervisor: tokio::process::Child,
        stop_socket: StopSocket,
        memory_limit: Option<u64>,
    ) -> Self {
        let stop_socket = Arc::new(stop_socket);
        let mut sockets = STOP_SOCKETS.lock().unwrap_or_else(PoisonError::into_inner);
        sockets.retain(|known| known.strong_count() > 0);
        sockets.push(Arc::downgrade(&stop_socket));

        let out_of_memory = Arc::new(std::sync::OnceLock::new());
        let memory_watch = tokio::spawn({
            let (pid, stop_socket, out_of_memory) = (supervisor.id(), stop_socket.clone(), out_of_memory.clone());
            async move {
                let Some(pid) = pid else { return };
                exceeds_memory(pid, memory_limit).await;
                out_of_memory.get_or_init(|| ());
                stop_socket.cut();
            }
        });
        let (stdin, stdout, stderr) = (supervisor.stdin.take(), supervisor.stdout.take(), supervisor.stderr.take());
        Self { stdin, stdout, stderr, supervisor, stop_socket, memory_watch, out_of_memory }
    }

    /// Waits until the process has exited and all that it left behind is gone.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.supervisor.wait().await?;
        self.memory_watch.abort();
        Ok(if self.out_of_memory.get().is_some() { Exit::OutOfMemory } else { unix::exit_of(status) })
    }

    /// Stops the whole tree until `resume`. It can still be ended.
    pub fn pause(&self) {
        self.supervisor.id().inspect(|supervisor| unix::set_paused(*supervisor, true));
    }

    pub fn resume(&self) {
        self.supervisor.id().inspect(|supervisor| unix::set_paused(*supervisor, false));
    }

    /// Starts ending the tree.
    pub fn end(&self) {
        self.stop_socket.cut();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.memory_watch.abort();
        self.stop_socket.cut();
        self.stop_socket.wait(TREE_END_WAIT);
    }
}

/// Ends every tree now, for a process that is about to exit without dropping its tasks.
pub fn end_all() {
    let sockets = STOP_SOCKETS.lock().unwrap_or_else(PoisonError::into_inner);
    let sockets: Vec<_> = sockets.iter().filter_map(Weak::upgrade).collect();
    sockets.iter().for_each(|stop_socket| stop_socket.cut());
    sockets.iter().for_each(|stop_socket| stop_socket.wait(TREE_END_WAIT));
}

/// Resident memory is watched because a limit on address space breaks Go, Node and the JVM, which reserve far more
/// than they use. The limit is for one process; a parallel build may hold four times that, if the machine can spare it.
async fn exceeds_memory(supervisor: u32, limit: Option<u64>) {
    let each = limit.unwrap_or(4 << 30);
    let together = each.saturating_mul(4).min(unix::physical_memory() / 4 * 3);
    loop {
        tokio::time::sleep(MEMORY_CHECK_INTERVAL).await;
        let sizes = unix::memory_of_descendants(supervisor);
        if sizes.iter().any(|size| *size > each) || sizes.iter().sum::<u64>() > together {
            return;
        }
    }
}
