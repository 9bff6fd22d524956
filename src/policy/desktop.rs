//! Permission for the desktop. It bypasses every other boundary, so only the user's answer in this
//! chat can allow it.

use super::{Mode, Policy, Question, Use, Verdict};

const GRANT: &str = "Computer";

impl Policy {
    /// Allow rules, `yolo` mode and "approve everything" do not apply here.
    pub(super) fn judge_desktop(&self, tool: &str, using: &Use) -> Verdict {
        match self.by_restrictions(|rule| rule.covers_use(tool, &using.subject)) {
            Some(denial @ Verdict::Deny { .. }) => denial,
            _ if using.changes_things && self.mode == Mode::Plan => self.refused_in_plan(),
            Some(Verdict::Ask(question)) => Verdict::Ask(Question { insistent: true, ..question }),
            _ if self.chat_grants.iter().any(|grant| grant == GRANT) => {
                Verdict::allow("a grant for this chat")
            }
            _ => Verdict::Ask(Question {
                risk: using.risk,
                reason: using.reason.clone(),
                grants: vec![GRANT.to_owned()],
                insistent: true,
            }),
        }
    }
}

impl Question {
    pub fn offers_lasting_grant(&self) -> bool {
        !self.grants.is_empty() && !self.grants.iter().any(|grant| grant == GRANT)
    }
}
