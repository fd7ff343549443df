//! Writing files so that nothing is lost: not to a crash, a full disk, or a name given twice.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use same_file::Handle;
use tempfile::NamedTempFile;

use crate::error::ensure;
use crate::{Error, Result};

const PREFIX: &str = ".mlp-";
const SUFFIX: &str = ".partial";

/// A file that is written beside its path, and takes that path only when it is committed.
#[derive(Debug)]
pub struct AtomicFile {
    file: NamedTempFile,
    /// As it was given, and with its links followed.
    path: PathBuf,
    target: PathBuf,
}

impl AtomicFile {
    /// Starts a file. It is an error if `path` is a folder, or a file that is read-only.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (file, target) = beside(path).map_err(Error::writing(path))?;
        Ok(Self { file, path: path.into(), target })
    }

    /// Syncs what has been written, and renames it into place.
    pub fn commit(self) -> Result<()> {
        let Self { mut file, path, target } = self;
        file.as_file().sync_all().map_err(Error::writing(&path))?;
        // On Windows, a virus scanner or a reader may hold the old file open for a moment.
        let mut retries = if cfg!(windows) { 20 } else { 0 };
        loop {
            match file.persist(&target) {
                Ok(_) => return Ok(()),
                Err(failure) if retries == 0 => return Err(Error::writing(&path)(failure.error)),
                Err(failure) => (file, retries) = (failure.file, retries - 1),
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_file_mut().flush()
    }
}

/// Writes `bytes` beside `path`, syncs them, and renames them into place.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let mut file = AtomicFile::create(&path)?;
    file.write_all(bytes).map_err(Error::writing(path.as_ref()))?;
    file.commit()
}

/// Finds out now whether [`write_atomically`] will be allowed to write `path`. It leaves no trace,
/// and clears away what killed writers have left in that folder.
pub fn check_writable(path: impl AsRef<Path>) -> Result<()> {
    let mut file = AtomicFile::create(&path)?;
    file.target.parent().into_iter().for_each(remove_abandoned);
    file.write_all(&[0]).map_err(Error::writing(path.as_ref()))
}

/// Checks, before any work, that each output can be written, and is neither another output nor one
/// of the inputs under any name. The input `-` is whichever file standard input is.
pub fn check_outputs<P: AsRef<Path>>(
    outputs: impl IntoIterator<Item = P>,
    inputs: &[PathBuf],
) -> Result<()> {
    // Opening a pipe would wait for its writer, or end it.
    let handle = |path: &Path| match path == Path::new("-") {
        true => Handle::stdin().ok(),
        false => path.is_file().then(|| Handle::from_path(path).ok()).flatten(),
    };
    let mut in_use: Vec<Handle> = inputs.iter().filter_map(|path| handle(path)).collect();
    let mut planned = Vec::new();
    for output in outputs {
        let (output, existing) = (output.as_ref(), handle(output.as_ref()));
        ensure!(output != Path::new("-"), Settings, "an output must be a file, and not -");
        let name = std::path::absolute(output).map_err(Error::writing(output))?;
        let place = (
            name.parent().and_then(|it| it.canonicalize().ok()),
            name.file_name().map(Box::<std::ffi::OsStr>::from),
        );
        ensure!(
            !planned.contains(&place) && existing.as_ref().is_none_or(|it| !in_use.contains(it)),
            Settings,
            "{} is given twice, and writing it would lose the other\n  choose another name",
            output.display()
        );
        check_writable(output)?;
        planned.push(place);
        in_use.extend(existing);
    }
    Ok(())
}

/// A new file in the folder of the one that `path` leads to, and the path of that one.
fn beside(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let existing = target.metadata().ok();
    if existing.as_ref().is_some_and(|it| !it.is_file())
        || target.to_string_lossy().ends_with(std::path::is_separator)
    {
        return Err(io::Error::other("it is a folder or a device, not a file"));
    }
    // A rename would replace it all the same.
    if existing.as_ref().is_some_and(|it| it.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    let folder = target.parent().filter(|folder| folder.is_dir());
    let folder = folder
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "its folder does not exist"))?;
    // Opened plainly, the file gets the usual permissions, and not those of a private one.
    let create = |path: &Path| File::create_new(path);
    let file = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder, create)?;
    // The lock lasts as long as this process does. Where there are no locks, nothing is cleared away.
    file.as_file().try_lock().ok();
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    Ok((file, target))
}

/// Removes the partial files that no living process holds a lock on.
fn remove_abandoned(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap_or_default();
        // A file that is both empty and new may be one that its writer is about to lock.
        let is_begun = |it: std::fs::Metadata| {
            let age = it.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
            it.is_file() && (it.len() > 0 || age > Duration::from_secs(60))
        };
        if name.starts_with(PREFIX)
            && name.ends_with(SUFFIX)
            && entry.metadata().is_ok_and(is_begun)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            std::fs::remove_file(entry.path()).ok();
        }
    }
}
