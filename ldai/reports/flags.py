"""Shows a flags file's mistakes, an evaluation, a list of shadows and the doctor's findings, as text or JSON."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ldai.core.wording import counted
from ldai.flags.entries import Entry, written_end
from ldai.reports.text import one_line, printable

if TYPE_CHECKING:
    from ldai.client.doctor import Finding
    from ldai.flags.check import Checked
    from ldai.flags.explain import Explanation


def _json(value: Any) -> str:
    return json.dumps(value, indent=2)


def _text(lines: Sequence[str]) -> str:
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def checked(result: Checked, as_json: bool) -> str:
    if as_json:
        problems = [problem._asdict() for problem in result.problems]
        return _json({"ok": not problems, **result._asdict(), "problems": problems})
    if not result.problems:
        return _text([f"{result.file}: ok ({counted(result.configs, 'config')}, {counted(result.shadows, 'shadow')})"])
    lines = [problem.described(result.file) for problem in result.problems]
    effect = "A client still loads the file." if result.loads else "A client refuses the file as it is."
    return _text([*lines, f"{counted(len(lines), 'mistake')}. {effect}"])


def explanation(result: Explanation, as_json: bool) -> str:
    if as_json:
        return _json({**result._asdict(), "shadows": [choice._asdict() for choice in result.shadows]})
    served = (
        f"nothing: {result.problem}" if result.problem else f"{result.variation} ({result.provider} {result.model})"
    )
    lines = [f"Config   {result.config}", f"Context  {result.context}", f"Serves   {served}", f"Because  {result.why}"]
    for choice in result.shadows:
        candidate = f" ({choice.variation})" if choice.variation else ""
        lines.append(f"Shadow   {choice.id}{candidate} {'runs' if choice.sampled else 'does not run'}: {choice.why}")
    if not result.shadows and not result.problem:
        lines.append(f'Shadow   none is listed for "{result.rule}"' if result.rule else "Shadow   none")
    return _text(lines)


def _fields(entry: Entry) -> dict[str, Any]:
    fields = {name: value for name, value in entry._asdict().items() if name not in ("at", "ends_at")}
    expired = entry.ends_at is not None and entry.ends_at <= time.time() * 1000
    return fields | {"until": written_end(entry.ends_at), "expired": expired}


def _share(entry: Entry) -> str:
    return "?" if entry.rate is None else f"{entry.rate * 100:.4g}%"


def shadows(path: Path, entries: Sequence[Entry], as_json: bool) -> str:
    if as_json:
        return _json({"file": str(path), "shadows": [_fields(entry) for entry in entries]})
    if not entries:
        return _text([f"{path} lists no shadows. Start one with `ldai shadow add`."])
    rows = [["ID", "CONFIG", "CANDIDATE", "BESIDE", "RULE", "RATE", "TOOLS", "UNTIL"]]
    for entry in entries:
        fields = _fields(entry)
        until = (fields["until"] or "no end") + (" (expired)" if fields["expired"] else "")
        limits = [entry.primary or "any", entry.rule or "any", _share(entry), entry.tools or "default", until]
        rows.append([one_line(cell, 200) for cell in (entry.id, entry.config, entry.variation, *limits)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return _text(["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows])


def added(path: Path, entry: Entry, usual_pairs: str, as_json: bool) -> str:
    if as_json:
        return _json({"file": str(path), "added": _fields(entry), "usual_pairs": usual_pairs})
    where = {None: "", "fallthrough": " that match no rule"}.get(entry.rule, f' that match the rule "{entry.rule}"')
    until = f"until {end}" if (end := written_end(entry.ends_at)) else "until you stop it"
    return _text(
        [
            f'Added the shadow "{entry.id}" to {path}.',
            f'"{entry.variation}" runs beside "{entry.config}" for {_share(entry)} of contexts{where}, {until}.',
            usual_pairs,
            "Follow it with `ldai report`, and end it with `ldai shadow stop`.",
        ]
    )


def stopped(path: Path, entries: Sequence[Entry], as_json: bool) -> str:
    if as_json:
        return _json({"file": str(path), "stopped": [_fields(entry) for entry in entries]})
    return _text(
        list(dict.fromkeys(f'Stopped the shadow "{each.id}" of "{each.config}" in {path}.' for each in entries))
    )


def findings(found: Sequence[Finding], as_json: bool) -> str:
    failed, warned = (sum(finding.status == status for finding in found) for status in ("fail", "warn"))
    if as_json:
        return _json({"ok": not failed, "checks": [finding._asdict() for finding in found]})
    lines = []
    for status, area, message, fix in found:
        lines += [f"{status:<5} {area:<8} {message}", *([f"{'':<14} Fix: {fix}"] if fix else [])]
    return _text([*lines, f"{counted(failed, 'failure')}, {counted(warned, 'warning')}."])
