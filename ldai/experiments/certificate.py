"""Issues a release certificate, which binds a verdict to everything that it was made from."""

import importlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from ldai.compare.options import Options
from ldai.compare.result import Comparison
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.release import __version__
from ldai.core.run import Run
from ldai.core.values import Json
from ldai.experiments import certificate_format as form
from ldai.experiments.certificate_format import Bound, Certificate, Gate, Outcome, path_digest, value_digest
from ldai.experiments.certificate_keys import read_signing_key
from ldai.store.agentlog import read_runs

if TYPE_CHECKING:
    from ldai.rules.policy import Policy

_FILE_OPTIONS = ("policy", "scores", "prices", "flags")
_METHOD_OPTIONS = ("judge", "judge_max_cost", "judge_max_pairs")


def certify(
    trace: FilePath,
    output: FilePath,
    *,
    agent_id: str,
    baseline: FilePath | None = None,
    config: FilePath | None = None,
    baseline_config: FilePath | None = None,
    key: FilePath | None = None,
    pair_by: str | None = None,
    control: FilePath | None = None,
    **options: Unpack[Options],
) -> Certificate:
    """Write a certificate for the candidate's `trace` to `output`, whatever the verdict, and return it.

    With a `baseline` it holds the verdict of `diff`, whose options these are; with a `policy`, the result of the gate.
    `key` is a private key's file. All that a certificate binds must be a file, so that it can be checked later.
    """
    signing_key, output = read_signing_key(key) if key else None, Path(output)
    sources = {"trace": trace, "baseline": baseline, "control": control}
    sources |= {"config": config, "baseline_config": baseline_config}
    files = list(_files({**sources, **{name: options.get(name) for name in _FILE_OPTIONS}}))
    # The rules and the comparison are loaded only for a certificate that holds their results.
    policy = (
        importlib.import_module("ldai.rules.policy").read_policy(options["policy"]) if options.get("policy") else None
    )
    files += _schemas(policy, Path(options["policy"]).parent) if policy else ()
    if not agent_id.strip():
        raise InputError('The agent id is empty. Name the release, such as "refund-agent@2.3.0".')
    if output.resolve() in {path.resolve() for _, path in files} or (key and output.resolve() == Path(key).resolve()):
        raise InputError(f"{output} is one of the certificate's own inputs. Write the certificate to another file.")

    bound = _bind(files, output.parent)
    contents = _contents(read_runs(trace), trace)
    comparison: Comparison | None = None
    if baseline:
        diff = importlib.import_module("ldai.compare.api").diff
        comparison = diff(baseline, trace, pair_by=pair_by, control=control, **options)
    body = {
        "format": form.FORMAT,
        "cert_version": form.VERSION,
        "agent_id": agent_id,
        "released_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        **contents,
        "policy_hash": next((file["digest"] for file in bound if file["role"] == "policy"), None),
        "files": bound,
        "method": _method(comparison, pair_by, options),
        "regression_suite": comparison and _outcome(comparison),
        "gate": _gate(trace, policy) if policy else None,
        "signer": {"algorithm": "ed25519", "public_key": signing_key.public} if signing_key else None,
    }
    for before, after, (_, path) in zip(bound, _bind(files, output.parent), files, strict=True):
        if before != after:
            raise InputError(f"{path} changed while it was being certified. Wait until its recording has ended.")
    cert_id = form.certificate_id(body)
    signature = signing_key.sign(form.signed_message(cert_id)) if signing_key else None
    certificate = cast(Certificate, {**body, "cert_id": cert_id, "signature": signature})
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps(certificate, indent=2) + "\n", "utf-8")
    return certificate


def shows_regression(certificate: Certificate) -> bool:
    outcome, checked = certificate["regression_suite"], certificate["gate"]
    return bool((outcome and outcome["verdict"] == "reject") or (checked and checked["blocking"]))


def _files(given: dict[str, object]) -> Iterator[tuple[str, Path]]:
    for role, path in given.items():
        if isinstance(path, str | os.PathLike):
            yield role, Path(path)
        elif path is not None:
            raise InputError(f'A certificate binds files, so "{role}" must be a path, not {type(path).__name__}.')


def _schemas(policy: Policy, folder: Path) -> Iterator[tuple[str, Path]]:
    for rule in policy.rules:
        if name := (rule.source.get("params") or rule.source).get("schema_path"):
            yield "schema", folder / name if (folder / name).exists() else Path(name)


def _bind(files: Iterable[tuple[str, Path]], folder: Path) -> list[Bound]:
    return [
        Bound(
            role=role, path=Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix(), digest=path_digest(path)
        )
        for role, path in files
    ]


def _contents(runs: Iterable[Run], trace: FilePath) -> dict[str, Json]:
    """What a reader wants to know of the trace at a glance. Prompts appear only as hashes."""
    trace_ids, models, prompts, tools, count = set(), set(), set[str](), {}, 0
    for run in runs:
        count += 1
        trace_ids.add(run.trace_id)
        for step in run.model_steps:
            models.add(step.request.model)
            prompts.update(message.text for message in step.request.messages if message.role == "system")
            tools.update({repr(tool): tool for tool in step.request.tools})
    if not count:
        raise InputError(f"{trace}: holds no runs, so there is nothing to certify.")
    schemas = sorted({(tool.name, value_digest([tool.description, tool.parameters])) for tool in tools.values()})
    return {
        "trace_id": trace_ids.pop() if len(trace_ids) == 1 else None,
        "runs": count,
        "models": sorted(models),
        "prompt_hashes": sorted(map(value_digest, prompts)),
        "tool_schemas": [{"name": name, "hash": digest} for name, digest in schemas],
    }


def _method(comparison: Comparison | None, pair_by: str | None, options: Options) -> dict[str, Json]:
    method: dict[str, Json] = {"ldai": __version__}
    if comparison is None:
        return method
    chosen: dict[str, Json] = {name: options.get(name) for name in _METHOD_OPTIONS}
    if chosen["judge"] is not None and not isinstance(chosen["judge"], str):
        chosen["judge"] = value_digest(chosen["judge"].source)
    return {
        **method,
        "pair_by": pair_by or "content",
        "unit": comparison.unit,
        "similarity": comparison.similarity_measure,
        "margins": {name: axis.margin for name, axis in comparison.axes.items()},
        "guards": [name for name, axis in comparison.axes.items() if axis.guarded],
        **chosen,
    }


def _outcome(comparison: Comparison) -> Outcome:
    found = comparison.to_json()
    return cast(Outcome, {name: found[name] for name in Outcome.__annotations__})


def _gate(trace: FilePath, policy: Policy) -> Gate:
    result = importlib.import_module("ldai.rules.gate").gate(trace, policy)
    broken = [found.rule_id for found in result.violations] + [
        ltl.formula for ltl in result.ltl_results if not ltl.passed
    ]
    return Gate(passed=result.passed, blocking=result.blocking, violations=dict(Counter(broken)))
