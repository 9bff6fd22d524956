use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use lsp_types::{Hover, HoverContents, Location, MarkedString, OneOf, WorkspaceSymbol};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::language::symbols::{self, Name, Symbol};
use crate::language::{Absence, FilePosition, Session, Start, extensions_beside, mentions};
use crate::policy::Action;
use crate::text::display::{clip, counted};
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool, judged_path};

const MAX_LISTED: usize = 200;
const MAX_OTHER_LINES: usize = 12;
const MAX_ANCHORS: usize = 10;
const MAX_HOVER_BYTES: usize = 4000;

pub struct Navigate;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    action: NavigateAction,
    /// A file in which the symbol occurs
    file_path: Option<String>,
    /// A name, such as total or Cart.total
    symbol: Option<String>,
    /// Picks one of several with that name
    line: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NavigateAction {
    Definition,
    References,
    Hover,
    Outline,
    Symbols,
}

#[async_trait]
impl Tool for Navigate {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Navigate".into(),
            description: "Ask a language server for a symbol's definition, references or hover (type and docs), a file's outline, or the project's symbols by part of a name. Unlike Grep, it tells same-named symbols apart.".into(),
            boundary: "Asks the editor's [language server](language-servers.md), or starts one, which needs trust or approval. Read rules apply to each result. At most 200 results.",
            failure: "An ambiguous name lists the candidates. With no server, it says what to install. An answer that may be incomplete says why.",
            audit: "the action, symbol and file",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let file = input.file_path.as_deref().filter(|name| !name.is_empty());
        let target = context.existing(file.unwrap_or(".")).await?;
        let place = file.map(|_| context.workspace.display(&target.real));
        let action = format!("{:?}", input.action).to_lowercase();
        let words: Vec<_> =
            [Some(action), input.symbol.clone(), place].into_iter().flatten().collect();
        Ok(PlannedAction { target: words.join(" "), action: Action::Read(target) })
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        answer(&input, judged_path(action)?, context).await.map_err(suggest_grep)
    }
}

pub fn suggest_grep(error: anyhow::Error) -> anyhow::Error {
    match error.is::<Absence>() {
        true => anyhow!("{}. Use Grep instead.", format!("{error:#}").trim_end_matches('.')),
        false => error,
    }
}

async fn answer(input: &Input, path: &Path, context: &ToolContext) -> Result<Output> {
    let (caller, servers) = (&context.caller, &context.runner.language_servers);
    let file = Some(path).filter(|path| !context.workspace.is_folder(path));
    if input.action == NavigateAction::Outline {
        let file = file.context("an outline needs the `file_path` of a file")?;
        let mut session = Session::new(caller, servers, Start::Asking, &[]);
        let entries = symbols::outline(&mut session, file).await?.into_iter();
        let spots = entries.filter(|entry| !entry.is_local).map(|entry| entry.spot).collect();
        return Ok(listing(&mut session, spots, "symbol"));
    }
    let name = Name::parse(input.symbol.as_deref().context("this action needs a `symbol`")?)?;
    let line = input.line.filter(|line| *line > 0 && file.is_some());
    let mut files_with_name = match (input.action, file) {
        (NavigateAction::Symbols, _) => mentions::of_part(caller, &name.own, file).await?,
        (NavigateAction::Definition | NavigateAction::Hover, Some(_)) => Vec::new(),
        _ => mentions::of_word(caller, &name.own, file).await?,
    };
    let mut files = Vec::from_iter(file.map(Path::to_owned));
    let mut elsewhere = Vec::new();
    if file.is_none() {
        files = files_with_name.iter().filter(|holder| holder.starts_with(path)).cloned().collect();
        ensure!(
            !files.is_empty(),
            "`{}` occurs in no source file there that bufmate knows a language server for. Give `file_path`, or use Grep",
            name.own
        );
        let is_beside = commonest_language(&files, context);
        elsewhere = files.extract_if(.., |file| !is_beside(file)).collect();
        files_with_name.retain(|holder| is_beside(holder));
    }
    let mut session = Session::new(caller, servers, Start::Asking, &files_with_name);
    if !elsewhere.is_empty() {
        let names = context.workspace.display_all(&elsewhere);
        session.caveats.insert(format!(
            "it also occurs in other languages ({names}); give `file_path` for those"
        ));
    }
    if input.action == NavigateAction::Symbols {
        let spots = search(&mut session, &files[0], &name.own).await?;
        return Ok(listing(&mut session, spots, "symbol"));
    }
    if files.len() > mentions::MAX_OPENED {
        session.caveats.insert(format!(
            "the name was looked up in {} of {} files; give `file_path`",
            mentions::MAX_OPENED,
            files.len()
        ));
        files.truncate(mentions::MAX_OPENED);
    }
    let symbol = symbols::find(&mut session, &name, &files, line).await?;
    match input.action {
        NavigateAction::References => {
            references(&mut session, &name, &symbol, &files_with_name).await
        }
        NavigateAction::Hover => hover(&mut session, &symbol).await,
        _ => Ok(listing(&mut session, Vec::from_iter(symbol.definitions), "definition")),
    }
}

/// Tests whether a file is in the language that most of `files` are in.
fn commonest_language(files: &[PathBuf], context: &ToolContext) -> impl Fn(&Path) -> bool + use<> {
    let settings = context.rules().settings.clone();
    let language = move |file: &Path| extensions_beside(file, &settings);
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    files.iter().for_each(|file| *counts.entry(language(file)).or_default() += 1);
    let commonest =
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(language, _)| language);
    move |file| Some(language(file)) == commonest
}

async fn search(session: &mut Session<'_>, file: &Path, query: &str) -> Result<Vec<FilePosition>> {
    let found: Option<Vec<WorkspaceSymbol>> =
        session.ask(file, "workspace/symbol", json!({"query": query})).await?;
    let mut found = found.unwrap_or_default();
    // Servers match loosely, and also in libraries.
    found.retain(|symbol| symbol.name.to_lowercase().contains(&query.to_lowercase()));
    let place = |symbol: WorkspaceSymbol| match symbol.location {
        OneOf::Left(location) => session.spot(&location.uri, location.range.start),
        OneOf::Right(file) => session.spot(&file.uri, Default::default()),
    };
    let mut spots: Vec<FilePosition> = found.into_iter().filter_map(place).collect();
    let roots = session.workspace.roots();
    spots.retain(|spot| roots.iter().any(|root| spot.path.starts_with(root)));
    spots.sort();
    Ok(spots)
}

async fn references(
    session: &mut Session<'_>,
    name: &Name,
    symbol: &Symbol,
    files_with_name: &[PathBuf],
) -> Result<Output> {
    let mut spots = BTreeSet::new();
    for anchor in symbol.anchors(name, session).iter().take(MAX_ANCHORS) {
        let params = json!({"context": {"includeDeclaration": true}});
        let found: Option<Vec<Location>> =
            session.ask_at(anchor, "textDocument/references", params).await?;
        spots.extend(
            found.iter().flatten().filter_map(|one| session.spot(&one.uri, one.range.start)),
        );
    }
    let note = unreported_uses_note(session, name, files_with_name, &spots, &HashMap::new());
    let mut output = listing(session, Vec::from_iter(spots), "reference");
    output.note(note);
    Ok(output)
}

/// A note about lines that hold the name but that the server did not report. A server misses what
/// it cannot resolve, such as dynamic calls and files outside its build. `after` has the text of
/// the files that are about to change.
pub fn unreported_uses_note(
    session: &Session,
    name: &Name,
    files_with_name: &[PathBuf],
    reported: &BTreeSet<FilePosition>,
    after: &HashMap<PathBuf, String>,
) -> Option<String> {
    let (word, server) = (&name.own, &session.server_name);
    let lines_in = |file: &PathBuf| {
        let text = after
            .get(file)
            .cloned()
            .or_else(|| session.workspace.read(file).ok().flatten())
            .unwrap_or_default();
        let found = text.lines().zip(1..).filter(|(line, number)| {
            name.occurs_in(line)
                && !reported.iter().any(|it| it.line + 1 == *number && it.path == *file)
        });
        let shown = session.workspace.display(file);
        Vec::from_iter(found.map(|(line, number)| {
            format!("\n  {shown}:{number}: {}", crate::text::display::one_line(line.trim(), 160))
        }))
    };
    let by_file = files_with_name.iter().map(|file| (file.clone(), lines_in(file)));
    let (others, lines): (Vec<_>, Vec<_>) = by_file.filter(|(_, it)| !it.is_empty()).unzip();
    let mut lines = lines.concat();
    if lines.len() > MAX_OTHER_LINES {
        let more = format!("\n  and {} more", lines.len() - MAX_OTHER_LINES);
        lines.splice(MAX_OTHER_LINES.., [more]);
    }
    let names = session.workspace.display_all(&others);
    (!others.is_empty()).then(|| format!(
        "[The word `{word}` also stands on other lines of {names}. There it is a comment, a string, an alias that keeps the name, another symbol, code outside the build, or a use that {server} missed, so look at each. Other kinds of file were not searched:{}]",
        lines.concat()
    ))
}

async fn hover(session: &mut Session<'_>, symbol: &Symbol) -> Result<Output> {
    let rules = session.caller.rules();
    if symbol.definitions.iter().any(|spot| !rules.policy.may_show(&spot.path, true)) {
        bail!("Denied: it is defined in a file that the rules keep from you.");
    }
    let mut text = String::new();
    // Try several occurrences, because the first may be in a comment.
    for spot in symbol.occurrences.iter().take(3) {
        let found: Option<Hover> = session.ask_at(spot, "textDocument/hover", json!({})).await?;
        let plain = |part: MarkedString| match part {
            MarkedString::String(text) => text,
            MarkedString::LanguageString(code) => code.value,
        };
        text = match found.map(|hover| hover.contents) {
            Some(HoverContents::Markup(markup)) => markup.value,
            Some(HoverContents::Scalar(part)) => plain(part),
            Some(HoverContents::Array(parts)) => {
                parts.into_iter().map(plain).collect::<Vec<_>>().join("\n")
            }
            None => continue,
        };
        break;
    }
    let text = match text.trim() {
        "" => format!("{} has nothing to say of it.", session.server_name),
        text => clip(text, MAX_HOVER_BYTES).into_owned(),
    };
    Ok(with_caveats(Output::new(text, "hover"), session))
}

fn listing(session: &mut Session, spots: Vec<FilePosition>, noun: &str) -> Output {
    let summary = counted(spots.len(), noun);
    let text = match spots.is_empty() {
        true => format!("{} knows no {noun}.", session.server_name),
        false => symbols::list(session, spots, MAX_LISTED),
    };
    with_caveats(Output::new(text, summary), session)
}

fn with_caveats(mut output: Output, session: &Session) -> Output {
    for doubt in &session.caveats {
        output.note(format!("[This may be incomplete: {doubt}.]"));
    }
    if !session.caveats.is_empty() {
        output.summary += ", may be incomplete";
    }
    output
}
