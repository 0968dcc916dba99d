//! A running process and everything it has started.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use crate::exit::Exit;
use crate::os::{self, Tree};

const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long to block for a tree to go, so that it no longer writes where the next one will. It takes milliseconds.
const TREE_END_WAIT: Duration = Duration::from_millis(300);

static TREES: Mutex<Vec<Weak<Tree>>> = Mutex::new(Vec::new());

/// Dropping it ends the whole tree.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    process: tokio::process::Child,
    tree: Arc<Tree>,
    memory_watch: tokio::task::JoinHandle<()>,
    out_of_memory: Arc<OnceLock<()>>,
    is_paused: AtomicBool,
}

impl Child {
    pub(super) fn new(mut process: tokio::process::Child, tree: Tree, memory_limit: Option<u64>) -> Self {
        let tree = Arc::new(tree);
        let mut trees = TREES.lock().unwrap_or_else(PoisonError::into_inner);
        trees.retain(|known| known.strong_count() > 0);
        trees.push(Arc::downgrade(&tree));

        let out_of_memory = Arc::new(OnceLock::new());
        let memory_watch = tokio::spawn({
            let (tree, out_of_memory) = (tree.clone(), out_of_memory.clone());
            async move {
                exceeds_memory(&tree, memory_limit).await;
                out_of_memory.get_or_init(|| ());
                tree.end();
            }
        });
        let (stdin, stdout, stderr) = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        Self { stdin, stdout, stderr, process, tree, memory_watch, out_of_memory, is_paused: false.into() }
    }

    /// Waits until the process has exited, and ends all that it left behind.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.process.wait().await?;
        self.memory_watch.abort();
        self.tree.end();
        Ok(if self.out_of_memory.get().is_some() { Exit::OutOfMemory } else { os::exit_of(status) })
    }

    /// Stops the whole tree until `resume`. It can still be ended.
    pub fn pause(&self) {
        self.set_paused(true);
    }

    pub fn resume(&self) {
        self.set_paused(false);
    }

    /// Windows counts pauses, so none is made twice.
    fn set_paused(&self, is_paused: bool) {
        if self.is_paused.swap(is_paused, Ordering::Relaxed) != is_paused && self.process.id().is_some() {
            self.tree.set_paused(is_paused);
        }
    }

    /// Starts ending the tree.
    pub fn end(&self) {
        self.tree.end();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.memory_watch.abort();
        self.tree.end();
        self.tree.wait(TREE_END_WAIT);
    }
}

/// Ends every tree now, for a process that is about to exit without dropping its tasks.
pub fn end_all() {
    let trees = TREES.lock().unwrap_or_else(PoisonError::into_inner);
    let trees: Vec<_> = trees.iter().filter_map(Weak::upgrade).collect();
    trees.iter().for_each(|tree| tree.end());
    trees.iter().for_each(|tree| tree.wait(TREE_END_WAIT));
}

/// Resident memory is watched because a limit on address space breaks Go, Node and the JVM, which reserve far more
/// than they use. The limit is for one process; a parallel build may hold four times that, if the machine can spare it.
async fn exceeds_memory(tree: &Tree, limit: Option<u64>) {
    let each = limit.unwrap_or(4 << 30);
    let together = each.saturating_mul(4).min(os::physical_memory() / 4 * 3);
    loop {
        tokio::time::sleep(MEMORY_CHECK_INTERVAL).await;
        let sizes = tree.memory();
        if sizes.iter().any(|size| *size > each) || sizes.iter().sum::<u64>() > together {
            return;
        }
    }
}
