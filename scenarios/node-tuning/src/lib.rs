//! A node tuning operator, webhook and node agent.
