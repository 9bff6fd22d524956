//! Tables as text for the model.

use super::table::{Key, KeyKind, LeftOut, Table};
use crate::text::display::{counted, one_line};
use crate::tools::Output;

/// Describes the tables. If several need more than `room` bytes, only their names are listed.
pub fn write(mut tables: Vec<Table>, room: usize) -> Output {
    let left_out: Vec<LeftOut> = tables.iter_mut().map(Table::remove_secrets).collect();
    let described: Vec<String> =
        tables.iter().zip(&left_out).map(|(table, left)| describe(table, *left)).collect();
    let mut text = described.join("\n\n");
    let mut summary = counted(tables.len(), "table");
    if tables.is_empty() {
        text = "The database has no tables.".to_owned();
    } else if text.len() > room && tables.len() > 1 {
        let names: Vec<String> = tables.iter().map(|table| display_name(&table.name)).collect();
        text = format!(
            "{summary}, too many to describe at once. Name one in `table`:\n{}",
            names.join(", ")
        );
    }
    let hidden: usize = left_out.iter().map(|left| left.columns).sum();
    if hidden > 0 {
        let columns = counted(hidden, "column");
        text += &format!(
            "\n\n[{columns} left out in all, for names that suggest passwords, secrets or tokens.]"
        );
        summary += &format!(", {columns} left out");
    }
    Output::new(text, summary)
}

fn describe(table: &Table, left_out: LeftOut) -> String {
    let mut lines = vec![format!("{} {}", table.kind, display_name(&table.name))];
    lines.extend(table.columns.iter().map(|column| {
        let line = format!("{} {}", display_name(&column.name), display_name(&column.data_type));
        format!("{}{}", line.trim_end(), if column.not_null { " not null" } else { "" })
    }));
    lines.extend(table.keys.iter().map(describe_key));
    lines.extend(table.problem.map(|problem| format!("[{problem}]")));
    if left_out.columns > 0 {
        lines.push(format!("[{} left out]", counted(left_out.columns, "column")));
    }
    match left_out.keys {
        0 => {}
        1 => lines.push("[1 key or index left out]".to_owned()),
        count => lines.push(format!("[{count} keys or indexes left out]")),
    }
    lines.join("\n  ")
}

fn describe_key(key: &Key) -> String {
    let own = list(key.columns.iter().map(|name| name.as_deref().unwrap_or("<expression>")));
    match &key.kind {
        KeyKind::Primary => format!("primary key {own}"),
        KeyKind::Foreign { table, columns } if columns.is_empty() => {
            format!("foreign key {own} references {}", display_name(table))
        }
        KeyKind::Foreign { table, columns } => {
            format!(
                "foreign key {own} references {} {}",
                display_name(table),
                list(columns.iter().map(String::as_str))
            )
        }
        KeyKind::Index { name, unique, partial } => {
            let (unique, partial) =
                (if *unique { "unique " } else { "" }, if *partial { "partial " } else { "" });
            format!("{unique}{partial}index {} {own}", display_name(name))
        }
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    format!("({})", names.map(display_name).collect::<Vec<_>>().join(", "))
}

fn display_name(name: &str) -> String {
    one_line(name, 200)
}
