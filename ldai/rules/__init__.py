"""One rule engine over runs: policies, learned invariants and scan."""
