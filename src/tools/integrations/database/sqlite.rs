//! Reads a SQLite file's catalogue, and leaves the file and its folder as they were.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};
use tokio_util::sync::CancellationToken;

use super::BUSY;
use super::table::{Column, Key, KeyKind, Table};

const MAGIC: &[u8] = b"SQLite format 3\0";
/// The byte of the header that is 2 in a database with a write-ahead log.
const READ_VERSION: usize = 19;
const NOT_SQLITE: &str = "it is not a SQLite database, or it is encrypted";

const TABLES_QUERY: &str = r"
    SELECT name, type FROM sqlite_schema
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
        AND (?1 IS NULL OR name = ?1 COLLATE NOCASE)
    ORDER BY name";
const COLUMNS: &str =
    r#"SELECT name, type, "notnull" FROM pragma_table_xinfo(?1) WHERE hidden != 1 ORDER BY cid"#;
const PRIMARY_KEY: &str = "SELECT name FROM pragma_table_xinfo(?1) WHERE pk > 0 ORDER BY pk";
const FOREIGN_KEYS: &str =
    r#"SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?1) ORDER BY id, seq"#;
const INDEXES: &str = r#"
    SELECT list.name, list."unique", list.partial, coalesce(stored.sql, '')
    FROM pragma_index_list(?1) AS list LEFT JOIN sqlite_schema AS stored ON stored.name = list.name
        AND stored.type = 'index'
    WHERE list.origin != 'pk' ORDER BY list.name"#;
const INDEX_COLUMNS: &str = "SELECT name FROM pragma_index_info(?1) ORDER BY seqno";

pub async fn read(path: &Path, table: Option<&str>, timeout: Duration) -> Result<Vec<Table>> {
    let (path, table) = (path.to_owned(), table.map(str::to_owned));
    let stop = CancellationToken::new();
    let _stop_when_dropped = stop.clone().drop_guard();
    tokio::task::spawn_blocking(move || read_file(&path, table.as_deref(), timeout, &stop)).await?
}

fn read_file(
    path: &Path,
    table: Option<&str>,
    timeout: Duration,
    stop: &CancellationToken,
) -> Result<Vec<Table>> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let mut header = Vec::new();
    File::open(path)?.take(100).read_to_end(&mut header)?;
    if header.is_empty() {
        return Ok(Vec::new());
    }
    ensure!(header.starts_with(MAGIC), NOT_SQLITE);

    let address = url::Url::from_file_path(path).ok().context("its path is not absolute")?;
    let attempt = |options: &str, setup: &str| {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(format!("{address}?{options}"), flags)?;
        connection.busy_timeout(timeout.min(Duration::from_secs(3600)))?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        connection.execute_batch(&format!("{setup} PRAGMA temp_store = MEMORY; BEGIN"))?;
        read_tables(&connection, table, stop)
    };
    // Choose options that write nothing. Even a read-only connection would create a missing
    // write-ahead log and its index, and write to that index.
    let has_beside = |suffix: &str| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        Path::new(&name).exists()
    };
    let tables = if header.get(READ_VERSION) == Some(&2) && !has_beside("-wal") {
        attempt("immutable=1", "")
    } else {
        attempt("readonly_shm=1", "").or_else(|error| match error.sqlite_error_code() {
            // With no `-shm` file nobody has the database open, and exclusive mode builds the
            // missing index in memory.
            Some(ErrorCode::CannotOpen) if has_beside("-wal") && !has_beside("-shm") => {
                attempt("vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE;")
            }
            _ => Err(error),
        })
    };
    tables.map_err(|error| explain(&error))
}

fn read_tables(
    connection: &Connection,
    only: Option<&str>,
    stop: &CancellationToken,
) -> rusqlite::Result<Vec<Table>> {
    let mut tables = rows(connection, TABLES_QUERY, [only], |row| {
        Ok(Table { name: row.get(0)?, kind: row.get(1)?, ..Table::default() })
    })?;
    for table in tables.iter_mut().take_while(|_| !stop.is_cancelled()) {
        let columns = rows(connection, COLUMNS, [&table.name], |row| {
            Ok(Column { name: row.get(0)?, data_type: row.get(1)?, not_null: row.get(2)? })
        });
        match columns {
            // SQLite's generic error code means a problem with this table alone.
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::Unknown) => {
                table.problem = Some(
                    "its columns are unknown: it needs an extension, or something that is gone",
                );
            }
            columns => {
                (table.columns, table.keys) = (columns?, read_keys(connection, &table.name)?)
            }
        }
    }
    Ok(tables)
}

fn read_keys(connection: &Connection, table: &str) -> rusqlite::Result<Vec<Key>> {
    let mut keys = Vec::new();
    let primary = rows(connection, PRIMARY_KEY, [table], |row| row.get(0))?;
    if !primary.is_empty() {
        keys.push(Key { kind: KeyKind::Primary, columns: primary, expressions: String::new() });
    }
    let links: Vec<(i64, String, Option<String>, Option<String>)> =
        rows(connection, FOREIGN_KEYS, [table], |row| row.try_into())?;
    for parts in links.chunk_by(|a, b| a.0 == b.0) {
        let referenced = parts.iter().filter_map(|(.., to)| to.clone()).collect();
        keys.push(Key {
            kind: KeyKind::Foreign { table: parts[0].1.clone(), columns: referenced },
            columns: parts.iter().map(|(_, _, from, _)| from.clone()).collect(),
            expressions: String::new(),
        });
    }
    let indexes: Vec<(String, bool, bool, String)> =
        rows(connection, INDEXES, [table], |row| row.try_into())?;
    for (name, unique, partial, sql) in indexes {
        let columns = rows(connection, INDEX_COLUMNS, [&name], |row| row.get(0))?;
        let expressions = sql.split_once('(').map(|(_, rest)| rest.to_owned()).unwrap_or_default();
        keys.push(Key { kind: KeyKind::Index { name, unique, partial }, columns, expressions });
    }
    Ok(keys)
}

fn rows<T>(
    connection: &Connection,
    sql: &'static str,
    values: impl Params,
    read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection.prepare(sql)?.query_map(values, read_row)?.collect()
}

/// Turns an error into our own message, because SQLite's quote the schema, hidden columns included.
fn explain(error: &rusqlite::Error) -> anyhow::Error {
    match error.sqlite_error_code() {
        Some(
            ErrorCode::DatabaseBusy
            | ErrorCode::DatabaseLocked
            | ErrorCode::FileLockingProtocolFailed,
        ) => {
            anyhow!(BUSY)
        }
        Some(ErrorCode::NotADatabase) => anyhow!(NOT_SQLITE),
        Some(ErrorCode::ReadOnly) => {
            anyhow!("a write to it was interrupted. Open it with its own program to recover it")
        }
        Some(ErrorCode::CannotOpen) => {
            anyhow!("it or its log cannot be opened. Check their permissions")
        }
        Some(ErrorCode::DatabaseCorrupt) | None => {
            anyhow!("it is damaged. `PRAGMA integrity_check` in sqlite3 says how")
        }
        Some(code) => anyhow!("SQLite failed with {code:?}. Check that sqlite3 can open it"),
    }
}
