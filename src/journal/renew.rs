//! A new journal in the place of one that was deleted or damaged.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::ErrorCode;

use super::retention::PAGE_BYTES;
use super::{APPLICATION_ID, Error, Journal, Location, Result, with_suffix};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
const APPLICATION_ID_OFFSET: usize = 68;
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

impl Error {
    /// Whether the file is gone or broken, so that only a new one can take records.
    pub fn needs_new_file(&self) -> bool {
        match self {
            Self::Removed => true,
            Self::Sqlite(error) => {
                matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                )
            }
            _ => false,
        }
    }
}

impl Journal {
    /// The journal that follows this one at its path, after an error that
    /// [needs a new file](Error::needs_new_file). Another process may have made it already.
    pub fn successor(&self) -> Result<Self> {
        let Location::File(path) = &self.location else {
            return Err(Error::Removed);
        };
        let lock = lock_folder(path);
        if self.location.identity() == self.identity {
            set_aside(path).map_err(|error| Error::Unwritable(path.clone(), error.to_string()))?;
        }
        drop(lock);
        Self::create(path)
    }

    /// With a write-ahead log and its cache, SQLite goes on writing to a file that was deleted or
    /// truncated. Pruning shrinks the file too, but seldom by a tenth between two writes, so the
    /// slow check is rare.
    pub(super) fn check_file(&mut self) -> Result<()> {
        let Location::File(path) = &self.location else {
            return Ok(());
        };
        let length = fs::metadata(path).map_or(0, |file| file.len());
        let has_shrunk = length < self.length - self.length / 10;
        if length < PAGE_BYTES
            || self.location.identity() != self.identity
            || (has_shrunk && !self.is_whole()?)
        {
            return Err(Error::Removed);
        }
        self.length = length;
        Ok(())
    }

    fn is_whole(&self) -> Result<bool> {
        self.connection.execute_batch("PRAGMA shrink_memory")?;
        Ok(self
            .connection
            .query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?
            == "ok")
    }
}

/// Keeps other processes from making or replacing the journal until the result is dropped. Some
/// systems cannot lock a folder.
pub(super) fn lock_folder(journal: &Path) -> Option<File> {
    let folder = File::open(Path::new(".").join(journal).parent()?).ok()?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                thread::sleep(Duration::from_millis(2))
            }
            locked => return locked.ok().map(|()| folder),
        }
    }
}

/// Whether a file that SQLite cannot read began as a journal. A single page has no room for the
/// data of another program, and may lack the id, which is then still in the write-ahead log.
pub(super) fn was_journal(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = File::open(path)
        .and_then(|file| file.take(PAGE_BYTES + 1).read_to_end(&mut start))
        .is_ok();
    let has_id = start
        .get(APPLICATION_ID_OFFSET..)
        .is_some_and(|id| id.starts_with(&APPLICATION_ID.to_be_bytes()));
    let is_sqlite = start
        .iter()
        .zip(SQLITE_MAGIC)
        .all(|(found, expected)| found == expected);
    is_read && is_sqlite && (has_id || start.len() as u64 <= PAGE_BYTES)
}

/// Renames a damaged journal, from which `sqlite3 .recover` may still save records.
pub(super) fn set_aside(path: &Path) -> io::Result<()> {
    let kept = with_suffix(path, ".damaged");
    fs::rename(path, &kept)?;
    let _there_may_be_none = fs::remove_file(with_suffix(&kept, "-wal"));
    let _there_may_be_none = fs::rename(with_suffix(path, "-wal"), with_suffix(&kept, "-wal"));
    tracing::warn!(
        "the journal is damaged: it is kept as {}, and a new one begins",
        kept.display()
    );
    Ok(())
}

/// Removes what a journal that is gone left behind. SQLite would take it for the new journal's.
pub(super) fn remove_side_files(path: &Path) {
    for suffix in ["-wal", "-shm"] {
        let _there_may_be_none = fs::remove_file(with_suffix(path, suffix));
    }
}
