"""`ldai certify` and `ldai verify-cert`."""

import dataclasses
import importlib
import json
import os
from pathlib import Path
from typing import Annotated, Any

import click

from ldai.cli.comparison_options import Control, PairBy, comparison_options, gathers, with_progress
from ldai.cli.options import AsJson
from ldai.cli.signatures import Argument, Option
from ldai.compare.options import Options
from ldai.core.errors import InputError
from ldai.experiments.certificate_check import verify
from ldai.experiments.certificate_keys import new_key
from ldai.reports import certificates


def _file(help: str, *names: str) -> Any:
    return Option(*names, metavar="FILE", help=help)


def _new_key(_context: click.Context, _option: click.Parameter, path: Path | None) -> None:
    if path:
        made = new_key(path)
        print(f"Wrote {path}, which signs: keep it secret.\nWrote {path}.pub, which verifies. Its id is {made}")
        raise SystemExit


@gathers("options", comparison_options)
def certify(
    options: Options,
    trace: Annotated[Path, Argument(metavar="TRACE", help="The release's .agentlog file, or a folder of them.")],
    agent_id: Annotated[str, Option(metavar="ID", help="The release's name, such as refund-agent@2.3.0.")],
    output: Annotated[Path, _file("Where to write the certificate.", "--output", "-o")],
    baseline: Annotated[Path | None, _file("The recording to compare with, for a verdict.")] = None,
    config: Annotated[Path | None, _file("The release's config.", "--config", "--candidate-config")] = None,
    baseline_config: Annotated[Path | None, _file("The baseline's config.")] = None,
    key: Annotated[Path | None, _file("Sign with this private key.")] = None,
    sign: Annotated[bool, Option("--sign", help="Sign with the key file that LDAI_SIGNING_KEY names.")] = False,
    _: Annotated[
        Path | None,
        Option("--new-key", metavar="FILE", callback=_new_key, is_eager=True, help="Make a key, and exit."),
    ] = None,
    pair_by: PairBy = None,
    control: Control = None,
    as_json: AsJson = False,
) -> None:
    """Write a certificate that binds the traces, configs, policy, method and verdict by hash.

    It is written whatever the verdict. Exits 1 if that is reject, or if the trace breaks the policy.
    """
    signing_key = key or (os.environ.get("LDAI_SIGNING_KEY") if sign else None)
    if sign and not signing_key:
        raise InputError('--sign needs --key FILE or LDAI_SIGNING_KEY. "ldai certify --new-key FILE" makes a key.')
    # Verifying does not pay for the comparison's imports.
    issuer = importlib.import_module("ldai.experiments.certificate")
    files = {"baseline": baseline, "config": config, "baseline_config": baseline_config, "key": signing_key}
    with with_progress(options) as watched:
        certificate = issuer.certify(
            trace, output, agent_id=agent_id, pair_by=pair_by, control=control, **files, **watched
        )
    print(json.dumps(certificate, indent=2) if as_json else certificates.issued(certificate, output))
    raise SystemExit(issuer.shows_regression(certificate))


def verify_cert(
    certificate: Annotated[Path, Argument(metavar="CERTIFICATE")],
    keys: Annotated[
        list[str] | None,
        Option(
            "--public-key", "--cert-identity", metavar="FILE|ID", help="A key that you trust. One must have signed it."
        ),
    ] = None,
    verify_signature: Annotated[bool, Option("--verify-signature", hidden=True)] = False,
    require_promote: Annotated[bool, Option("--require-promote", help="Fail on any other verdict.")] = False,
    root: Annotated[Path | None, Option(metavar="DIR", help="Find bound files as if it were here.")] = None,
    trace: Annotated[Path | None, _file("Where the trace is now.")] = None,
    baseline: Annotated[Path | None, _file("Where the baseline is now.")] = None,
    config: Annotated[Path | None, _file("Where the config is now.", "--config", "--candidate-config")] = None,
    baseline_config: Annotated[Path | None, _file("Where the baseline's config is now.")] = None,
    policy: Annotated[Path | None, _file("Where the policy is now.")] = None,
    no_files: Annotated[bool, Option("--no-files", help="Check only the files that you name here.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a certificate offline: its own hash, each file that it binds, and its signature. Exits 1 if any fails."""
    if verify_signature and not keys:
        raise InputError("--verify-signature needs the signer's key, since anyone can sign: --public-key FILE.pub.")
    moved = {
        "trace": trace,
        "baseline": baseline,
        "config": config,
        "baseline_config": baseline_config,
        "policy": policy,
    }
    result = verify(
        certificate,
        trusted_keys=keys or (),
        moved=moved,
        root=root,
        check_files=not no_files,
        require_promote=require_promote,
    )
    print(json.dumps(dataclasses.asdict(result), indent=2) if as_json else certificates.checked(result))
    raise SystemExit(not result.valid)
