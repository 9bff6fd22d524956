//! The request fields for reasoning, sampling and length, as each model accepts them.
//!
//! Reasoning is on and visible unless the user says otherwise. If a model takes a temperature only
//! without reasoning, setting a temperature turns reasoning off.

use serde_json::{Value, json};

use super::family::{Family, Version};
use super::presets::Dialect;
use super::selected::Model;
use crate::config::Wire;

const NONE: &str = "none";
const DEFAULT_MAX_TOKENS: u64 = 32_000;
const SMALLEST_BUDGET: u64 = 1024;
const FIRST_THINKING: Version = (3, 7);
const FIRST_ADAPTIVE: Version = (4, 6);
const FIRST_WITHOUT_SAMPLING: Version = (4, 7);

/// Fields that are `null` are left out.
pub fn fields(model: &Model, wire: Wire) -> Value {
    match wire {
        Wire::Messages => messages(model),
        Wire::Responses => responses(model),
        Wire::Chat => chat(model),
        Wire::Ollama => ollama(model),
    }
}

/// The output limit, which the Messages format requires in every request.
pub fn max_tokens(model: &Model) -> u64 {
    let most = match model.family {
        Family::Claude(version) if version >= FIRST_ADAPTIVE => 128_000,
        Family::Claude((4, 5) | FIRST_THINKING) => 64_000,
        Family::Claude((3, 5)) => 8192,
        Family::Claude((..=3, _)) => 4096,
        _ => DEFAULT_MAX_TOKENS,
    };
    let wanted = model.max_output_tokens.unwrap_or(most.min(model.size().context_tokens / 4));
    model.quirks.lock().output_limit(wanted)
}

fn output_limit(model: &Model) -> Option<u64> {
    Some(model.quirks.lock().output_limit(model.max_output_tokens?))
}

fn messages(model: &Model) -> Value {
    let (effort, max_tokens) = (model.reasoning.as_deref(), max_tokens(model));
    let version = match model.family {
        Family::Claude(version) => Some(version),
        _ => None,
    };
    let name = model.name.to_lowercase();
    let cannot_stop = version >= Some((5, 5)) && name.contains("opus")
        || version >= Some((5, 6)) && name.contains("sonnet")
        || name.contains("fable")
        || name.contains("mythos");
    let effort = match effort {
        Some(NONE) if cannot_stop => Some("low"),
        Some("minimal") => Some("low"),
        Some("xhigh") if version == Some(FIRST_ADAPTIVE) => Some("high"),
        effort => effort,
    };
    let takes_temperature = version < Some(FIRST_WITHOUT_SAMPLING);
    let is_wanted = match effort {
        Some(effort) => effort != NONE,
        None => version.is_some() && (model.temperature.is_none() || !takes_temperature),
    };
    let budget = match effort {
        Some("low") => 2048,
        Some("high" | "xhigh" | "max") => 16_000,
        _ => 8000,
    };
    let budget = budget.min(max_tokens / 2);
    let is_adaptive = version.is_none_or(|version| version >= FIRST_ADAPTIVE);
    let thinking = match () {
        () if effort == Some(NONE) && version >= Some((5, 5)) && name.contains("sonnet") => {
            Some(json!({"type": "between_tools"}))
        }
        () if effort == Some(NONE) && is_adaptive => Some(json!({"type": "disabled"})),
        () if is_wanted && is_adaptive => {
            Some(json!({"type": "adaptive", "display": "summarized"}))
        }
        () if is_wanted && version >= Some(FIRST_THINKING) && budget >= SMALLEST_BUDGET => {
            Some(json!({"type": "enabled", "budget_tokens": budget}))
        }
        () => None,
    };
    let is_thinking = is_wanted && thinking.is_some() && version.is_some();
    let effort = effort.filter(|_| is_wanted && is_adaptive);
    json!({
        "max_tokens": max_tokens,
        "temperature": model.temperature.filter(|_| takes_temperature && !is_thinking),
        "thinking": thinking,
        "output_config": effort.map(|effort| json!({"effort": effort})),
    })
}

/// The effort to name for one of OpenAI's models, and whether it then takes a temperature.
fn openai_effort(model: &Model) -> (Option<&str>, bool) {
    let (effort, name) = (model.reasoning.as_deref(), model.name.to_lowercase());
    let is_variant = ["-pro", "-chat", "5.1-codex"].iter().any(|part| name.contains(part));
    let always_reasons = match model.family {
        Family::Gpt(version) => {
            is_variant || name.contains("astra") || version >= (6, 1) && name.contains("sol")
        }
        family => family == Family::OSeries,
    };
    let effort = match (effort, model.family) {
        (Some(NONE), Family::Gpt((5, 0))) => Some("minimal"),
        (Some(NONE), _) if always_reasons => Some("low"),
        (Some("xhigh" | "max"), Family::OSeries | Family::Gpt((5, 0..=1)))
            if !name.contains("codex-max") =>
        {
            Some("high")
        }
        (Some("max"), Family::Gpt((5, ..=5))) => Some("xhigh"),
        (Some("minimal"), Family::OSeries | Family::Gpt((5, 1..) | (6.., _))) => Some("low"),
        _ => effort,
    };
    match model.family {
        Family::Gpt((..=4, _)) => (None, true),
        Family::Gpt((5, 0)) if name.contains("-chat") => (None, true),
        Family::Gpt((5, 1..=4)) if effort.is_none() && !is_variant => match model.temperature {
            Some(_) => (None, true),
            None => (Some("medium"), false),
        },
        family => (effort, effort == Some(NONE) || !family.is_openai_reasoner()),
    }
}

fn responses(model: &Model) -> Value {
    let (effort, takes_temperature) = openai_effort(model);
    let reasoning = match effort {
        Some(NONE) => Some(json!({"effort": NONE})),
        Some(effort) => Some(json!({"effort": effort, "summary": "auto"})),
        None => (!takes_temperature).then(|| json!({"summary": "auto"})),
    };
    let may_reason = !matches!(model.family, Family::Gpt((..=4, _)));
    json!({
        "max_output_tokens": output_limit(model),
        "temperature": model.temperature.filter(|_| takes_temperature),
        "reasoning": reasoning,
        "include": may_reason.then_some(["reasoning.encrypted_content"]),
    })
}

fn chat(model: &Model) -> Value {
    let (effort, name) = (model.reasoning.as_deref(), model.name.to_lowercase());
    let (is_off, dialect) = (effort == Some(NONE), model.provider.dialect());
    let mut takes_temperature =
        !matches!(model.family, Family::Claude(version) if version >= FIRST_WITHOUT_SAMPLING);
    let switch = json!({"type": if is_off { "disabled" } else { "enabled" }});
    let mut fields = match dialect {
        Dialect::OpenRouter => match effort {
            Some(effort) => json!({"reasoning": {"effort": effort}}),
            None => {
                json!({"reasoning": model.temperature.is_none().then(|| json!({"enabled": true}))})
            }
        },
        Dialect::Gemini if effort.is_some() && name.contains("gemini-2") => {
            json!({"reasoning_effort": effort})
        }
        // Gemini shows its thoughts only with `thinking_config`, and refuses `reasoning_effort`
        // together with that.
        Dialect::Gemini => {
            let mut config = json!({"include_thoughts": true});
            effort
                .into_iter()
                .for_each(|effort| config["thinking_level"] = low_to_high(effort).into());
            json!({"extra_body": {"google": {"thinking_config": config}}})
        }
        Dialect::DeepSeek if is_off => json!({"thinking": switch}),
        Dialect::Groq if name.contains("gpt-oss") => {
            json!({"reasoning_effort": effort.map(low_to_high)})
        }
        Dialect::Groq if name.contains("qwen3.") || is_off && name.contains("qwen3") => {
            json!({"reasoning_effort": effort.map(|effort| if is_off { NONE } else { low_to_high(effort) })})
        }
        Dialect::Groq => json!({}),
        Dialect::Xai if is_off && !["grok-3", "grok-4.3"].iter().any(|it| name.starts_with(it)) => {
            json!({"reasoning_effort": "low"})
        }
        // Mistral's dated snapshots of 2024 and 2025 do not reason.
        Dialect::Mistral if name.contains("-25") || name.contains("-24") => json!({}),
        Dialect::Mistral if name.contains("large") => {
            json!({"reasoning_effort": effort.map(low_to_high)})
        }
        Dialect::Mistral
            if ["mistral-medium", "mistral-small", "magistral"]
                .iter()
                .any(|it| name.starts_with(it)) =>
        {
            json!({"reasoning_effort": if is_off { NONE } else { "high" }})
        }
        Dialect::Qwen if name.contains("coder") || name.contains("instruct") => json!({}),
        Dialect::Qwen => json!({"enable_thinking": !is_off}),
        Dialect::Kimi => {
            takes_temperature = name.starts_with("moonshot");
            match effort {
                Some(NONE | "minimal" | "low") if name.contains("k3") => {
                    json!({"reasoning_effort": "low"})
                }
                Some("xhigh" | "max") if name.contains("k3") => json!({"reasoning_effort": "max"}),
                Some(_) if name.contains("k3") => json!({"reasoning_effort": "high"}),
                Some(NONE) if !name.contains("code") => json!({"thinking": switch}),
                _ => json!({}),
            }
        }
        Dialect::Glm => {
            let has_levels = name.strip_prefix("glm-").is_some_and(|version| version >= "5.2");
            let level = match effort.filter(|_| has_levels) {
                Some(NONE | "minimal" | "low") => Some("low"),
                Some("xhigh" | "max") => Some("max"),
                level => level.map(|_| "high"),
            };
            let thinking = if is_off && !has_levels {
                switch
            } else {
                json!({"type": "enabled", "clear_thinking": false})
            };
            // Only models without a suffix, from GLM 4.6 on, can stream a call's arguments.
            let streams_calls = name
                .strip_prefix("glm-")
                .is_some_and(|it| it.parse::<f64>().is_ok_and(|it| it >= 4.6));
            json!({"thinking": thinking, "reasoning_effort": level, "tool_stream": streams_calls.then_some(true)})
        }
        _ => {
            // From GPT-5.4, this format refuses tools with reasoning, so send an effort only if the
            // user set one.
            let (named, takes) = openai_effort(model);
            takes_temperature &= takes;
            json!({"reasoning_effort": effort.and(named)})
        }
    };
    fields["temperature"] = model.temperature.filter(|_| takes_temperature).into();
    let is_renamed = model.family.is_openai_reasoner() && dialect != Dialect::OpenRouter
        || dialect == Dialect::Groq;
    let is_renamed = is_renamed != model.quirks.lock().renames_output_limit;
    fields[if is_renamed { "max_completion_tokens" } else { "max_tokens" }] =
        output_limit(model).into();
    fields
}

/// Maps an effort to `low`, `medium` or `high`, for a model that always reasons.
fn low_to_high(effort: &str) -> &str {
    match effort {
        NONE | "minimal" => "low",
        "xhigh" | "max" => "high",
        effort => effort,
    }
}

fn ollama(model: &Model) -> Value {
    let mut options = json!({"num_ctx": model.size().context_tokens});
    if let Some(tokens) = output_limit(model) {
        options["num_predict"] = tokens.into();
    }
    if let Some(temperature) = model.temperature {
        options["temperature"] = temperature.into();
    }
    let think = match (model.thinks, model.reasoning.as_deref()) {
        (Some(false), _) | (None, None) => Value::Null,
        (_, Some(NONE)) => false.into(),
        (_, Some(effort)) => low_to_high(effort).into(),
        (Some(true), None) => true.into(),
    };
    json!({"options": options, "think": think})
}
