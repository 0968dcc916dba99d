//! The user's own files: what they hold now, and writing an accepted patch to all of them or none.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base::{Buffers, Content, FILE_LIMIT, Patch, RelPath, follow_links};
use system::files;
use tempfile::TempPath;

/// None if there is no regular file of a size that we read.
pub fn read_disk(path: &Path) -> Option<Content> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= FILE_LIMIT)?;
    Some(Content { bytes: fs::read(path).ok()?.into(), executable: files::is_executable(&metadata) })
}

/// What a file would hold if the user saved it now.
pub fn read_current(root: &Path, buffers: &Buffers, path: &RelPath) -> Option<Content> {
    let saved = read_disk(&path.under(root));
    let Some(text) = buffers.get(path) else { return saved };
    let (saved, text) = (saved.unwrap_or_default(), text.strip_prefix('\u{feff}').unwrap_or(text));
    Some(saved.with_text(text).unwrap_or_else(|_| Content { executable: saved.executable, ..Content::new(text) }))
}

/// Every new file is complete on disk before the first takes its place, so no file is left half written.
pub fn write_patch(root: &Path, patch: &Patch) -> Result<()> {
    let mut written = Vec::new();
    for (path, change) in patch.iter() {
        let file = follow_links(&path.under(root));
        ensure!(
            file.starts_with(root),
            "{path} now leads out of the project, so nothing was written; run the fix again"
        );
        ensure!(
            read_disk(&file) == change.before && (change.before.is_some() || !file.exists()),
            "{path} has just been changed, so nothing was written; try again"
        );
        let new = write_temporary(&file, &change.after).with_context(|| {
            format!("cannot write {path}, so nothing was written; check its permissions and the free space")
        })?;
        written.push((file, new, &change.before));
    }
    let mut done: Vec<(PathBuf, &Option<Content>)> = Vec::new();
    for (file, new, before) in written {
        if let Err(error) = commit(&file, new) {
            for (file, before) in done {
                write_temporary(&file, before)
                    .and_then(|old| commit(&file, old))
                    .with_context(|| format!("cannot put {} back", file.display()))?;
            }
            return Err(error.context(format!(
                "cannot write {}, so nothing was written; check its permissions, and that no program has locked it",
                file.display()
            )));
        }
        done.push((file, before));
    }
    Ok(())
}

fn write_temporary(file: &Path, content: &Option<Content>) -> Result<Option<TempPath>> {
    let Some(content) = content else { return Ok(None) };
    let folder = file.ancestors().skip(1).find(|folder| folder.is_dir()).context("it has no folder")?;
    // Made as an ordinary file, since Windows would keep the mark of a temporary one.
    let mut new = tempfile::Builder::new().prefix(".testmend-").make_in(folder, |path| fs::File::create_new(path))?;
    files::set_mode_and_owner(new.as_file(), file.metadata().ok().as_ref(), content.executable)?;
    new.write_all(&content.bytes)?;
    new.as_file().sync_all()?;
    Ok(Some(new.into_temp_path()))
}

fn commit(file: &Path, new: Option<TempPath>) -> Result<()> {
    let Some(new) = new else { return Ok(fs::remove_file(file)?) };
    fs::create_dir_all(file.parent().context("it has no folder")?)?;
    // A new file in its place would leave the other names with the old text.
    match (!files::has_other_names(file)).then(|| files::replace(&new, file)) {
        Some(Ok(())) => {}
        Some(Err(error)) if !files::is_in_use(&error) => return Err(error.into()),
        _ => overwrite(file, new)?,
    }
    files::forget_bytecode(file);
    Ok(())
}

fn overwrite(file: &Path, new: TempPath) -> Result<()> {
    let (bytes, permissions) = (fs::read(&new)?, new.metadata()?.permissions());
    // Removing the copy makes room.
    new.close()?;
    let mut old = fs::File::options().write(true).open(file)?;
    old.write_all(&bytes)?;
    old.set_len(bytes.len() as u64)?;
    if old.metadata()?.permissions() != permissions {
        old.set_permissions(permissions)?;
    }
    Ok(())
}
