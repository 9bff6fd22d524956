//! The tools that work with other systems: MCP servers, databases and the desktop.

pub mod computer;
pub mod database;
pub mod mcp;
