"""Content Credentials (C2PA). No address that a file names is ever opened."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import c2pa

from forensics_base.errors import UsageError, cause
from forensics_base.locations import PathLike
from forensics_core.provenance.metadata import PART, generator_in_source_type, shortened

State = Literal["none", "intact", "altered", "invalid", "remote"]

# By default the library fetches manifests, revocation lists and identities.
_OFFLINE = {
    "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False},
    "core": {"allowed_network_hosts": [], "decode_identity_assertions": False},
}
_UNTRUSTED = "signingCredential.untrusted"
_CONTENT_CHANGED = re.compile(r"assertion\.(data|bmff|boxes|collection)Hash\.mismatch")
_FAULTS = {
    "claimSignature.mismatch": "the signature does not match",
    "signingCredential.expired": "the signer's certificate has expired",
    "signingCredential.invalid": "the signer's certificate is not valid",
    "signingCredential.ocsp.revoked": "the signer's certificate was revoked",
    "assertion.hashedURI.mismatch": "a statement in them was changed",
}
_NO_EDITS = {
    f"c2pa.{name}" for name in ("created", "opened", "converted", "published", "repackaged", "transcoded")
}
_MOST_CHARACTERS, _MOST_STEPS = 8 * 10**6, 20


@dataclass(frozen=True)
class Credentials:
    state: State
    detail: str = ""  # why they are invalid, or where they are
    trusted: bool = False
    generated: str | None = None  # what they say that a generator made
    steps: list[dict[str, str]] = field(default_factory=list)  # a signing each, the last one first
    edits: list[str] = field(default_factory=list)  # that any of them records


class CredentialsReader:
    def __init__(self, trust: PathLike | None = None) -> None:
        """`trust` is a PEM file of authorities. Raises `UsageError`."""
        self.has_list, anchors = trust is not None, {}
        if trust is not None:
            from cryptography import x509  # slow to import

            try:
                x509.load_pem_x509_certificates((text := Path(trust).read_text("utf-8", "ignore")).encode())
            except (OSError, ValueError) as error:
                why = cause(error) if isinstance(error, OSError) else "it is no PEM file of certificates"
                raise UsageError(f"--trust={trust} cannot be read: {why}.") from error
            anchors = {"trust": {"trust_anchors": text}}
        self._context = c2pa.Context.from_dict(_OFFLINE | anchors)

    def __call__(self, path: PathLike) -> Credentials:
        try:
            # A stream, since with a path it would go by the ending, and look for a file beside it.
            with open(path, "rb") as file, c2pa.Reader(None, file, context=self._context) as reader:
                text = reader.json()
        except (c2pa.C2paError.ManifestNotFound, c2pa.C2paError.NotSupported):
            return Credentials("none")
        except c2pa.C2paError as error:
            if str(error).startswith("Remote"):
                return Credentials("remote", shortened(str(error).rpartition(" url ")[2]))
            # Its parsers are stricter than decoders, and a flaw in an unsigned file is no broken signature.
            return (
                Credentials("invalid", shortened(str(error), 200))
                if _is_marked(path)
                else Credentials("none")
            )
        if len(text) > _MOST_CHARACTERS:
            return Credentials(
                "invalid", f"they are larger than {_MOST_CHARACTERS // 10**6} MB, which is the limit"
            )
        return _judged(json.loads(text))


def _is_marked(path: PathLike) -> bool:
    """Whether it has the label of a manifest store."""
    with open(path, "rb") as file:
        end = b""
        while block := file.read(2**20):
            if b"jumdc2pa" in end + block:
                return True
            end = block[-8:]
    return False


def _judged(store: dict[str, Any]) -> Credentials:
    """From the status codes: the library's "Invalid" does not mean altered, nor its "Valid" trusted."""
    results = store.get("validation_results", {})
    own, earlier = results.get("activeManifest", {}), results.get("ingredientDeltas", [])
    passed, failed = ({each["code"] for each in own.get(key, [])} for key in ("success", "failure"))
    changed = set(filter(_CONTENT_CHANGED.fullmatch, failed))
    failed |= {each["code"] for delta in earlier for each in delta["validationDeltas"].get("failure", [])}
    faults = sorted(_FAULTS.get(code, code) for code in failed - changed - {_UNTRUSTED})
    if not faults and "claimSignature.validated" not in passed:
        faults = ["no signature could be checked"]

    active, manifests = store.get("active_manifest"), store.get("manifests", {})
    labels = sorted(reversed(manifests), key=lambda label: label != active)
    actions = [action for label in labels for action in _actions(manifests[label])]
    said = {label: _generated(manifests[label]) for label in labels}
    return Credentials(
        "invalid" if faults else "altered" if changed else "intact",
        "; ".join(faults),
        # Anyone can copy a trusted certificate into a file, but not sign with it.
        {"signingCredential.trusted", "claimSignature.validated"} <= passed,
        said.get(active) or (PART if any(said.values()) else None),
        [_step(manifests[label]) for label in labels[:_MOST_STEPS]],
        list(dict.fromkeys(_name(each) for each in actions if each["action"] not in _NO_EDITS))[:_MOST_STEPS],
    )


def _generated(manifest: dict[str, Any]) -> str | None:
    origins = [action for action in _actions(manifest) if action["action"] == "c2pa.created"]
    anywhere = generator_in_source_type(json.dumps(manifest))  # as in an edit, or in an ingredient
    return generator_in_source_type(json.dumps(origins)) or (anywhere and PART)


def _step(manifest: dict[str, Any]) -> dict[str, str]:
    signature = manifest.get("signature_info", {})
    programs = manifest.get("claim_generator_info") or [manifest.get("claim_generator", "")]
    fields = {
        "Signed by": [signature.get("issuer"), signature.get("common_name")],
        "Signed at": [signature.get("time")],
        "Signed with": map(_program, programs),
        "What was done": map(_described, _actions(manifest)),
        "Made from": [
            each.get("title") or "a file without a name" for each in manifest.get("ingredients", [])
        ],
    }
    joined = {label: "; ".join(dict.fromkeys(filter(None, values))) for label, values in fields.items()}
    return {label: shortened(text) for label, text in joined.items() if text}


def _actions(manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for assertion in manifest.get("assertions", []):
        if assertion["label"].startswith("c2pa.actions"):
            yield from assertion["data"].get("actions", [])


def _name(action: dict[str, Any]) -> str:
    name = shortened(action["action"].removeprefix("c2pa.").replace("_", " "), 60)
    return "another file placed in it" if name == "placed" else name


def _described(action: dict[str, Any]) -> str:
    source = str(action.get("digitalSourceType", "")).rpartition("/")[2]
    about = ", ".join(filter(None, (_program(action.get("softwareAgent", "")), source)))
    return _name(action) + f" ({about})" * bool(about)


def _program(agent: str | dict[str, Any]) -> str:
    return (
        agent if isinstance(agent, str) else f"{agent.get('name', '')} {agent.get('version') or ''}".strip()
    )
