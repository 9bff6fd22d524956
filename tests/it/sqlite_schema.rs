//! DatabaseSchema on SQLite files.

use rusqlite::Connection;

use crate::support::*;

const SHOP: &str = r#"
    CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE, secretary TEXT DEFAULT 'a default',
        password_hash TEXT, "apiKey" TEXT UNIQUE, 密码 TEXT);
    CREATE INDEX users_login ON users (email, password_hash);
    CREATE INDEX users_folded ON users (lower(password_hash));
    CREATE INDEX users_active ON users (email) WHERE "apiKey" IS NOT NULL;
    CREATE TABLE orders (user_id INT REFERENCES users (id), line INT, note, owner TEXT REFERENCES users ("apiKey"),
        PRIMARY KEY (line, user_id));
    CREATE INDEX orders_note ON orders (lower(note), line) WHERE note != 'a literal';
    CREATE TABLE "odd'); --" (名字 TEXT, reset_token TEXT PRIMARY KEY);
    CREATE VIEW logins AS SELECT email, password_hash FROM users;
    CREATE VIEW broken AS SELECT secret FROM gone;
    INSERT INTO users (email) VALUES ('ada@example.invalid');"#;

fn database(project: &Project, name: &str, sql: &str) -> Connection {
    let connection = Connection::open(project.root.join(name)).unwrap();
    connection.execute_batch(sql).unwrap();
    connection
}

fn schema(database: &str, table: Option<&str>) -> Value {
    json!({"database": database, "table": table})
}

#[test]
fn the_structure_is_shown_without_rows_or_secret_columns() {
    let project = Project::new(&[]);
    database(&project, "shop #1?.db", SHOP);
    let mut run = project.run_in("plan");
    let mut table = |name: Option<&str>| run.tool("DatabaseSchema", schema("shop #1?.db", name));
    let all = table(None);
    all.has(concat!(
        "table orders\n  user_id INT\n  line INT\n  note\n  owner TEXT\n  primary key (line, user_id)\n",
        "  foreign key (user_id) references users (id)\n  partial index orders_note (<expression>, line)\n",
        "  [1 key or index left out]\n"
    ));
    all.has("email TEXT not null\n  secretary TEXT\n  primary key (id)\n  unique index")
        .has("[3 columns left out]\n  [4 keys or indexes left out]")
        .has("view logins\n  email TEXT\n  [1 column left out]")
        .has("view broken\n  [its columns are unknown")
        .has("5 columns left out in all");
    for hidden in [
        "password_hash",
        "apiKey",
        "密码",
        "reset_token",
        "users_login",
        "ada@",
        "a default",
        "a literal",
    ] {
        all.lacks(hidden);
    }
    table(Some("odd'); --")).has("名字 TEXT").lacks("primary key").lacks("users");
    table(Some("x' OR '1'='1")).has("has no table");
    table(Some("ORDERS")).has("table orders").lacks("table users");
    run.done();
    assert_eq!(project.json(&["audit"])[3]["target"], "shop #1?.db, table ORDERS");
}

#[test]
fn no_file_is_created_or_changed_in_any_journal_mode() {
    let project = Project::new(&[]);
    let logged = "PRAGMA journal_mode = WAL; CREATE TABLE notes (body TEXT)";
    database(&project, "plain.db", "CREATE TABLE notes (body TEXT)");
    database(&project, "closed.db", logged);
    let _writer = database(&project, "open.db", logged);
    project.sh("for end in '' -wal -shm; do cp open.db$end crashed.db$end; done");
    project.sh("for end in '' -wal; do cp open.db$end copied.db$end; done");
    let files = || project.sh("cksum *");
    let before = files();
    let mut run = project.run_in("ask");
    for name in ["plain.db", "closed.db", "open.db", "crashed.db", "copied.db"] {
        run.tool("DatabaseSchema", schema(name, None)).has("body TEXT");
        assert_eq!(files(), before, "{name}");
    }
    run.tool("DatabaseSchema", schema("absent.db", None)).has("does not exist");
    assert_eq!(files(), before);
}

#[test]
fn a_locked_file_is_busy() {
    let project = Project::new(&[]).with_settings("database_timeout = 0.2");
    let locked = "CREATE TABLE notes (body); BEGIN EXCLUSIVE";
    let _plain = database(&project, "plain.db", locked);
    let exclusive = format!("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; {locked}");
    let _logged = database(&project, "logged.db", &exclusive);
    let mut run = project.run_in("ask");
    for name in ["plain.db", "logged.db"] {
        run.tool("DatabaseSchema", schema(name, None)).has("the database is busy");
    }
}

#[test]
fn a_file_is_judged_as_a_read_and_other_files_are_refused() {
    let project = Project::new(&[("notes.txt", "not a database"), ("empty.db", "")]);
    database(&project, "../outside/far.db", SHOP);
    database(&project, "denied.db", SHOP);
    project.write("cut.db", &project.bytes("denied.db")[..150]);
    project.sh("ln -s ../outside/far.db near.db; mkfifo pipe.db");
    let mut run = project.run(&["--deny", "Read(denied.db)", "go"]);
    for (name, told) in [
        ("near.db", "outside the workspace"),
        ("denied.db", "Denied"),
        ("notes.txt", "not a SQLite database"),
        ("pipe.db", "not a regular file"),
        ("cut.db", "damaged"),
        ("empty.db", "no tables"),
    ] {
        run.tool("DatabaseSchema", schema(name, None)).has(told).lacks("orders");
    }
}

#[test]
fn a_schema_too_large_to_show_is_listed() {
    let project = Project::new(&[]);
    let columns =
        (0..40).map(|number| format!("column_{number} TEXT")).collect::<Vec<_>>().join(", ");
    let tables: String =
        (0..100).map(|number| format!("CREATE TABLE t{number} ({columns});")).collect();
    database(&project, "big.db", &format!("BEGIN; {tables} COMMIT"));
    let mut run = project.run_in("ask");
    run.tool("DatabaseSchema", schema("big.db", None))
        .has("100 tables, too many")
        .has("t57")
        .lacks("column_1");
    run.tool("DatabaseSchema", schema("big.db", Some("t57"))).has("column_39 TEXT");
}
