"""Times ldai beside its peers. `scripts/bench` runs it."""
