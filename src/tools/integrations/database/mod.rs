//! The structure of a SQLite file or a PostgreSQL database. All SQL is ours, and reads only the
//! catalogue.

mod postgres;
mod report;
mod sqlite;
mod table;
mod tls;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::host::Risk;
use crate::policy::{Action, Use};
use crate::text::display::one_line;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool, judged_path};

const BUSY: &str = "the database is busy: it is locked, or did not answer in time. Try again later";

pub struct DatabaseSchema;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// A name from the user's settings, or the path of a SQLite file
    database: String,
    /// Only this table or view
    table: Option<String>,
}

impl Input {
    fn table(&self) -> Option<&str> {
        self.table.as_deref().filter(|table| !table.is_empty())
    }

    fn is_connection_string(&self) -> bool {
        let text = self.database.to_lowercase();
        text.contains("://")
            || ["host=", "hostaddr=", "dbname=", "password="]
                .iter()
                .any(|key| text.split([' ', ';']).any(|part| part.starts_with(key)))
    }
}

#[async_trait]
impl Tool for DatabaseSchema {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "DatabaseSchema".into(),
            description: "Show the tables, columns, types, keys and indexes of a SQLite file, or of a PostgreSQL database that the user's settings name. It runs no SQL of yours and returns no rows.".into(),
            boundary: "Read-only, and creates no file. A SQLite file is judged as a Read; a named database asks. Columns whose names suggest passwords, secrets or tokens are left out and counted, as are their keys and indexes.",
            failure: "A lock or a timeout answers that the database is busy. No error shows a connection string.",
            audit: "the database's name or file, and the table",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        // Let `run` refuse a connection string. An error here would put the input in the audit log.
        if input.is_connection_string() {
            return Ok(PlannedAction::free("a connection string"));
        }
        ensure!(
            !input.table().is_some_and(|table| table.contains('\0')),
            "the table's name holds a NUL"
        );
        let part = input
            .table()
            .map_or("all tables".to_owned(), |table| format!("table {}", one_line(table, 200)));
        let settings = context.rules().settings.clone();
        if settings.databases.named.contains_key(&input.database) {
            let target = format!("{}, {part}", input.database);
            let using = Use {
                detail: target.clone(),
                subject: input.database.clone(),
                risk: Risk::Low,
                reason: "connects to the database and reads its structure".to_owned(),
                changes_things: false,
            };
            return Ok(PlannedAction { target, action: Action::Other(using) });
        }
        let file = context.existing(&input.database).await.with_context(|| {
            let names: Vec<&str> = settings.databases.named.keys().map(String::as_str).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            format!("`database` is neither a name in the settings (they have {names}) nor a file")
        })?;
        Ok(PlannedAction {
            target: format!("{}, {part}", context.workspace.display(&file.real)),
            action: Action::Read(file),
        })
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        ensure!(
            !input.is_connection_string(),
            "Connection strings are not accepted. Give a SQLite file's path, or a name that the user has put in their \
             settings as `databases.NAME.url`."
        );
        let settings = context.rules().settings.clone();
        let timeout = settings.databases.timeout;
        let reading = async {
            match (action, settings.databases.named.get(&input.database)) {
                (Action::Other(_), Some(address)) => {
                    postgres::read(&address.connection_string()?, input.table(), timeout).await
                }
                _ => sqlite::read(judged_path(action)?, input.table(), timeout).await,
            }
        };
        let tables = async { tokio::time::timeout(timeout, reading).await.ok().context(BUSY)? };
        let tables = tables.await.with_context(|| format!("Cannot read {}", input.database))?;
        if let Some(table) = input.table() {
            let table = one_line(table, 200);
            ensure!(
                !tables.is_empty(),
                "{} has no table `{table}`. Leave out `table` to list them.",
                input.database
            );
        }
        Ok(report::write(tables, context.output_room * 3 / 4))
    }
}
