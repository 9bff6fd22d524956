//! The languages whose usual servers bufmate knows.

pub struct Language {
    /// The name in `[language_servers.NAME]`.
    pub name: &'static str,
    /// Each extension, with LSP's name for its language.
    pub files: &'static [(&'static str, &'static str)],
    /// Command lines, the best first.
    pub servers: &'static [&'static str],
}

#[rustfmt::skip]
pub const LANGUAGES: &[Language] = &[
    language("python", &[("py", "python"), ("pyi", "python")],
        &["basedpyright-langserver --stdio", "pyright-langserver --stdio", "ty server", "pylsp", "jedi-language-server"]),
    language("c", &[("c", "c"), ("h", "c"), ("cc", "cpp"), ("cpp", "cpp"), ("cxx", "cpp"), ("hh", "cpp"), ("hpp", "cpp"), ("hxx", "cpp")],
        &["clangd"]),
    language("typescript", &[("ts", "typescript"), ("mts", "typescript"), ("cts", "typescript"), ("tsx", "typescriptreact"),
        ("js", "javascript"), ("mjs", "javascript"), ("cjs", "javascript"), ("jsx", "javascriptreact")],
        &["typescript-language-server --stdio", "vtsls --stdio"]),
    language("rust", &[("rs", "rust")], &["rust-analyzer"]),
    language("go", &[("go", "go")], &["gopls"]),
    language("lua", &[("lua", "lua")], &["lua-language-server"]),
    language("ruby", &[("rb", "ruby")], &["solargraph stdio"]),
    language("java", &[("java", "java")], &["jdtls"]),
    language("php", &[("php", "php")], &["intelephense --stdio", "phpactor language-server"]),
    language("swift", &[("swift", "swift")], &["sourcekit-lsp"]),
    language("zig", &[("zig", "zig")], &["zls"]),
];

const fn language(
    name: &'static str,
    files: &'static [(&'static str, &'static str)],
    servers: &'static [&'static str],
) -> Language {
    Language { name, files, servers }
}

/// Finds a language by the LSP language id of any of its files, such as `cpp` or `javascript`.
pub fn named(name: &str) -> Option<&'static Language> {
    let name = name.to_lowercase();
    LANGUAGES.iter().find(|language| language.files.iter().any(|(_, id)| *id == name))
}

pub fn of(extension: &str) -> Option<&'static Language> {
    LANGUAGES.iter().find(|language| language.files.iter().any(|(known, _)| *known == extension))
}

/// The LSP language id for a file extension.
pub fn id(extension: &str) -> Option<&'static str> {
    of(extension)?.files.iter().find(|(known, _)| *known == extension).map(|(_, id)| *id)
}

impl Language {
    pub fn extensions(&self) -> Vec<String> {
        self.files.iter().map(|(extension, _)| (*extension).to_owned()).collect()
    }
}
