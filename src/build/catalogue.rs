//! Turns the genai-prices catalogue into a small table, which `model/catalogue.rs` reads.
//!
//! Decoding the catalogue itself takes tens of milliseconds, several times bufmate's whole start.

use std::time::{Duration, SystemTime};

use genai_prices::{Calculator, PriceRequest, ProviderInfo, Usage, UsageKey};

const VENDORS: &str =
    "anthropic openai azure google deepseek openrouter groq mistral x-ai moonshotai zai";
/// The catalogue matches these by pattern, and does not list them.
const ALIASES: &str = "gemini-flash-latest gemini-flash-lite-latest gemini-pro-latest gpt-5.6 grok-latest \
    mistral-large-latest mistral-medium-latest mistral-small-latest codestral-latest claude-opus-4 claude-sonnet-4";
const SHORT_PROMPT: u64 = 1000;
const LONG_PROMPT: u64 = 2_000_000;
const MILLION: f64 = 1e6;

/// Writes one line for each model: vendor, name, context size, four prices, the longest prompt that
/// those prices hold for, and the four prices for longer prompts. The four are input, output, cache
/// read and cache write, each per million tokens.
pub fn table() -> String {
    let calculator = Calculator::bundled();
    let mut table = String::from("\n");
    for vendor in calculator.providers().filter(|it| VENDORS.split(' ').any(|id| id == it.id())) {
        let names = vendor.models().map(|model| model.id()).chain(ALIASES.split_whitespace());
        table.extend(names.filter_map(|name| line(vendor, name)));
    }
    table
}

fn line(vendor: ProviderInfo, name: &str) -> Option<String> {
    let calculator = Calculator::bundled();
    let calculate = |usage: &[(UsageKey, f64)], time: SystemTime| {
        let usage = Usage::from_iter(usage.iter().cloned());
        let request =
            PriceRequest::new(name, &usage).with_provider_id(vendor.id()).with_timestamp(time);
        calculator.calculate(&request).ok()
    };
    let input = |tokens: u64| (UsageKey::INPUT_TOKENS, tokens as f64);
    // Where the price depends on the hour, the highest is the safe one for a budget.
    let hours = (0..24).step_by(3).map(|hour| SystemTime::now() + Duration::from_secs(hour * 3600));
    let priced = hours.filter_map(|time| Some((calculate(&[input(SHORT_PROMPT)], time)?, time)));
    let (found, time) = priced.max_by(|a, b| a.0.total_price.total_cmp(&b.0.total_price))?;
    let context = vendor.models().find(|model| model.id() == found.model_id)?.context_window();

    let prices = |prompt: u64| {
        let rate = |price: f64, tokens: f64| {
            format!("{:.5}", price * MILLION / tokens).parse::<f64>().ok()
        };
        let of_input = |kind: Option<UsageKey>| {
            let usage = Vec::from_iter(
                [input(prompt)].into_iter().chain(kind.map(|kind| (kind, prompt as f64))),
            );
            rate(calculate(&usage, time)?.input_price, prompt as f64)
        };
        let output =
            calculate(&[input(prompt), (UsageKey::OUTPUT_TOKENS, MILLION)], time)?.output_price;
        let (read, written) =
            (Some(UsageKey::CACHE_READ_TOKENS), Some(UsageKey::CACHE_WRITE_TOKENS));
        let all = [of_input(None)?, rate(output, MILLION)?, of_input(read)?, of_input(written)?];
        Some(all.map(|price| price.to_string()).join("\t"))
    };
    let (usual, dearer) = (prices(SHORT_PROMPT)?, prices(LONG_PROMPT)?);
    let mut line =
        format!("{}\t{}\t{}\t{usual}", vendor.id(), name.to_lowercase(), context.unwrap_or(0));
    if dearer != usual {
        let (mut cheap, mut dear) = (SHORT_PROMPT, LONG_PROMPT);
        while dear - cheap > 1 {
            let middle = cheap.midpoint(dear);
            if prices(middle)? == usual { cheap = middle } else { dear = middle }
        }
        line += &format!("\t{cheap}\t{dearer}");
    }
    Some(line + "\n")
}
