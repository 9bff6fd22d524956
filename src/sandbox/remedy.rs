//! The one step that would give this machine overlays, and so faster drafts at the project's own path.

use std::path::Path;

use crate::os::{self, find_program};

/// `why` is the error that ruled an overlay out. `None` if nothing would help, or it says so itself.
pub fn remedy(why: &str) -> Option<String> {
    let setting =
        |name: &str| std::fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default();
    let is_refused = why.contains("bwrap fails") || why.contains("refuses to mount");
    Some(match () {
        () if os::IS_MACOS => return None,
        () if find_program("bwrap").is_none() => "Install bubblewrap, as with `sudo apt install bubblewrap`.".to_owned(),
        () if why.contains("state folder lies in") => "Set `XDG_STATE_HOME` to a folder outside the project.".to_owned(),
        () if !is_refused => return None,
        () if setting("kernel/apparmor_restrict_unprivileged_userns").trim() == "1" => {
            let program = std::env::current_exe().ok()?.display().to_string();
            format!(
                "AppArmor restricts user namespaces. This lets bufmate, and the programs that it starts, make them:\n\
                 echo 'abi <abi/4.0>, profile bufmate \"{program}\" flags=(unconfined) {{ userns, }}' | \
                 sudo tee /etc/apparmor.d/bufmate | sudo apparmor_parser -r"
            )
        }
        () if setting("kernel/unprivileged_userns_clone").trim() == "0" => "Run `sudo sysctl kernel.unprivileged_userns_clone=1`.".to_owned(),
        () if setting("user/max_user_namespaces").trim() == "0" => "Run `sudo sysctl user.max_user_namespaces=10000`.".to_owned(),
        () if why.contains("refuses to mount") => {
            "Set `XDG_STATE_HOME` to a folder on a local disk or a volume. An overlay cannot be kept on another, or on NFS.".to_owned()
        }
        () if ["/.dockerenv", "/run/.containerenv"].iter().any(|it| Path::new(it).exists()) => {
            "Start the container with `--security-opt seccomp=unconfined --security-opt systempaths=unconfined`, which weakens its own isolation.".to_owned()
        }
        () => return None,
    })
}
