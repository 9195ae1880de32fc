"""AI Configs with shadow requests. Names load on first use, so nobody pays for a part that they do not call."""
