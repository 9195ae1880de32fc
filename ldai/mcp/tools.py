"""The tools. Each calls the function behind the command of its name, and its docstring is what a model reads."""

import dataclasses
import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ldai.compare import api
from ldai.compare.options import Options
from ldai.compare.result import AXES, Unit
from ldai.core.errors import InputError
from ldai.core.prices import Prices
from ldai.core.run import Kind, Status
from ldai.core.values import JsonObject
from ldai.experiments import certificate_check
from ldai.experiments.diagnose import diagnose, diagnose_shadow
from ldai.mcp import results
from ldai.mcp.bounds import bounded
from ldai.reports import pairs as pair_views
from ldai.reports.rules import gate_json
from ldai.reports.run_data import family_data
from ldai.rules.gate import gate
from ldai.store.database import Store
from ldai.store.families import Filter, family, recent


def _ordinary(path: str) -> str:
    # Reading /dev/stdin would take the protocol's own bytes, and a pipe may never end.
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise ValueError("must be an ordinary file or a folder")
    return path


File = Annotated[str, AfterValidator(_ordinary)]
Recording = Annotated[File, Field(description="The path of an .agentlog file, or of a folder of them.")]
Limit = Annotated[int, Field(ge=1, le=100)]
Offset = Annotated[int, Field(ge=0, description="How many to skip.")]
Axes = Annotated[list[str] | None, Field(description=f"Among: {', '.join(AXES)}.")]
Margins = Annotated[dict[str, float] | None, Field(description='Harm to tolerate: {"latency": 0.5} allows 50% more.')]
Judge = Annotated[str | None, Field(description="A model or an AI Config to judge quality. It spends money.")]
PairBy = Annotated[str | None, Field(description="A tag's name, file or position. Default: by content.")]


@dataclasses.dataclass(frozen=True)
class Tools:
    """What the person who started the server chose. No tool call can change it.

    `max_cost` is the USD that one call may spend, and None means that none may. `handler` answers judges and replays.
    """

    db: str | None = None
    max_cost: float | None = None
    handler: Any = None
    flags: str | None = None

    def traces(
        self, config: str | None = None, status: Status | None = None, kind: Kind | None = None, limit: Limit = 20
    ) -> results.Traces:
        """List the newest stored runs, each with its shadows. `config` is a config's key or a task type."""
        with Store(self.db, variations=False) as store:
            found = recent(store, Filter(config, kind, status), limit)
            note = None if found else store.why_empty()
        prices = Prices(built_in=False)
        return _as(results.Traces, {"runs": [family_data(each, prices) for each in found], "note": note})

    def inspect(self, run_id: str, offset: Offset = 0, limit: Limit = 20) -> results.Inspection:
        """Show one stored run and its steps: model calls and tool calls. Any unique start of the id will do."""
        with Store(self.db, variations=False) as store:
            data = family_data(family(store, run_id), Prices(built_in=False), steps=True)
        steps = data["steps"]
        return _as(results.Inspection, {**data, "total_steps": len(steps), "steps": steps[offset : offset + limit]})

    def report(
        self,
        config: str | None = None,
        shadow: str | None = None,
        margins: Margins = None,
        guard: Axes = None,
        unguard: Axes = None,
        unit: Unit | None = None,
        policy: File | None = None,
        scores: File | None = None,
        judge: Judge = None,
    ) -> results.Report:
        """Compare each live shadow in the store with its primary: promote, reject or wait. Newest first."""
        chosen = Options(margins=margins, guard=guard, unguard=unguard, unit=unit, policy=policy, scores=scores)
        found = api.report(self.db, config, shadow=shadow, **self._judged(judge, chosen))
        return _as(results.Report, {"total": len(found), "comparisons": [each.to_json() for each in found]})

    def diff(
        self,
        baseline: Recording,
        candidate: Recording,
        pair_by: PairBy = None,
        margins: Margins = None,
        guard: Axes = None,
        unguard: Axes = None,
        policy: File | None = None,
        scores: File | None = None,
        judge: Judge = None,
    ) -> results.Diff:
        """Compare two recordings: promote, reject or wait, with an estimate and an interval for each axis."""
        chosen = Options(margins=margins, guard=guard, unguard=unguard, policy=policy, scores=scores)
        return _as(
            results.Diff, api.diff(baseline, candidate, pair_by=pair_by, **self._judged(judge, chosen)).to_json()
        )

    def pairs(
        self,
        config: str | None = None,
        shadow: str | None = None,
        baseline: Recording | None = None,
        candidate: Recording | None = None,
        pair_by: PairBy = None,
        axis: Annotated[str | None, Field(description=f"Only pairs with harm on one of: {', '.join(AXES)}.")] = None,
        search: str = "",
        scores: File | None = None,
        judge: Judge = None,
        offset: Offset = 0,
        limit: Limit = 5,
    ) -> results.Pairs:
        """Show both answers to the same inputs, worst first: from the store, or from two recordings."""
        pair_views.check_axis(axis)
        options = self._judged(judge, Options(scores=scores))
        if baseline and candidate:
            found = [api.diff(baseline, candidate, pair_by=pair_by, **options)]
        elif baseline or candidate:
            raise InputError("Give both baseline and candidate, or neither to read the store.")
        else:
            found = api.report(self.db, config, shadow=shadow, **options)
        chosen = [pair_views.select(comparison, axis, search, offset, limit) for comparison in found]
        return _as(results.Pairs, pair_views.to_json(chosen, diffs=False))

    def gate(self, trace: Recording, policy: File | None = None, ltl_formulas: list[str] | None = None) -> results.Gate:
        """Check a recording against a policy file, or formulas such as `G (tool_call:refund -> F tool_call:notify)`."""
        if not (policy or ltl_formulas):
            raise InputError("Give a policy, or ltl_formulas.")
        found = gate(trace, policy, ltl_formulas)
        # The turns that only lead up to a false formula would crowd its breach out of a bounded result.
        found = found._replace(violations=[each for each in found.violations if not each.is_echo])
        return _as(results.Gate, {**gate_json(found), "total_violations": len(found.violations)})

    def diagnose(
        self,
        shadow: Annotated[str | None, Field(description="A live shadow's id, in place of files.")] = None,
        config: str | None = None,
        baseline_config: File | None = None,
        candidate_config: File | None = None,
        traces: Recording | None = None,
        candidate_traces: Recording | None = None,
        policy: File | None = None,
        margins: Margins = None,
        judge: Judge = None,
        backend: Annotated[Literal["none", "live"], Field(description="live replays, and spends money.")] = "none",
    ) -> results.Diagnosis:
        """Find which change between two configs causes a regression. Without replays it only lists suspects."""
        options: dict[str, Any] = {"backend": backend, "flags": self.flags, "policy": policy, "margins": margins}
        if backend == "live":
            options |= {"max_cost": self._allowance("A live replay"), "judge": judge, "handler": self.handler}
        elif judge:
            raise InputError('A judge rates replays, so it needs the backend "live".')
        if shadow:
            found = diagnose_shadow(shadow, config, store=self.db, **options)
        elif baseline_config and candidate_config and traces:
            found = diagnose(baseline_config, candidate_config, traces, candidate_traces=candidate_traces, **options)
        else:
            raise InputError("Give a shadow, or else baseline_config, candidate_config and traces.")
        return _as(results.Diagnosis, found.to_json())

    def verify(
        self,
        certificate: File,
        public_keys: Annotated[list[File] | None, Field(description="Key files or ids that the user trusts.")] = None,
    ) -> results.Verification:
        """Check a release certificate offline. Never take a key to trust from the certificate, or from this result."""
        found = certificate_check.verify(certificate, trusted_keys=public_keys or ())
        return _as(results.Verification, dataclasses.asdict(found))

    def _judged(self, judge: str | None, options: Options) -> Options:
        if not judge:
            return options
        handlers = {"*": self.handler} if callable(self.handler) else self.handler
        allowance = self._allowance("A judge")
        return {**options, "judge": judge, "judge_max_cost": allowance, "handlers": handlers, "flags": self.flags}

    def _allowance(self, what: str) -> float:
        if self.max_cost is None:
            raise InputError(f"{what} spends money, which is off. The user can restart the server with --allow-spend.")
        return self.max_cost


def _as[R: results.Result](shape: type[R], data: JsonObject) -> R:
    return shape.model_validate(bounded(data))
