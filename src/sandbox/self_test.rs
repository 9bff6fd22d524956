//! Proves on scratch files that a sandbox confines a command, before any real one is trusted to it.

use std::ffi::OsString;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::spec::{Kind, Spec};
use crate::os::programs::find_program;

/// `confine` gives the command that runs an argument list within a `Spec`.
pub fn prove(kind: Kind, confine: impl Fn(&Spec, &[OsString]) -> Result<Command>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [project, outside, hidden] = ["project", "outside", "hidden"]
        .map(|name| scratch.path().canonicalize().map(|it| it.join(name)));
    let (project, outside, hidden) = (project?, outside?, hidden?);
    for folder in [&project, &outside, &hidden] {
        std::fs::create_dir(folder)?;
        std::fs::write(folder.join("file"), "text")?;
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let spec = Spec {
        writable: vec![project.clone()],
        hidden: vec![hidden],
        ..Spec::new(kind, vec![project.clone()])
    };
    let bash = find_program("bash").context("there is no bash")?;
    let succeeds = |spec: &Spec, line: &str| -> Result<bool> {
        let mut command = confine(spec, &[bash.clone().into(), "-c".into(), line.into()])?;
        command
            .current_dir(&project)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(command.status().context("it does not start")?.success())
    };
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", listener.local_addr()?.port());
    // Each refusal below means something only if the same step works where it is allowed.
    let ordinary = succeeds(&spec, "cat ../outside/file > made")?
        && std::fs::read(project.join("made"))? == b"text";
    ensure!(ordinary, "an ordinary command fails in it");
    ensure!(
        !succeeds(&spec, "echo > ../outside/made")? && !outside.join("made").exists(),
        "it lets a command write anywhere"
    );
    ensure!(!succeeds(&spec, "cat ../hidden/file")?, "it lets a command read a hidden file");
    ensure!(!succeeds(&spec, &connect)? && listener.accept().is_err(), "it lets a command connect");
    ensure!(succeeds(&Spec { network: true, ..spec }, &connect)?, "its network cannot be tested");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(argv: &[OsString]) -> Command {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]);
        command
    }

    #[test]
    fn a_sandbox_that_confines_nothing_or_runs_nothing_fails() {
        let error = prove(Kind::Seatbelt, |_, argv| Ok(plain(argv))).unwrap_err();
        assert_eq!(error.to_string(), "it lets a command write anywhere");
        let error = prove(Kind::Seatbelt, |_, _| Ok(Command::new("false"))).unwrap_err();
        assert_eq!(error.to_string(), "an ordinary command fails in it");
    }

    #[cfg(linux_kernel)]
    #[test]
    fn landlock_passes_only_with_each_of_its_limits() {
        use crate::sandbox::linux;
        if linux::probe(Kind::Landlock).is_err() {
            return eprintln!("skipped: this kernel has no Landlock");
        }
        let with = |change: fn(&mut Spec)| {
            let confine = |spec: &Spec, argv: &[OsString]| {
                let mut spec = spec.clone();
                change(&mut spec);
                Ok(linux::command(&spec, argv, "/".as_ref(), None, None)?.command.into_std())
            };
            prove(Kind::Landlock, confine).map_err(|error| error.to_string())
        };
        assert_eq!(with(|_| {}), Ok(()));
        assert_eq!(
            with(|spec| spec.hidden.clear()).unwrap_err(),
            "it lets a command read a hidden file"
        );
        assert_eq!(with(|spec| spec.network = true).unwrap_err(), "it lets a command connect");
    }
}
