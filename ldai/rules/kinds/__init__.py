"""Every kind of rule, by name."""

from ldai.rules.kinds import answers, calls, flows, turns

KINDS = {kind.name: kind for module in (calls, turns, answers, flows) for kind in module.KINDS}
