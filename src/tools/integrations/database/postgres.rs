//! Reads PostgreSQL's catalogue in a read-only transaction.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Oid;
use tokio_postgres::{Client, Config, Error};
use tokio_rustls::rustls;

use super::BUSY;
use super::table::{Column, Key, KeyKind, Table};
use super::tls::Tls;
use crate::log::LogError;

/// With this search path, nothing in the database can stand in for a built-in function.
const BEGIN: &str =
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL search_path = pg_catalog, pg_temp";
const LIMIT_TIME: &str = "SELECT set_config('statement_timeout', $1, true)";
const TABLES_QUERY: &str = "
    SELECT c.oid, concat(nullif(n.nspname, 'public') || '.', c.relname),
        CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table'
            WHEN 'p' THEN 'partitioned table' ELSE 'table' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        AND ($1::text IS NULL AND NOT c.relispartition
            OR lower($1) IN (lower(c.relname::text COLLATE \"default\"),
                lower(concat(n.nspname, '.', c.relname) COLLATE \"default\")))";
const COLUMNS: &str = "
    SELECT attrelid, attname, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute
    WHERE attrelid = ANY($1) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum";
const INDEXES: &str = "
    SELECT i.indrelid, c.relname, i.indisprimary, i.indisunique, i.indpred IS NOT NULL, i.indnkeyatts,
        ARRAY(SELECT a.attname FROM unnest(i.indkey::int2[]) WITH ORDINALITY k(number, place)
            LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number ORDER BY k.place),
        concat(pg_get_expr(i.indexprs, i.indrelid), ' ', pg_get_expr(i.indpred, i.indrelid))
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = ANY($1) ORDER BY NOT i.indisprimary, c.relname";
const FOREIGN_KEYS: &str = "
    SELECT f.conrelid, concat(nullif(n.nspname, 'public') || '.', c.relname),
        ARRAY(SELECT a.attname FROM unnest(f.conkey) WITH ORDINALITY k(number, place)
            JOIN pg_attribute a ON a.attrelid = f.conrelid AND a.attnum = k.number ORDER BY k.place),
        ARRAY(SELECT a.attname FROM unnest(f.confkey) WITH ORDINALITY k(number, place)
            JOIN pg_attribute a ON a.attrelid = f.confrelid AND a.attnum = k.number ORDER BY k.place)
    FROM pg_constraint f JOIN pg_class c ON c.oid = f.confrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE f.contype = 'f' AND f.conrelid = ANY($1) AND (f.conparentid = 0 OR NOT c.relispartition) ORDER BY f.conname";

pub async fn read(
    connection_string: &str,
    table: Option<&str>,
    timeout: Duration,
) -> Result<Vec<Table>> {
    let (client, connection) =
        configure(connection_string)?.connect(Tls::default()).await.map_err(explain)?;
    // The client is dropped with the first future, which lets the second say goodbye and end.
    let (tables, closed) =
        tokio::join!(async move { read_tables(&client, table, timeout).await }, connection);
    closed.map_err(explain).or_log("cannot keep the connection to PostgreSQL");
    tables.map_err(explain)
}

fn configure(connection_string: &str) -> Result<Config> {
    // The driver does not know these two modes, and our `require` verifies as much as either.
    let text = (connection_string.replace("sslmode=verify-full", "sslmode=require"))
        .replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = text.parse().ok().context(
        "its connection string is invalid, or has an unsupported option such as `sslrootcert`. Correct it in the \
         settings",
    )?;
    ensure!(
        !config.get_hosts().is_empty() || !config.get_hostaddrs().is_empty(),
        "its connection string names no host. Add one, or the folder of the server's socket"
    );
    // A local server usually offers a self-signed certificate, and there is no network to guard
    // against.
    if config.get_ssl_mode() == SslMode::Prefer && is_local(&config) {
        config.ssl_mode(SslMode::Disable);
    } else if !text.contains("sslmode") {
        // The driver would fall back to plain text, and anybody on the way can make it do so.
        config.ssl_mode(SslMode::Require);
    }
    config.application_name("bufmate");
    Ok(config)
}

fn is_local(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

async fn read_tables(
    client: &Client,
    only: Option<&str>,
    timeout: Duration,
) -> Result<Vec<Table>, Error> {
    client.batch_execute(BEGIN).await?;
    // Set a server-side timeout, because a server that waits for a lock does not notice that its
    // client has left.
    client
        .execute(LIMIT_TIME, &[&timeout.as_millis().clamp(1, i32::MAX as u128).to_string()])
        .await?;

    let mut tables = BTreeMap::<Oid, Table>::new();
    for row in client.query(TABLES_QUERY, &[&only]).await? {
        tables.insert(
            row.try_get(0)?,
            Table { name: row.try_get(1)?, kind: row.try_get(2)?, ..Table::default() },
        );
    }
    let ids: Vec<Oid> = tables.keys().copied().collect();
    for row in client.query(COLUMNS, &[&ids]).await? {
        let column =
            Column { name: row.try_get(1)?, data_type: row.try_get(2)?, not_null: row.try_get(3)? };
        tables.entry(row.try_get(0)?).or_default().columns.push(column);
    }
    for row in client.query(INDEXES, &[&ids]).await? {
        let kind = match row.try_get(2)? {
            true => KeyKind::Primary,
            false => KeyKind::Index {
                name: row.try_get(1)?,
                unique: row.try_get(3)?,
                partial: row.try_get(4)?,
            },
        };
        let (mut columns, mut expressions): (Vec<Option<String>>, String) =
            (row.try_get(6)?, row.try_get(7)?);
        let key_length = (row.try_get::<_, i16>(5)? as usize).min(columns.len());
        // The columns of an INCLUDE clause are no part of the key.
        expressions
            .extend(columns.drain(key_length..).flatten().map(|included| format!(" {included}")));
        tables.entry(row.try_get(0)?).or_default().keys.push(Key { kind, columns, expressions });
    }
    for row in client.query(FOREIGN_KEYS, &[&ids]).await? {
        let kind = KeyKind::Foreign { table: row.try_get(1)?, columns: row.try_get(3)? };
        let key = Key { kind, columns: row.try_get(2)?, expressions: String::new() };
        tables.entry(row.try_get(0)?).or_default().keys.push(key);
    }
    let mut tables: Vec<Table> = tables.into_values().collect();
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(tables)
}

/// The server's and the driver's messages quote parts of the connection string, so none is passed
/// on.
fn explain(error: Error) -> anyhow::Error {
    if let Some(state) = error.code() {
        return explain_state(state);
    }
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    let is_tls =
        cause.and_then(|cause| cause.get_ref()).is_some_and(|inner| inner.is::<rustls::Error>());
    match cause.map(std::io::Error::kind) {
        _ if is_tls => anyhow!(
            "TLS failed: the server's certificate must be valid for its host, and signed by an authority that the \
             system or SSL_CERT_FILE trusts"
        ),
        Some(std::io::ErrorKind::TimedOut) => anyhow!(BUSY),
        Some(kind) => anyhow!(
            "the server cannot be reached ({kind}). Check that it runs, and its host and port"
        ),
        None if error.source().is_some_and(|cause| cause.to_string().contains("support TLS")) => {
            anyhow!(
                "the server offers no TLS. Add `sslmode=disable` to its connection string if the password may go in the clear"
            )
        }
        None if error.is_closed() => anyhow!("the server closed the connection. Its log says why"),
        None => anyhow!(
            "no login was agreed on. Check that the settings give a password, and the right `sslmode`"
        ),
    }
}

fn explain_state(state: &SqlState) -> anyhow::Error {
    match *state {
        SqlState::QUERY_CANCELED
        | SqlState::LOCK_NOT_AVAILABLE
        | SqlState::T_R_DEADLOCK_DETECTED
        | SqlState::TOO_MANY_CONNECTIONS
        | SqlState::CANNOT_CONNECT_NOW => anyhow!(BUSY),
        SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
            anyhow!("the server refused the login. Check the user and the password in the settings")
        }
        SqlState::INVALID_CATALOG_NAME => {
            anyhow!("the server has no such database. Check its name in the settings")
        }
        SqlState::INSUFFICIENT_PRIVILEGE => {
            anyhow!("its user needs the right to connect and to read the catalogue")
        }
        _ => anyhow!("the server answered with SQLSTATE {}. Its log says more", state.code()),
    }
}
