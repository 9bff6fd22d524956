//! DatabaseSchema, and a sandboxed client, on a private PostgreSQL cluster.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;
use tempfile::TempDir;

use crate::needs::{Check, installed};
use crate::program::Program;
use crate::support::*;

const PASSWORD: &str = "open-sesame";
const SHOP: &str = r#"
    CREATE TABLE users (id serial PRIMARY KEY, email varchar(80) NOT NULL UNIQUE, password_hash text,
        "apiToken" text UNIQUE, gone int);
    ALTER TABLE users DROP gone;
    CREATE INDEX users_covering ON users (email) INCLUDE (password_hash);
    CREATE INDEX users_folded ON users (lower(password_hash));
    CREATE INDEX users_active ON users (email) WHERE "apiToken" IS NOT NULL;
    CREATE SCHEMA sales;
    CREATE TABLE sales."Orders" (user_id int REFERENCES users, line int, tags text[], note text,
        owner text REFERENCES users ("apiToken"), PRIMARY KEY (line, user_id));
    CREATE INDEX by_note ON sales."Orders" (lower(note), line) INCLUDE (tags) WHERE note <> 'a literal';
    CREATE VIEW logins AS SELECT email, password_hash FROM users;
    INSERT INTO users (email) VALUES ('ada@example.invalid');"#;

/// Debian keeps the server's programs off the PATH. Elsewhere this is empty.
fn programs() -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions.map(|version| version.path().join("bin")).max().unwrap_or_default()
}

fn has_postgres() -> Check {
    let [initdb, psql] = ["initdb", "psql"].map(|name| programs().join(name));
    installed(&[initdb.to_str().unwrap(), psql.to_str().unwrap(), "openssl"])
}

struct Cluster {
    _server: Program,
    programs: PathBuf,
    folder: TempDir,
    port: u16,
}

impl Cluster {
    /// It listens on a Unix socket and on loopback, with a self-signed certificate.
    fn start() -> Self {
        let programs = programs();
        let [initdb, postgres] = ["initdb", "postgres"].map(|name| programs.join(name));
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("password"), PASSWORD).unwrap();
        let owner = (unsafe { libc::geteuid() } == 0).then(|| {
            let id = |flag: &str| {
                succeed(Command::new("id").args([flag, "postgres"])).trim().parse::<u32>().unwrap()
            };
            succeed(Command::new("chown").args(["-R", "postgres"]).arg(folder.path()));
            (id("-u"), id("-g"))
        });
        let as_owner = |program: &Path, arguments: &str| {
            let mut command = Command::new(program);
            command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
            command.args(arguments.split_whitespace()).current_dir(folder.path());
            if let Some((user, group)) = owner {
                command.uid(user).gid(group);
            }
            command
        };
        succeed(&mut as_owner(
            &initdb,
            "-D data -U keeper -A scram-sha-256 --pwfile password -E UTF8 --no-sync",
        ));
        succeed(&mut as_owner(
            Path::new("openssl"),
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout data/server.key
             -out data/server.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
        ));
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = as_owner(&postgres, &format!("-D data -F -l -h 127.0.0.1 -p {port} -k"));
        let server = Program::start(server.arg(folder.path()), libc::SIGINT);
        server.line(|line| line.contains("ready to accept connections"));
        let cluster = Self { _server: server, programs, folder, port };
        succeed(cluster.psql().args(["-c", SHOP]));
        cluster
    }

    fn psql(&self) -> Command {
        let mut command = Command::new(self.programs.join("psql"));
        command.args(["-X", "-At", "-d", &self.socket_address()]);
        command
    }

    fn socket_address(&self) -> String {
        let (folder, port) = (self.folder.path().display(), self.port);
        format!("host={folder} port={port} user=keeper password={PASSWORD} dbname=postgres")
    }

    fn url(&self) -> String {
        format!("postgres://keeper:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    Finished::from(command.output().unwrap()).success().stdout
}

fn naming(databases: &[(&str, String)]) -> String {
    databases.iter().map(|(name, url)| format!("databases.{name}.url = '{url}'\n")).collect()
}

fn schema(database: &str, table: Option<&str>) -> Value {
    json!({"database": database, "table": table})
}

pub fn trials() -> Vec<Trial> {
    let of_tool = trials![
        has_postgres =>
        the_structure_is_shown_without_rows_or_secret_columns_and_a_lock_is_busy,
        tls_is_verified_and_no_failure_shows_the_connection_string,
        a_remote_server_without_tls_gets_no_login,
    ];
    let of_sandbox = [
        #[cfg(target_os = "linux")]
        trials![
            || has_postgres().and_then(|()| crate::files::can_run_drafts()) =>
            a_test_in_a_draft_reaches_only_the_database_that_a_rule_names,
        ],
    ];
    of_tool.into_iter().chain(of_sandbox.into_iter().flatten()).collect()
}

fn the_structure_is_shown_without_rows_or_secret_columns_and_a_lock_is_busy() {
    let cluster = Cluster::start();
    let settings = "databases.shop.url_variable = 'SHOP_URL'";
    let project =
        Project::new(&[]).with_settings(settings).with_env("SHOP_URL", cluster.socket_address());
    project.run_in("ask").tool("DatabaseSchema", schema("shop", None)).has("no terminal to ask on");

    let mut run = project.run(&["--mode", "plan", "--allow", "DatabaseSchema(shop)", "go"]);
    let mut table = |name: Option<&str>| run.tool("DatabaseSchema", schema("shop", name));
    let all = table(None);
    all.has(concat!(
        "table sales.Orders\n  user_id integer not null\n  line integer not null\n  tags text[]\n  note text\n",
        "  owner text\n  primary key (line, user_id)\n  partial index by_note (<expression>, line)\n",
        "  foreign key (user_id) references users (id)\n  [1 key or index left out]\n\n",
        "table users\n  id integer not null\n  email character varying(80) not null\n  primary key (id)\n",
        "  unique index users_email_key (email)\n  [2 columns left out]\n  [4 keys or indexes left out]\n"
    ));
    all.has("view logins").has("3 columns left out in all");
    all.lacks("password_hash").lacks("apiToken").lacks("ada@").lacks("a literal").lacks("pg_");
    table(Some("x' OR '1'='1")).has("has no table");
    table(Some("orders")).has("table sales.Orders").lacks("table users");
    table(Some("public.users")).has("table users").lacks("Orders");
    run.done();
    assert_eq!(project.json(&["audit"]).last().unwrap()["target"], "shop, table public.users");

    let mut locker = Program::start(&mut cluster.psql(), libc::SIGTERM);
    locker.send("BEGIN; LOCK pg_constraint;");
    locker.line(|line| line == "LOCK TABLE");
    let project = project.with_settings(&format!("database_timeout = 0.5\n{settings}"));
    project.run_in("yolo").tool("DatabaseSchema", schema("shop", None)).has("the database is busy");
}

fn a_remote_server_without_tls_gets_no_login() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        client.read_exact(&mut [0; 8]).unwrap();
        client.write_all(b"N").unwrap();
        client.read(&mut [0; 1]).unwrap_or_default()
    });
    let url = format!("host=db.invalid hostaddr=127.0.0.1 port={port} user=keeper");
    let project = Project::new(&[]).with_settings(&naming(&[("shop", url)]));
    project.run_in("yolo").tool("DatabaseSchema", schema("shop", None)).has("offers no TLS");
    assert_eq!(server.join().unwrap(), 0, "it went on in plain text");
}

fn tls_is_verified_and_no_failure_shows_the_connection_string() {
    let cluster = Cluster::start();
    let (url, empty) = (cluster.url(), TempDir::new().unwrap());
    let cases = [
        ("local", url.clone(), "table users"),
        ("encrypted", format!("{url}?sslmode=verify-full"), "TLS failed"),
        ("stranger", url.replace("keeper", "keeper2"), "refused the login"),
        ("absent", format!("{url}-{PASSWORD}"), "no such database"),
        ("invalid", format!("{url}?{PASSWORD}=1"), "connection string is invalid"),
        (
            "stopped",
            format!("host={} user=keeper password={PASSWORD}", empty.path().display()),
            "cannot be reached",
        ),
    ];
    let project =
        Project::new(&[]).with_settings(&naming(&cases.clone().map(|(name, url, _)| (name, url))));
    let mut run = project.run(&["--mode", "yolo", "--json", "go"]);
    for (name, _, told) in cases {
        run.tool("DatabaseSchema", schema(name, None)).has(told);
    }
    run.tool("DatabaseSchema", schema("locl", None)).has("invalid, local, stopped");
    let finished = run.done();
    let transcript = project.read(project.last_transcript());
    project
        .run_in("yolo")
        .tool("DatabaseSchema", schema(&url, None))
        .has("not accepted")
        .lacks("keeper");
    for shown in [
        finished.stdout,
        finished.stderr,
        transcript,
        project.read(project.state().join("audit.jsonl")),
    ] {
        shown.lacks(PASSWORD).lacks("keeper").lacks("postgres://");
    }

    let certificate = cluster.folder.path().join("data/server.crt");
    let project = project.with_env("SSL_CERT_FILE", certificate.to_str().unwrap());
    project.run_in("yolo").tool("DatabaseSchema", schema("encrypted", None)).has("table users");

    let project = project.with_settings(&format!("databases.shop.url = ['{url}']"));
    project.bufmate(&["tools"]).exits(2).stderr.has("expected a string").lacks(PASSWORD);
}

#[cfg(target_os = "linux")]
fn a_test_in_a_draft_reaches_only_the_database_that_a_rule_names() {
    let (cluster, other) = (Cluster::start(), Server::start());
    let (psql, port) = (cluster.programs.join("psql"), cluster.port);
    let query =
        format!("{} -XAt -U keeper -d postgres -c 'SELECT email FROM users'", psql.display());
    let project = Project::new(&[("check.sh", &format!("{query} -h \"$1\" -p \"$2\""))])
        .with_env("PGPASSWORD", PASSWORD)
        .with_settings(&format!("permissions.allow = ['Network(localhost:{port})']"));
    let mut run = project.run_in("draft");
    let mut check =
        |host: &str, port: &str| run.tool("Bash", command(&format!("sh check.sh {host} {port}")));
    let (port, other_port) = (port.to_string(), other.url.rsplit(':').next().unwrap());
    check("localhost", &port).has("ada@example.invalid").has("exit code 0");
    check("localhost", other_port).has(&format!("`Network(localhost:{other_port})`"));
    check("127.0.0.2", &port).has(&format!("`Network(127.0.0.2:{port})`"));
    check(cluster.folder.path().to_str().unwrap(), &port).has("is the user's, and was refused");
    assert!(!other.was_reached());
}
