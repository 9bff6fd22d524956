//! Finds `SKILL.md` folders.

use std::collections::BTreeMap;
use std::fs::DirEntry;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Document, ancestry, dirs};

const SKILL_FOLDERS: &[&str] =
    &[".github/skills", ".cursor/skills", ".claude/skills", ".agents/skills"];

pub struct Skill {
    /// The skill's folder, with symlinks resolved.
    pub folder: PathBuf,
    pub file: PathBuf,
    pub document: Result<Document>,
}

impl Skill {
    pub fn is_for_model(&self) -> bool {
        !self.field_is_one_of("disable-model-invocation", ["true", "yes", "on"])
    }

    pub fn is_for_user(&self) -> bool {
        !self.field_is_one_of("user-invocable", ["false", "no", "off"])
    }

    fn field_is_one_of(&self, field: &str, words: [&str; 3]) -> bool {
        let given = self.document.as_ref().ok().and_then(|document| document.fields.get(field));
        given.is_some_and(|given| words.iter().any(|word| given.eq_ignore_ascii_case(word)))
    }
}

/// All skills, by lower-case name. The user's override the project's, and a project's skill may not
/// be a link to outside its repository.
pub fn find(root: &Path) -> BTreeMap<String, Skill> {
    let folders = ancestry::folders(root);
    let in_project = folders.iter().flat_map(|folder| {
        SKILL_FOLDERS
            .iter()
            .chain(&[".bufmate/skills"])
            .map(|place| (folder.join(place), folders[0]))
    });
    let anywhere = Path::new("/");
    let of_user = SKILL_FOLDERS
        .iter()
        .map(|place| dirs::home().join(place))
        .chain([dirs::config().join("skills")])
        .map(|place| (place, anywhere));
    let mut skills = BTreeMap::new();
    for (place, bounds) in in_project.chain(of_user) {
        for entry in entries(&place) {
            let file = entries(&entry.path())
                .find(|file| file.file_name().eq_ignore_ascii_case("SKILL.md"))
                .and_then(|file| file.path().canonicalize().ok());
            let (Some(file), Ok(folder)) = (file, entry.path().canonicalize()) else { continue };
            if file.starts_with(bounds) && folder.starts_with(bounds) {
                let document = Document::read(&file);
                let declared = document
                    .as_ref()
                    .ok()
                    .and_then(|document| document.fields.get("name"))
                    .filter(|name| !name.is_empty());
                let name = declared.map_or_else(
                    || entry.file_name().to_string_lossy().into_owned(),
                    String::clone,
                );
                skills.insert(name.to_lowercase(), Skill { folder, file, document });
            }
        }
    }
    skills
}

/// Lists a folder. Most of the skill folders do not exist, which is not an error.
fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let listed = std::fs::read_dir(folder).inspect_err(|error| {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            tracing::warn!("cannot look for skills in {}: {error}", folder.display());
        }
    });
    listed.into_iter().flatten().flatten()
}
