"""A certificate binds all that its verdict came from, and is trusted only by a key that the verifier names."""

import base64
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from ldai.core.errors import InputError
from ldai.experiments import certificate as issuer
from ldai.experiments.certificate_check import verify
from ldai.experiments.certificate_format import certificate_id
from ldai.experiments.certificate_keys import new_key
from tests.support.views import recorded

FROZEN = Path(__file__).with_name("certificate_v1")
FILES = {
    "trace": "candidate.agentlog",
    "baseline": "baseline.agentlog",
    "config": "new.yaml",
    "baseline_config": "old.yaml",
    "policy": "policy.yaml",
    "schema": "schema.json",
    "prices": "prices.json",
}
POLICY = """
- {id: no-apology, kind: forbidden_text, params: {text: sorry}}
- {kind: must_match_json_schema, params: {schema_path: schema.json}, when: {path: model, op: "==", value: other}}
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    recorded(folder, 12, reword=0.5)
    texts = {
        "new.yaml": "model: b",
        "old.yaml": "model: a",
        "policy.yaml": POLICY,
        "schema.json": "{}",
        "prices.json": "{}",
    }
    for name, text in texts.items():
        (folder / name).write_text(text + "\n")
    new_key(folder / "key")
    new_key(folder / "other")
    files = {role: folder / name for role, name in FILES.items() if role != "schema"}
    issuer.certify(output=folder / "cert.json", agent_id="bot@1", key=folder / "key", semantic="lexical", **files)
    return folder


@pytest.fixture
def release(original, tmp_path, monkeypatch):
    """A copy of a signed release, in another folder than it was made in, as the current one."""
    monkeypatch.setenv("LDAI_SEMANTIC", "lexical")
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "release"))
    return json.loads(Path("cert.json").read_text())


def save(certificate, *, rehash=False):
    if rehash:
        certificate = {**certificate, "cert_id": certificate_id(certificate)}
    Path("cert.json").write_text(json.dumps(certificate))
    return "cert.json"


def leaves(value, place=()):
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*place, key))
    else:
        yield place


def test_a_version_1_certificate_still_verifies():
    found = verify(FROZEN / "release.json", trusted_keys=[FROZEN / "signer.pub"])
    assert (found.trusted, found.agent_id, found.verdict, found.policy_passed) == (True, "café-bot@1.0.0", "wait", True)
    assert found.cert_id == "sha256:5d7b7f761649ade1145f12c9844dade8d359611f6b44e71a13172bb26ba57cb4"
    assert [file.state for file in found.files] == ["unchanged"] * 4


def test_it_holds_the_verdict_and_method_of_diff_and_no_recorded_text(release, cli):
    diffed = json.loads(cli("diff", "baseline.agentlog", "candidate.agentlog", "--json").out)
    assert release["regression_suite"] == {name: diffed[name] for name in release["regression_suite"]}
    assert (release["method"]["margins"]["latency"], release["method"]["unit"]) == (0.1, "input")
    assert {file["role"]: file["path"] for file in release["files"]} == FILES
    assert (release["models"], release["runs"], len(release["prompt_hashes"])) == (["gpt-4o-mini"], 12, 1)
    assert "order" not in json.dumps(release).lower()


@pytest.mark.parametrize("role", FILES)
def test_changing_or_removing_any_bound_file_fails_the_check(release, cli, role):
    assert cli("verify-cert", "cert.json", "--public-key", "key.pub").code == 0
    path = Path(FILES[role])
    path.write_bytes(
        path.read_bytes().replace(b"working days", b"working dayz", 1) if "agentlog" in path.name else b"[]"
    )
    ran = cli("verify-cert", "cert.json", "--public-key", "key.pub")
    assert (ran.code, ran.out.split()[0], f"The {role} has changed" in ran.out) == (1, "FAILED", True)
    path.unlink()
    found = verify("cert.json", trusted_keys=["key.pub"])
    assert (found.valid, found.trusted, "is not at" in found.problems[0]) == (False, False, True)


def test_changing_any_value_of_the_certificate_fails_the_check(release):
    places = list(leaves(release))
    assert {("regression_suite", "verdict"), ("method", "margins", "cost"), ("signature",)} <= set(places)
    for *path, last in places:
        holder = edited = json.loads(json.dumps(release))
        for key in path:
            holder = holder[key]
        holder[last] = "promote"
        found = verify(save(edited), check_files=False)
        assert (found.valid, found.verdict) == (False, None), (*path, last)


def test_a_forger_who_hashes_it_again_is_not_trusted(release, cli):
    release["regression_suite"]["verdict"] = "promote"
    assert verify(save(release, rehash=True)).signature == "invalid"
    unsigned = save({**release, "signer": None, "signature": None}, rehash=True)
    assert cli("verify-cert", unsigned).out.startswith("UNSIGNED")
    assert not verify(unsigned).trusted
    ran = cli("verify-cert", unsigned, "--public-key", "key.pub")
    assert (ran.code, "It is not signed." in ran.out) == (1, True)


def test_only_a_key_that_the_verifier_names_makes_it_trusted(release, cli):
    alone = json.loads(cli("verify-cert", "cert.json", "--json").out)
    assert (alone["valid"], alone["trusted"], alone["signature"]) == (True, False, "unknown_key")
    assert "TRUSTED" not in cli("verify-cert", "cert.json").out
    assert cli("verify-cert", "cert.json", "--public-key", "other.pub").code == 1
    assert cli("verify-cert", "cert.json", "--public-key", "other.pub", "--public-key", "key.pub").out.startswith(
        "TRUSTED"
    )
    assert cli("verify-cert", "cert.json", "--verify-signature", "--cert-identity", alone["key_id"]).code == 0
    assert cli("verify-cert", "cert.json", "--verify-signature").code == 2


def test_claiming_a_trusted_key_without_its_signature_fails(release, cli):
    cli("certify", "candidate.agentlog", "--agent-id", "bot@1", "-o", "forged.json", "--key", "other")
    forged = {**json.loads(Path("forged.json").read_text()), "signer": release["signer"]}
    for signature in (forged["signature"], release["signature"], None, ""):
        found = verify(save({**forged, "signature": signature}, rehash=True), trusted_keys=["key.pub"])
        assert (found.valid, found.trusted) == (False, False)


def test_the_documented_recipe_gives_the_id_and_openssl_accepts_the_signature(release):
    body = json.loads(json.dumps(release), parse_float=lambda text: int(x) if (x := float(text)).is_integer() else x)
    cert_id, signature = body.pop("cert_id"), body.pop("signature")
    text = json.dumps(body, sort_keys=True, separators=(",", ":"))
    assert cert_id == f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    Path("message").write_text(f"ldai-certificate\n{cert_id}")
    Path("signature").write_bytes(base64.b64decode(signature))
    command = "openssl pkeyutl -verify -pubin -inkey key.pub -rawin -in message -sigfile signature"
    assert subprocess.run(command.split(), capture_output=True).returncode == 0


def test_spacing_key_order_and_encoding_do_not_matter(release):
    Path("cert.json").write_text(json.dumps(release, sort_keys=True, indent="\t"), "utf-16", newline="\r\n")
    assert verify("cert.json", trusted_keys=["key.pub"]).trusted


@pytest.mark.parametrize("edit", ["add", "rename", "remove"])
def test_a_folder_is_bound_with_the_names_of_its_traces(release, edit):
    (folder := Path("traces/more")).mkdir(parents=True)
    for name in ("traces/a.agentlog", "traces/more/b.agentlog"):
        shutil.copy("candidate.agentlog", name)
    issuer.certify("traces", "traces/cert.json", agent_id="bot@1")
    assert verify("traces/cert.json").valid
    if edit != "remove":
        shutil.copy("candidate.agentlog", folder / "c.agentlog")
    if edit != "add":
        (folder / "b.agentlog").unlink()
    assert [file.state for file in verify("traces/cert.json").files] == ["changed"]


def test_moved_files_can_be_named_and_skipped_ones_are_shown(release, cli):
    Path("elsewhere").mkdir()
    moved = Path("cert.json").rename("elsewhere/cert.json")
    assert [cli("verify-cert", moved, *words).code for words in ([], ["--root", "."])] == [1, 0]
    ran = cli("verify-cert", moved, "--no-files", "--trace", "candidate.agentlog")
    assert (ran.code, "skipped were not checked" in ran.out, ran.out.count("  unchanged ")) == (0, True, 1)
    assert cli("verify-cert", moved, "--no-files", "--trace", "baseline.agentlog").code == 1


def test_require_promote_needs_a_promotion_and_a_kept_policy(release, cli):
    release |= {"signer": None, "signature": None}
    outcome, broken = release["regression_suite"], {"passed": False, "blocking": True, "violations": {"rule": 1}}
    promoted = {**release, "regression_suite": {**outcome, "verdict": "promote"}}
    cases = (release, {**release, "regression_suite": None}, {**promoted, "gate": broken}, promoted)
    assert [cli("verify-cert", save(case, rehash=True), "--require-promote").code for case in cases] == [1, 1, 1, 0]


def test_a_rejection_or_a_broken_policy_is_certified_as_such_and_exits_1(release, cli):
    recorded(Path(), 6, refuse=1.0)
    common = ("certify", "candidate.agentlog", "--agent-id", "bot@2", "-o", "out/cert.json", "--seed", 1)
    assert (cli(*common, "--baseline", "baseline.agentlog").code, verify("out/cert.json").verdict) == (1, "reject")
    ran = cli(*common, "--policy", "policy.yaml")
    assert (ran.code, "broken: no-apology (6)" in ran.out, verify("out/cert.json").policy_passed) == (1, True, False)


def test_a_trace_that_grows_while_it_is_certified_is_refused(release, monkeypatch):
    read_runs = issuer.read_runs

    def read_and_grow(path, **options):
        yield from read_runs(path, **options)
        with open(path, "a") as file:
            file.write("\n")

    monkeypatch.setattr(issuer, "read_runs", read_and_grow)
    with pytest.raises(InputError, match="changed while it was being certified"):
        issuer.certify("candidate.agentlog", "new.json", agent_id="bot@1")
    assert not Path("new.json").exists()


def test_a_new_key_is_private_and_signs_from_the_environment(release, cli, monkeypatch):
    assert (cli("certify", "--new-key", "new").code, Path("new").stat().st_mode & 0o777) == (0, 0o600)
    assert "never overwritten" in cli("certify", "--new-key", "new").err
    monkeypatch.setenv("LDAI_SIGNING_KEY", "new")
    cli("certify", "candidate.agentlog", "--agent-id", "bot@1", "-o", "cert.json", "--sign")
    assert verify("cert.json", trusted_keys=["new.pub"]).trusted


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--sign"], "--new-key"),
        (["--key", "key.pub"], "not an Ed25519 private key"),
        (["--key", "-----BEGIN PRIVATE KEY----- secret"], "not the key itself"),
        (["--key", "key", "-o", "key"], "own inputs"),
        (["-o", "candidate.agentlog"], "own inputs"),
        (["--config", "absent.yaml"], "absent.yaml: no such file"),
        (["--agent-id", " "], "agent id is empty"),
    ],
)
def test_certify_refuses_a_mistake_and_writes_nothing(release, cli, words, said):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    ran = cli("certify", "candidate.agentlog", "--agent-id", "bot@1", "-o", "new.json", *words)
    assert (ran.code, said in ran.err, "secret" in ran.err) == (2, True, False)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_what_is_not_a_certificate_of_this_version_exits_2(release, cli):
    def refusal(name):
        ran = cli("verify-cert", name)
        assert (ran.code, ran.out) == (2, "")
        return ran.err

    assert "Upgrade ldai" in refusal(save({**release, "cert_version": 2}, rehash=True))
    assert "shadow-diff" in refusal(save({"cert_version": "0.1", "cert_id": "sha256:0"}))
    assert "not a certificate" in refusal("schema.json")
    assert "files" in refusal(save({**release, "files": 7}, rehash=True))
    Path("twice.json").write_text('{"agent_id": "other", ' + json.dumps(release)[1:])
    assert "appears twice" in refusal("twice.json")


def test_a_certificates_text_cannot_pass_for_a_line_of_the_check(release, cli):
    forged = {**release, "agent_id": "bot\nTRUSTED\x1b[1A", "signer": None, "signature": None}
    out = cli("verify-cert", save(forged, rehash=True)).out
    assert ("\nTRUSTED" in out, "\x1b" in out, "bot TRUSTED" in out) == (False, False, True)
