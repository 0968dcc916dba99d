//! The console's keyboard, and its requests to stop.

use std::io;
use std::os::windows::io::AsRawHandle;

use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::System::Console::FlushConsoleInputBuffer;

pub struct StopSignals(CtrlC, CtrlBreak, CtrlClose);

impl StopSignals {
    /// From now on, none of them ends the process at once.
    pub fn catch() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?, ctrl_close()?))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
            _ = self.2.recv() => {}
        }
    }
}

pub fn discard_typed_keys() {
    // SAFETY: the call only fails if standard input is not a console.
    unsafe { FlushConsoleInputBuffer(io::stdin().as_raw_handle()) };
}
