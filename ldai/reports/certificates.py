"""A certificate, and the check of one, as terminal text."""

from ldai.experiments.certificate_check import Verification
from ldai.experiments.certificate_format import Certificate
from ldai.experiments.certificate_keys import key_id
from ldai.reports.text import one_line

_STANDING = {
    "unsigned": "UNSIGNED: its hashes match, but anyone could have written it.",
    "unknown_key": "UNKNOWN SIGNER: its hashes match, but anyone could have signed it. Name the key with --public-key.",
    "trusted_key": "TRUSTED: its hashes match, and it is signed by a key that you named.",
}
_NO_VERDICT = "none: no baseline was given"


def issued(certificate: Certificate, path: object) -> str:
    outcome, gate, signer = certificate["regression_suite"], certificate["gate"], certificate["signer"]
    broken = ", ".join(f"{rule} ({count:,})" for rule, count in gate["violations"].items()) if gate else ""
    return _lines(
        f"Wrote {path}",
        ("agent", certificate["agent_id"]),
        ("verdict", f"{outcome['verdict']}: {outcome['reason']}" if outcome else _NO_VERDICT),
        ("policy", gate and ("passed" if gate["passed"] else f"broken: {broken}")),
        ("binds", ", ".join(file["role"] for file in certificate["files"])),
        ("signer", key_id(signer["public_key"]) if signer else "none: sign with --key FILE"),
        ("id", certificate["cert_id"]),
    )


def checked(result: Verification) -> str:
    problems = [("problem", problem) for problem in result.problems]
    if result.cert_id is None:
        return _lines("FAILED", *problems)
    skipped = " Files marked skipped were not checked." * any(file.state == "skipped" for file in result.files)
    return _lines(
        _STANDING[result.signature] + skipped if result.valid else "FAILED",
        *problems,
        ("agent", f"{result.agent_id}, issued {result.released_at}"),
        ("verdict", f"{result.verdict}: {result.reason}" if result.verdict else _NO_VERDICT),
        ("policy", None if result.policy_passed is None else "passed" if result.policy_passed else "broken"),
        ("signer", result.key_id),
        *((file.state, f"{file.role}: {file.path}") for file in result.files),
        ("id", result.cert_id),
    )


def _lines(title: str, *fields: tuple[str, object]) -> str:
    return "\n".join([title, *(f"  {name:<10} {one_line(str(value), 1_000)}" for name, value in fields if value)])
