//! Clicking, typing and scrolling. The page gets real input events, as from a user.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::connection::items;
use super::driver::Driver;
use super::events::Tab;
use super::keys;
use super::snapshot::Element;
use crate::text::display::one_line;

const ON_ELEMENT: &str = include_str!("element.js");

impl Driver {
    pub async fn click(&self, tab: &Tab, reference: &str) -> Result<()> {
        let element = self.on_element(tab, reference, "click", Value::Null).await?;
        let quads = self
            .call(&element.session, "DOM.getContentQuads", json!({"backendNodeId": element.node}))
            .await?;
        let number = |quad: &Value, at: usize| quad[at].as_f64().unwrap_or_default();
        let quad =
            items(&quads["quads"]).iter().find(|quad| quad[0] != quad[4] && quad[1] != quad[5]);
        let quad = quad.with_context(|| format!("Cannot click {reference}: it is not visible."))?;
        let (mut x, mut y) =
            ((number(quad, 0) + number(quad, 4)) / 2.0, (number(quad, 1) + number(quad, 5)) / 2.0);
        for (session, node) in &element.frames {
            let frame = &self
                .call(session, "DOM.getBoxModel", json!({"backendNodeId": node}))
                .await?["model"]["content"];
            (x, y) = (x + number(frame, 0), y + number(frame, 1));
        }
        let mouse = |kind: &str, button: &str| json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1});
        self.input(tab, "Input.dispatchMouseEvent", mouse("mouseMoved", "none")).await?;
        self.input(tab, "Input.dispatchMouseEvent", mouse("mousePressed", "left")).await?;
        self.input(tab, "Input.dispatchMouseEvent", mouse("mouseReleased", "left")).await
    }

    /// Replaces what the field holds.
    pub async fn fill(&self, tab: &Tab, reference: &str, text: &str) -> Result<()> {
        self.on_element(tab, reference, "type", Value::Null).await?;
        match text {
            "" => self.press(tab, None, "Delete").await,
            _ => self.input(tab, "Input.insertText", json!({"text": text})).await,
        }
    }

    pub async fn select(&self, tab: &Tab, reference: &str, option: &str) -> Result<()> {
        self.on_element(tab, reference, "select", option.into()).await.map(drop)
    }

    pub async fn press(&self, tab: &Tab, reference: Option<&str>, chord: &str) -> Result<()> {
        let events = keys::events(chord)?;
        if let Some(reference) = reference {
            self.on_element(tab, reference, "focus", Value::Null).await?;
        }
        for event in events {
            self.input(tab, "Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    /// Scrolls the page, or else to an element and then within the box around it.
    pub async fn scroll(
        &self,
        tab: &Tab,
        reference: Option<&str>,
        screens: Option<f64>,
    ) -> Result<()> {
        if let Some(reference) = reference {
            return self.on_element(tab, reference, "scroll", screens.into()).await.map(drop);
        }
        let script = format!(
            "scrollBy({{top: {} * 0.9 * innerHeight, behavior: 'instant'}}), \
             `${{Math.round(scrollY)}} of ${{document.scrollingElement.scrollHeight - innerHeight}}`",
            screens.unwrap_or(1.0)
        );
        if let Some(position) = self.evaluate(tab, &script).await?.as_str() {
            self.reports().note(format!("Scrolled to {position} pixels."));
        }
        Ok(())
    }

    /// Sends an input event. It is not a failure if the event closes its tab before it is
    /// acknowledged.
    async fn input(&self, tab: &Tab, method: &str, event: Value) -> Result<()> {
        match self.call(&tab.session, method, event).await {
            Err(_) if self.numbered_tab(tab.number).is_err() => Ok(()),
            sent => sent.map(drop),
        }
    }

    async fn on_element(
        &self,
        tab: &Tab,
        reference: &str,
        step: &str,
        argument: Value,
    ) -> Result<Element> {
        let stale = || {
            format!("`{reference}` is stale, or not a reference of this tab. Take a new snapshot.")
        };
        let element = self.watcher.state.lock().references.find(reference);
        let element = element.filter(|element| element.tab == tab.session).with_context(stale)?;
        let resolved = self
            .call(&element.session, "DOM.resolveNode", json!({"backendNodeId": element.node}))
            .await;
        let params = json!({
            "objectId": resolved.with_context(stale)?["object"]["objectId"],
            "functionDeclaration": ON_ELEMENT,
            "arguments": [{"value": step}, {"value": argument}],
            "awaitPromise": true,
        });
        let answer =
            &self.call(&element.session, "Runtime.callFunctionOn", params).await?["result"];
        if let Some(problem) = answer["value"].as_str().or(answer["description"].as_str()) {
            bail!("Cannot {step} {reference}: {}.", one_line(problem, 1000));
        }
        Ok(element)
    }
}
