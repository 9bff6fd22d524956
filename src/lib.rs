//! bufmate's internals. The supported interface is the command line, the settings and LSP;
//! this library exists for the binary and its tests.
//!
//! A module imports only modules that are listed above it.

pub mod text;

pub mod config;

pub mod log;

pub mod host;

pub mod os;

#[cfg_attr(not(linux_kernel), allow(unused))]
pub mod sandbox;

pub mod process;

pub mod git;

pub mod tree;

pub mod frames;

pub mod http;

pub mod mcp;

pub mod model;

pub mod policy;

pub mod schedules;

pub mod workspace;

pub mod permissions;

pub mod changes;

pub mod draft;

pub mod language;

pub mod commands;

pub mod tools;

pub mod guests;

pub mod chat;

pub mod lsp;

pub mod cli;
