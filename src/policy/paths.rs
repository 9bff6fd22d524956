//! The workspace boundary, secrets and protected files.

use std::path::Path;

use super::{Policy, Question, Target, Verdict};
use crate::config::{Mode, claude_rules, secrets};
use crate::host::Risk;

impl Policy {
    pub(super) fn judge_read(&self, tool: &str, target: &Target) -> Verdict {
        let covers =
            |rule: &super::Rule| rule.covers_path("Read", target) || rule.covers_path(tool, target);
        if let Some(restricted) = self.by_restrictions(covers) {
            return restricted;
        }
        let (risk, reason) = if self.is_secret(&target.real) || self.is_secret(&target.named) {
            (Risk::High, format!("{} may hold secrets", target.real.display()))
        } else if self.is_temporary(&target.real) {
            return Verdict::allow("the chat's own files");
        } else if !self.is_inside(&target.real) {
            if self.is_confined() && !self.is_hidden_in_sandbox(&target.real) {
                return Verdict::allow("sandbox");
            }
            (Risk::Medium, format!("{} is outside the workspace", target.real.display()))
        } else {
            return Verdict::allow("inside the workspace");
        };
        (self.by_allowance(|rule| rule.has_argument() && covers(rule))).unwrap_or_else(|| {
            Verdict::ask(risk, reason, vec![self.path_rule("Read", &target.real)])
        })
    }

    pub(super) fn judge_write(&self, tool: &str, target: &Target, overwrites: bool) -> Verdict {
        if let Some(restricted) = self.restrict_write(tool, target, overwrites) {
            return restricted;
        }
        let secret = self.is_secret(&target.real) || self.is_secret(&target.named);
        let ordinary = (self.is_inside(&target.real) || self.is_temporary(&target.real)) && !secret;
        let covers = |rule: &super::Rule| {
            rule.covers_path("Write", target) || rule.covers_path(tool, target)
        };
        if let Some(allowed) =
            self.by_allowance(|rule| (ordinary || rule.has_argument()) && covers(rule))
        {
            return allowed;
        }
        let (risk, reason) = match (ordinary, secret) {
            (true, _) if self.mode >= Mode::Edit && tool != "Bash" => return self.by_mode(),
            (true, _) => (Risk::Low, "changes files in the workspace".to_owned()),
            (_, true) => (Risk::High, format!("{} may hold secrets", target.real.display())),
            _ if self.is_confined() && target.real.starts_with("/tmp") => (
                Risk::High,
                format!(
                    "{} is outside the workspace, and not in the chat's own $TMPDIR",
                    target.real.display()
                ),
            ),
            _ => (Risk::High, format!("{} is outside the workspace", target.real.display())),
        };
        Verdict::ask(risk, reason, vec![self.path_rule("Write", &target.real)])
    }

    /// Judges several writes. Any denial wins, and otherwise their questions are combined into one.
    pub(super) fn judge_writes(&self, tool: &str, targets: &[Target]) -> Verdict {
        let (mut questions, mut allowed) = (Vec::new(), self.by_mode());
        for target in targets {
            match self.judge_write(tool, target, false) {
                Verdict::Ask(question) => questions.push(question),
                denial @ Verdict::Deny { .. } => return denial,
                verdict => allowed = verdict,
            }
        }
        Question::for_all(questions).map_or(allowed, Verdict::Ask)
    }

    /// The denial or question that applies to a write whatever the allow rules say, if there is
    /// one.
    pub(super) fn restrict_write(
        &self,
        tool: &str,
        target: &Target,
        overwrites: bool,
    ) -> Option<Verdict> {
        // Changing a file shows its text, so a file that may not be read may not be written either.
        let covers = |rule: &super::Rule| {
            rule.covers_path("Write", target) || rule.covers_path(tool, target)
        };
        let hidden =
            self.deny.iter().any(|rule| rule.has_argument() && rule.covers_path("Read", target));
        let restricted =
            self.by_restrictions(|rule| covers(rule) || hidden && rule.covers_path("Read", target));
        if matches!(restricted, Some(Verdict::Deny { .. })) {
            return restricted;
        }
        if self.mode == Mode::Plan {
            return Some(self.refused_in_plan());
        }
        if overwrites && self.forbid_overwrite {
            return Some(Verdict::deny(
                "permissions.overwrite",
                "the settings forbid overwriting a file that exists; use Edit",
            ));
        }
        // Otherwise the agent could lift its own limits, or plant a hook.
        if self.is_protected(&target.real) || self.is_protected(&target.named) {
            let reason = format!("{} controls git or bufmate itself", target.real.display());
            return Some(Verdict::Ask(Question {
                risk: Risk::High,
                reason,
                grants: Vec::new(),
                insistent: true,
            }));
        }
        restricted
    }

    pub(super) fn is_inside(&self, real: &Path) -> bool {
        self.places.roots.iter().any(|root| real.starts_with(root))
    }

    pub(super) fn is_temporary(&self, real: &Path) -> bool {
        self.temp_dir.as_ref().is_some_and(|temp_dir| real.starts_with(temp_dir))
    }

    /// Whether a path outside the workspace is one that a sandboxed command could not read either.
    pub(super) fn is_hidden_in_sandbox(&self, real: &Path) -> bool {
        real.starts_with("/proc") || real.starts_with("/dev") || self.is_own(real)
    }

    /// The path relative to the workspace, so that the names of the folders above it do not count.
    fn below_root<'a>(&self, path: &'a Path) -> &'a Path {
        self.places.roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path)
    }

    /// Whether the path is in bufmate's settings or state. A worktree is in the state folder, but
    /// counts as an ordinary workspace.
    fn is_own(&self, path: &Path) -> bool {
        let holds = |own: &Path| {
            !self
                .places
                .roots
                .iter()
                .any(|root| root.starts_with(own) && root != own && path.starts_with(root))
        };
        self.places.own.iter().any(|own| path.starts_with(own) && holds(own))
    }

    fn is_protected(&self, path: &Path) -> bool {
        let controls = |name: &std::ffi::OsStr| {
            [".git", ".bufmate", ".mcp.json"].iter().any(|own| name.eq_ignore_ascii_case(own))
        };
        self.below_root(path).iter().any(controls)
            || self.is_own(path)
            || self.places.hooks.iter().any(|hooks| path.starts_with(hooks))
            || claude_rules::FILES.iter().any(|file| path.ends_with(file))
    }

    /// Whether a rule keeps the file from being read unasked.
    pub fn is_guarded(&self, path: &Path) -> bool {
        let target = || Target { named: path.to_owned(), real: path.to_owned() };
        self.rules_on_reading().any(|rule| rule.covers_path("Read", &target()))
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let in_home =
            |below: &Path| secrets::CREDENTIAL_PLACES.iter().any(|place| below.starts_with(place));
        secrets::has_secret_name(&name)
            || self
                .below_root(path)
                .iter()
                .any(|part| [".ssh", ".gnupg", ".aws"].iter().any(|folder| part == *folder))
            || path.strip_prefix(&self.places.home).is_ok_and(in_home)
            || path.starts_with("/proc") && name == "environ"
    }

    fn path_rule(&self, tool: &str, real: &Path) -> String {
        let (anchor, path) = real
            .strip_prefix(&self.places.roots[0])
            .map_or(("", real), |relative| ("./", relative));
        format!("{tool}({anchor}{})", globset::escape(&path.to_string_lossy()))
    }
}
