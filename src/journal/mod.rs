//! The record of every turn that was not clean, and counts of all turns, in one SQLite file.
//!
//! Any number of processes may read and write the file at once. A committed record is in the
//! write-ahead log, where it survives the process's death; only checkpoints wait for the disk.

mod clients;
mod counts;
mod id;
mod pending;
mod read;
mod record;
mod renew;
mod retention;
mod words;
mod write;

use std::fs::{DirBuilder, OpenOptions};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

pub use clients::{ClientUsage, day_of};
pub use counts::{Declared, History, Measure, Series};
pub use id::{NotAnId, TurnId};
pub use pending::PendingCounts;
pub use read::{Cursor, Filter, Row, parse_since};
pub use record::{Caller, Intent, Payload, Record};
pub(crate) use record::{NO_MODEL, OTHER, clip, clip_model};
pub use retention::Retention;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
pub use words::Words;

/// The steps from an empty file to each format in turn. A step that was released never changes.
const MIGRATIONS: [&str; 2] = [include_str!("format-1.sql"), include_str!("format-2.sql")];
/// The format that this release writes.
pub const FORMAT: u32 = MIGRATIONS.len() as u32;
/// Marks the file as a journal: `crgo`.
const APPLICATION_ID: u32 = 0x6372_676f;
/// How long opening and reading wait for a lock.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// What went wrong with a journal.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is nothing to read.
    #[error("there is no journal at {0}: `corrigo serve` writes one, and --journal names another")]
    Missing(PathBuf),
    /// The file cannot be made or written.
    #[error(
        "cannot write the journal {0}: {1}. Name a writable file with --journal, or keep none with --journal off"
    )]
    Unwritable(PathBuf, String),
    /// The file is something else.
    #[error(
        "{0} is not a corrigo journal, and was left as it is: name another file with --journal"
    )]
    Foreign(PathBuf),
    /// The file that was opened is no longer at its path, or was truncated.
    #[error("the journal's file was deleted, moved or truncated")]
    Removed,
    /// A later release wrote the file.
    #[error(
        "the journal {0} has format {1}, and this corrigo reads up to format {FORMAT}: upgrade corrigo, or name \
         another file with --journal"
    )]
    Newer(PathBuf, u32),
    /// No record has such an id.
    #[error(
        "no record's id starts or ends with {0:?}; clean turns are only counted, unless they are captured"
    )]
    Unknown(String),
    /// Several records have such an id.
    #[error("several ids start or end with {0:?}, such as {1} and {2}: give more of it")]
    Ambiguous(String, String, String),
    /// SQLite failed.
    #[error("the journal failed: {0}")]
    Sqlite(rusqlite::Error),
    /// A stored value does not parse.
    #[error("the journal holds a damaged entry: {0}")]
    Damaged(serde_json::Error),
}

// By hand, since `#[from]` would make each cause appear twice in a chain of errors.
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error)
    }
}

type Result<T> = std::result::Result<T, Error>;

/// One connection to a journal.
#[derive(Debug)]
pub struct Journal {
    connection: Connection,
    location: Location,
    identity: Option<u64>,
    /// The size of the main file at the last write.
    length: u64,
}

/// Where a journal is.
#[derive(Clone, Debug)]
pub enum Location {
    /// In a file.
    File(PathBuf),
    /// In this process's memory, under a name, for as long as a connection is open.
    Memory(TurnId),
}

impl Location {
    /// Connects to the journal for reading.
    pub fn read(&self) -> Result<Journal> {
        match self {
            Self::File(path) => Journal::open(path),
            Self::Memory(_) => Journal::connect(self.clone()),
        }
    }

    /// Tells the file at the path from an earlier one, on systems that can delete an open file.
    fn identity(&self) -> Option<u64> {
        match self {
            #[cfg(unix)]
            Self::File(path) => fs::metadata(path)
                .ok()
                .as_ref()
                .map(std::os::unix::fs::MetadataExt::ino),
            _ => None,
        }
    }

    /// The bytes on disk, with the write-ahead log.
    pub fn size(&self) -> u64 {
        let Self::File(path) = self else { return 0 };
        [path, &with_suffix(path, "-wal")]
            .into_iter()
            .filter_map(|file| fs::metadata(file).ok())
            .map(|file| file.len())
            .sum()
    }
}

impl Journal {
    /// Opens a journal for reading. One of an earlier format stays as it is.
    pub fn open(path: &Path) -> Result<Self> {
        if path.try_exists().is_ok_and(|exists| !exists) {
            return Err(Error::Missing(path.to_owned()));
        }
        let journal = Self::connect(Location::File(path.to_owned()))?;
        if format_of(&journal.connection, path)? == 0 {
            return Err(Error::Missing(path.to_owned()));
        }
        journal.connection.pragma_update(None, "query_only", true)?;
        Ok(journal)
    }

    /// Opens a journal for writing. A new one is made if there is none, or if the file is damaged.
    /// One of an earlier format is brought to [`FORMAT`].
    pub fn create(path: &Path) -> Result<Self> {
        let unwritable =
            |cause: &dyn ToString| Error::Unwritable(path.to_owned(), cause.to_string());
        create_folder(path).map_err(|error| unwritable(&error))?;
        let lock = renew::lock_folder(path);
        let (deadline, mut may_set_aside) = (Instant::now() + MAX_WAIT, true);
        loop {
            if lock.is_some() && !path.exists() {
                renew::remove_side_files(path);
            }
            create_file(path).map_err(|error| unwritable(&error))?;
            let is_damaged = |error: &Error| {
                (error.needs_new_file() || matches!(error, Error::Foreign(_)))
                    && renew::was_journal(path)
            };
            match Self::set_up(path) {
                // SQLite does not wait for the lock that a change of journal mode needs.
                Err(Error::Sqlite(error)) if is_busy(&error) && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(fastrand::u64(1..5)));
                }
                Err(error) if may_set_aside && is_damaged(&error) => {
                    may_set_aside = false;
                    renew::set_aside(path).map_err(|error| unwritable(&error))?;
                }
                Err(Error::Sqlite(error)) => return Err(unwritable(&error)),
                other => return other,
            }
        }
    }

    /// A journal that lasts as long as it is open.
    pub fn in_memory() -> Result<Self> {
        let journal = Self::connect(Location::Memory(TurnId::new(jiff::Timestamp::now())))?;
        migrate(&journal.connection, 0)?;
        Ok(journal)
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Whether the file has clients and sessions yet. A writer may add them while this reads.
    fn has_callers(&self) -> Result<bool> {
        Ok(self
            .connection
            .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))?
            >= 2)
    }

    fn connect(location: Location) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = match &location {
            // A relative name such as `:memory:` or `file:x` would mean something else to SQLite.
            Location::File(path) => Connection::open_with_flags(Path::new(".").join(path), flags)?,
            Location::Memory(name) => Connection::open(format!("file:/{name}?vfs=memdb"))?,
        };
        connection.busy_timeout(MAX_WAIT)?;
        // A container may have no temporary folder, and a large delete or sort would need one.
        connection.pragma_update(None, "temp_store", "MEMORY")?;
        Ok(Self {
            connection,
            identity: location.identity(),
            location,
            length: 0,
        })
    }

    fn set_up(path: &Path) -> Result<Self> {
        let mut journal = Self::connect(Location::File(path.to_owned()))?;
        let connection = &mut journal.connection;
        let format = format_of(connection, path)?;
        if connection.is_readonly("main")? {
            return Err(Error::Unwritable(
                path.to_owned(),
                "the file is read-only".to_owned(),
            ));
        }
        #[cfg(unix)]
        keep_private(path);
        if format == 0 {
            // An empty file has nothing to lose, so start-up need not wait for the disk.
            connection
                .execute_batch("PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL")?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
        }
        if format < FORMAT {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have been first.
            migrate(&transaction, format_of(&transaction, path)?)?;
            transaction.commit()?;
        }
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")?;
        Ok(journal)
    }
}

/// Brings a journal of `format` to [`FORMAT`].
fn migrate(connection: &Connection, format: u32) -> Result<()> {
    MIGRATIONS
        .iter()
        .skip(format as usize)
        .try_for_each(|step| connection.execute_batch(step))?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(connection.pragma_update(None, "user_version", FORMAT)?)
}

/// The format of a journal, or 0 for an empty file. Anything else is rejected.
fn format_of(connection: &Connection, path: &Path) -> Result<u32> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    match connection.query_row(header, [], |row| <(i64, u32, u32)>::try_from(row)) {
        Ok((0, 0, 0)) => Ok(0),
        Ok((application, ..)) if application != i64::from(APPLICATION_ID) => {
            Err(Error::Foreign(path.to_owned()))
        }
        Ok((_, format, _)) if format > FORMAT => Err(Error::Newer(path.to_owned(), format)),
        Ok((_, format, _)) => Ok(format),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(Error::Foreign(path.to_owned()))
        }
        Err(error) => Err(error.into()),
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

/// Options that make a file which only its owner can read.
pub(crate) fn private_file() -> OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

fn create_folder(journal: &Path) -> io::Result<()> {
    let mut directories = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut directories, 0o700);
    directories
        .recursive(true)
        .create(journal.parent().unwrap_or(journal))
}

/// SQLite gives its side files the mode of the main one. A file that exists is not opened: closing
/// it would release the locks that this process's other connections hold.
fn create_file(path: &Path) -> io::Result<()> {
    match private_file().write(true).create_new(true).open(path) {
        Err(_) if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Narrows the mode of a file that someone else made, as with `touch`. Only its owner can, so this
/// may fail.
#[cfg(unix)]
fn keep_private(path: &Path) {
    for suffix in ["", "-wal", "-shm"] {
        let _ = fs::set_permissions(
            with_suffix(path, suffix),
            std::os::unix::fs::PermissionsExt::from_mode(0o600),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sqlite_is_told_to_use_no_temporary_folder() {
        const IN_MEMORY: u8 = 2;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.db");
        for journal in [
            Journal::create(&path).unwrap(),
            Journal::open(&path).unwrap(),
        ] {
            assert_eq!(
                journal
                    .connection
                    .pragma_query_value(None, "temp_store", |row| row.get(0)),
                Ok(IN_MEMORY)
            );
        }
    }
}
