//! The context sizes and prices of known models. `build/catalogue.rs` writes the table.

use crate::config::Price;
use crate::host::Usage;

const TABLE: &str = include_str!(concat!(env!("OUT_DIR"), "/models.tsv"));
/// The vendors under which a gateway's models are looked up.
const MODEL_VENDORS: &[&str] =
    &["anthropic", "openai", "google", "deepseek", "x-ai", "mistral", "moonshotai", "zai"];

#[derive(Clone, Copy, Default)]
pub struct CatalogueEntry {
    pub context_tokens: Option<u64>,
    pub prices: Prices,
}

#[derive(Clone, Copy, Default)]
pub struct Prices {
    pub usual: Price,
    /// The prices for a prompt of more than this many tokens.
    pub long: Option<(u64, Price)>,
}

/// Where the catalogue has a provider's models.
#[derive(Clone, Copy)]
pub enum CatalogueSection {
    Vendor(&'static str),
    /// The catalogue lists the models only through OpenRouter, under this prefix.
    Resold(&'static str),
    /// The provider may serve any vendor's models.
    Any,
    None,
}

pub fn find(catalogue_section: CatalogueSection, name: &str) -> Option<CatalogueEntry> {
    let name = name.to_lowercase();
    let at_maker = || {
        let bare = name.rsplit('/').next()?;
        MODEL_VENDORS.iter().find_map(|maker| in_vendor(maker, bare))
    };
    match catalogue_section {
        CatalogueSection::Vendor("azure") => in_vendor("azure", &name).or_else(at_maker),
        CatalogueSection::Vendor(vendor) => in_vendor(vendor, name.trim_start_matches("models/")),
        CatalogueSection::Resold(prefix) => in_vendor("openrouter", &format!("{prefix}/{name}")),
        CatalogueSection::Any => at_maker(),
        CatalogueSection::None => None,
    }
}

/// Looks up a model, ignoring a date or `-latest` at the end of its name.
fn in_vendor(vendor: &str, name: &str) -> Option<CatalogueEntry> {
    let bare = without_date(name.trim_end_matches("-latest"));
    [name, bare, &format!("{bare}-latest")].into_iter().find_map(|name| {
        let (_, rest) = TABLE.split_once(&format!("\n{vendor}\t{name}\t"))?;
        parse(rest.lines().next()?)
    })
}

fn without_date(name: &str) -> &str {
    let is_date = |at: &usize| {
        let digits: String = name[at + 1..].chars().filter(|c| *c != '-').collect();
        digits.len() == "20260101".len()
            && digits.starts_with("20")
            && digits.parse::<u32>().is_ok()
    };
    let mut separators = name.match_indices(['-', '@']).map(|(at, _)| at);
    separators.find(is_date).map_or(name, |at| &name[..at])
}

fn parse(line: &str) -> Option<CatalogueEntry> {
    let numbers: Vec<f64> =
        line.split('\t').map(|field| field.parse().ok()).collect::<Option<_>>()?;
    let price = |at: usize| {
        let [input, output, cache_read, cache_write] = numbers.get(at..)?.first_chunk()?.map(Some);
        Some(Price { input, output, cache_read, cache_write })
    };
    let context_tokens = Some(*numbers.first()? as u64).filter(|tokens| *tokens > 0);
    let long = numbers.get(5).map(|tokens| *tokens as u64).zip(price(6));
    Some(CatalogueEntry { context_tokens, prices: Prices { usual: price(1)?, long } })
}

impl Prices {
    /// Applies the prices from the settings. An input or output price there holds for all prompt
    /// lengths, and an input price is also the default for the cache.
    pub fn overridden_by(self, own: Price) -> Self {
        let listed = self.usual;
        let of_cache = |own_price: Option<f64>, listed| own_price.or(own.input).or(listed);
        let usual = Price {
            input: own.input.or(listed.input),
            output: own.output.or(listed.output),
            cache_read: of_cache(own.cache_read, listed.cache_read),
            cache_write: of_cache(own.cache_write, listed.cache_write),
        };
        Self { usual, long: self.long.filter(|_| own.input.or(own.output).is_none()) }
    }

    pub fn cost(&self, usage: Usage) -> Option<f64> {
        let long = self.long.filter(|(tokens, _)| usage.input_tokens > *tokens);
        let price = long.map_or(self.usual, |(_, price)| price);
        let (input, output) = (price.input?, price.output?);
        let cached = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
        let parts = [
            (usage.input_tokens.saturating_sub(cached), input),
            (usage.cached_tokens, price.cache_read.unwrap_or(input)),
            (usage.cache_write_tokens, price.cache_write.unwrap_or(input)),
            (usage.output_tokens, output),
        ];
        Some(parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum())
    }
}
