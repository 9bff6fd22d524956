//! A command's own sockets, terminals and servers work, and the user's stay out of reach.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use libtest_mimic::Trial;

use super::{confined, under_both};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    under_both![&["python3", "node"] =>
        ordinary_programs_run,
        commands_share_their_sockets,
        the_users_sockets_are_refused_and_named,
        a_port_is_the_commands_only_while_it_listens,
    ]
}

fn python(project: &Project, run: &mut Run, code: &str) -> String {
    project.write("try.py", format!("import os\nfrom socket import *\n{code}"));
    run.tool("Bash", command("python3 try.py"))
}

fn ordinary_programs_run(kind: &str) {
    let project = confined(kind, "");
    let mut run = project.run_in("auto");
    let programs = [
        "import multiprocessing\nif __name__ == '__main__':\n  print(multiprocessing.get_context('forkserver').Pool(2).map(abs, [-42])[0])",
        "import pty\na, b = pty.openpty(); os.write(a, b'42\\n'); print(os.read(b, 2).decode())",
        "s = create_server(('127.0.0.1', 0)); create_connection(('localhost', s.getsockname()[1])).send(b'42'); print(s.accept()[0].recv(2).decode())",
        "s = create_server(('', 0)); create_connection(s.getsockname()).send(b'42'); print(s.accept()[0].recv(2).decode())",
        "a, b = socketpair(AF_UNIX, SOCK_DGRAM); a.send(b'42'); a.send(b'3'); print(b.recv(9).decode())",
        "s = socket(AF_UNIX); s.bind(''); s.listen(); c = socket(AF_UNIX); c.connect(s.getsockname()); print(42)",
        "s = socket(AF_UNIX); s.bind('here'); s.listen(); c = socket(AF_UNIX); c.connect('here'); print(42)",
    ];
    for code in programs {
        assert_eq!(python(&project, &mut run, code), "42\n[exit code 0]", "{code}");
    }
    // As tsx does.
    let pipe = "const net = require('net'), path = require('os').tmpdir() + '/1.pipe';
        net.createServer(c => c.end('42')).listen(path, () => net.connect(path).on('data', d => process.exit(+d)))";
    project.write("pipe.js", pipe);
    assert_eq!(run.tool("Bash", command("node pipe.js")), "[exit code 42]");
}

fn commands_share_their_sockets(kind: &str) {
    let project = confined(kind, "");
    let path = "os.environ['TMPDIR'] + '/s'";
    project.write("serve.py", format!("import os\nfrom socket import *\ns = socket(AF_UNIX); s.bind({path}); s.listen(); open('ready', 'w'); s.accept()[0].send(b'42')"));
    let mut run = project.run_in("auto");
    run.tool("Bash", json!({"command": "python3 serve.py", "run_in_background": true}));
    eventually("it listens", || project.has("ready"));
    project.write("try.py", format!("import os\nfrom socket import *\nc = socket(AF_UNIX); c.connect({path}); print(c.recv(2))"));
    run.request().call("Bash", command("python3 try.py"));
    run.peek().results().concat().has("b'42'");
}

fn the_users_sockets_are_refused_and_named(kind: &str) {
    for settings in ["", "network = true"] {
        let project = confined(kind, settings);
        let name = format!("bufmate-test-{}", fastrand::u64(..));
        let listeners = [
            UnixListener::bind(project.outside.join("s")).unwrap(),
            UnixListener::bind(project.root.join("in-project")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        let datagrams = UnixDatagram::bind(project.outside.join("d")).unwrap();
        let mut run = project.run_in("auto");
        for path in [&project.outside.join("s"), &project.root.join("in-project")] {
            let told = python(
                &project,
                &mut run,
                &format!("print(socket(AF_UNIX).connect_ex('{}'))", path.display()),
            );
            told.has("exit code 0").has(&format!("{} is the user's", path.display()));
        }
        let attempts = [
            format!("socket(AF_UNIX).connect('\\0{name}')"),
            "s = socket(AF_UNIX); s.bind('x'); os.remove('x'); os.symlink('../outside/s', 'x'); s.listen(); socket(AF_UNIX).connect('x')".to_owned(),
            "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '../outside/d')".to_owned(),
            "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', '../outside/d')".to_owned(),
        ];
        for code in attempts {
            python(&project, &mut run, &code).has("exit code 1");
        }
        python(
            &project,
            &mut run,
            "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendmsg([b'x'], [], 0, '../outside/d')",
        );
        datagrams.set_nonblocking(true).unwrap();
        assert!(datagrams.recv(&mut [0]).is_err());
        for listener in listeners {
            listener.set_nonblocking(true).unwrap();
            assert!(listener.accept().is_err());
        }
    }
}

fn a_port_is_the_commands_only_while_it_listens(kind: &str) {
    let project = confined(kind, "");
    let mut run = project.run_in("auto");
    let told =
        python(&project, &mut run, "print(create_server(('127.0.0.1', 0)).getsockname()[1])");
    let port = told.lines().next().unwrap();
    let users = std::net::TcpListener::bind(format!("127.0.0.1:{port}")).unwrap();
    let datagrams = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let attempts = [
        format!("create_connection(('127.0.0.1', {port}))"),
        format!(
            "s = create_server(('127.0.0.2', {port})); create_connection(('127.0.0.1', {port}))"
        ),
        format!("socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {port}))"),
        format!("socket().sendmsg([b'x'], [], MSG_FASTOPEN, ('127.0.0.1', {port}))"),
    ];
    for code in attempts {
        python(&project, &mut run, &code).has("exit code 1");
    }
    let to = datagrams.local_addr().unwrap().port();
    python(
        &project,
        &mut run,
        &format!("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {to}))"),
    );
    users.set_nonblocking(true).unwrap();
    datagrams.set_nonblocking(true).unwrap();
    assert!(users.accept().is_err() && datagrams.recv(&mut [0]).is_err());
}
