//! The scripted model: what a test reads from a request, and how it answers in Chat Completions.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Exchange, Value, json};

impl Exchange {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"]
            .as_array()
            .or(self.body["input"].as_array())
            .expect("not a model request")
    }

    /// The tool results since the model last spoke.
    pub fn results(&self) -> Vec<String> {
        self.since_reply()
            .filter(|message| message["role"] == "tool")
            .map(|message| message["content"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn result(&self) -> String {
        self.results().pop().expect("no tool result")
    }

    /// What the user and bufmate have said since the model last spoke.
    pub fn news(&self) -> String {
        let said = self.since_reply().filter(|message| message["role"] == "user");
        said.map(|message| {
            message["content"]
                .as_str()
                .map_or_else(|| message["content"].to_string(), str::to_owned)
        })
        .collect::<Vec<_>>()
        .join("\n")
    }

    /// Like `news`, without the note that bufmate puts first.
    pub fn prompt(&self) -> String {
        let news = self.news();
        news.rsplit("</note>\n\n").next().unwrap().to_owned()
    }

    pub fn system(&self) -> &str {
        self.messages()[0]["content"].as_str().unwrap()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().or(tool["name"].as_str()).unwrap())
            .collect()
    }

    fn since_reply(&self) -> impl Iterator<Item = &Value> {
        let messages = self.messages();
        messages[messages
            .iter()
            .rposition(|message| message["role"] == "assistant")
            .map_or(0, |at| at + 1)..]
            .iter()
    }

    pub fn event(&mut self, event: Value) {
        self.send(format!("data: {event}\n\n"));
    }

    pub fn delta(&mut self, delta: Value) {
        self.event(json!({"choices": [{"delta": delta}]}));
    }

    pub fn finish(mut self, reason: &str) {
        self.event(json!({"choices": [{"delta": {}, "finish_reason": reason}], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}));
        self.send("data: [DONE]\n\n");
    }

    pub fn say(mut self, text: &str) {
        self.delta(json!({"content": text}));
        self.finish("stop");
    }

    pub fn call(self, tool: &str, input: Value) {
        self.calls(&[(tool, input)]);
    }

    /// An input that is a string goes out as it is.
    pub fn calls(mut self, calls: &[(&str, Value)]) {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        for (index, (name, input)) in calls.iter().enumerate() {
            let id = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed));
            let arguments = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
            self.delta(
                json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
            );
        }
        self.finish("tool_calls");
    }

    /// In every wire format, each call is followed by exactly one result before anything else is
    /// said.
    pub fn checked(self) -> Self {
        let (mut open, mut all) = (VecDeque::new(), HashSet::new());
        for message in self.messages() {
            let items = message["content"]
                .as_array()
                .filter(|_| self.path.ends_with("/messages"))
                .map_or(std::slice::from_ref(message), Vec::as_slice);
            for item in items {
                let id = |field: &str| item[field].as_str().unwrap().to_owned();
                let calls: Vec<String> = match (item["type"].as_str(), item["role"].as_str()) {
                    (Some("tool_use"), _) => vec![id("id")],
                    (Some("function_call"), _) => vec![id("call_id")],
                    (Some("tool_result" | "function_call_output"), _) | (_, Some("tool")) => {
                        let answered = ["tool_use_id", "call_id", "tool_call_id"]
                            .iter()
                            .find_map(|field| item[field].as_str());
                        assert_eq!(
                            open.pop_front().as_deref(),
                            answered,
                            "a result without its call in {:#}",
                            self.body
                        );
                        Vec::new()
                    }
                    _ => {
                        assert!(
                            open.is_empty()
                                || item["type"] == "text" && message["role"] == "assistant",
                            "a call without a result in {:#}",
                            self.body
                        );
                        item["tool_calls"]
                            .as_array()
                            .into_iter()
                            .flatten()
                            .map(|call| call["id"].as_str().unwrap().to_owned())
                            .collect()
                    }
                };
                for id in calls {
                    assert!(all.insert(id.clone()), "{id} names two calls");
                    open.push_back(id);
                }
            }
        }
        assert!(open.is_empty(), "a call without a result in {:#}", self.body);
        self
    }
}
