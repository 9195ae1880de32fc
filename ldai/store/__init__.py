"""Where runs are kept: a SQL database, and .agentlog files."""
