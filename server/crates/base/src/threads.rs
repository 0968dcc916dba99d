//! Work that must not hold up the other tasks.

/// Runs work on the disk, or a long computation, on a thread of its own. A panic in it becomes the error.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
