//! What the model can ask for, and what each call does when it runs without bufmate.

use crate::support::*;

#[derive(Clone, Debug)]
pub enum Call {
    /// The name, a text that occurs once, and its replacement.
    Edit(String, String, String),
    Write(String, String),
    Delete(String),
    Move(String, String),
    /// The edits in a patch replace whole lines.
    Patch(Vec<Call>),
    Command(String),
    /// A command in the background, whose end the model waits for.
    Job(String),
}

impl Call {
    pub fn edit(name: &str, old: &str, new: &str) -> Self {
        Self::Edit(name.to_owned(), old.to_owned(), new.to_owned())
    }

    pub fn write(name: &str, text: &str) -> Self {
        Self::Write(name.to_owned(), text.to_owned())
    }

    pub fn rename(old: &str, new: &str) -> Self {
        Self::Move(old.to_owned(), new.to_owned())
    }

    pub fn command(line: &str) -> Self {
        Self::Command(line.to_owned())
    }

    pub fn tool_and_input(&self) -> (&'static str, Value) {
        match self {
            Self::Edit(name, old, new) => ("Edit", edit(name, old, new)),
            Self::Write(name, text) => ("Write", write(name, text)),
            Self::Delete(name) => ("Delete", file(name)),
            Self::Move(old, new) => ("Move", json!({"file_path": old, "new_path": new})),
            Self::Patch(parts) => {
                let body: String = parts.iter().map(Self::as_part_of_patch).collect();
                ("ApplyPatch", json!({"input": format!("*** Begin Patch\n{body}*** End Patch\n")}))
            }
            Self::Command(line) => ("Bash", command(line)),
            Self::Job(line) => ("Bash", json!({"command": line, "run_in_background": true})),
        }
    }

    fn as_part_of_patch(&self) -> String {
        match self {
            Self::Edit(name, old, new) => format!("*** Update File: {name}\n@@\n-{old}\n+{new}\n"),
            Self::Write(name, text) => {
                let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
                format!("*** Add File: {name}\n{lines}")
            }
            Self::Delete(name) => format!("*** Delete File: {name}\n"),
            Self::Move(old, new) => format!("*** Update File: {old}\n*** Move to: {new}\n"),
            _ => panic!("a patch cannot hold {self:?}"),
        }
    }

    pub fn run_directly(&self, project: &Project) {
        let path = |name: &str| project.root.join(name);
        match self {
            Self::Edit(name, old, new) => {
                let mut bytes = project.bytes(name);
                let at = bytes.windows(old.len()).position(|part| part == old.as_bytes()).unwrap();
                bytes.splice(at..at + old.len(), new.bytes());
                project.write(name, bytes);
            }
            Self::Write(name, text) => project.write(name, text),
            Self::Delete(name) => std::fs::remove_file(path(name)).unwrap(),
            Self::Move(old, new) => {
                std::fs::create_dir_all(path(new).parent().unwrap()).unwrap();
                std::fs::rename(path(old), path(new)).unwrap();
            }
            Self::Patch(parts) => parts.iter().for_each(|part| part.run_directly(project)),
            // A command that fails here fails in the same way under bufmate.
            Self::Command(line) | Self::Job(line) => {
                project.program("sh", None).args(["-c", line]).output().unwrap();
            }
        }
    }
}
