//! The tools with which an agent organises its work: sub-agents, plans, tasks, skills and schedules.

pub mod agent;
pub mod ask_user;
pub mod cron;
pub mod plan;
pub mod skill;
pub mod subagent_message;
pub mod task;
