"""Reads and judges Content Credentials (C2PA). No address that a file names is ever opened."""

import dataclasses
import glob
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import c2pa

from forensics_base.errors import UsageError, cause
from forensics_base.locations import PathLike
from forensics_core.provenance.fields import Field, shortened
from forensics_core.provenance.generators import EITHER, PART, PART_SOURCE, WHOLE, WHOLE_SOURCE
from input_pipeline.media.files import sidecar_of
from input_pipeline.media.stripping import (
    JPEG_START,
    PICTURE_MARKERS,
    PNG_START,
    jpeg_segments,
    mapped,
    png_chunks,
)

State = Literal["none", "intact", "altered", "invalid", "remote"]
_Json = Mapping[str, Any]

# By default the library fetches manifests, revocation lists and identities.
_OFFLINE = {
    "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False},
    "core": {"allowed_network_hosts": [], "decode_identity_assertions": False},
}
# The library refuses certificates that have only these purposes: signing documents, and the C2PA's and
# Microsoft's own.
_PURPOSES = "1.3.6.1.5.5.7.3.36", "1.3.6.1.4.1.62558.2.1", "1.3.6.1.4.1.311.76.59.1.9"
_MOST_BYTES, _MOST_CHARACTERS, _MOST_STEPS = 100 * 10**6, 8 * 10**6, 20
_TOO_LARGE = "they are larger than {} MB, which is the limit"

# What each failure code means. The first pattern that fits decides, so an unknown code is a fault.
_FAILURES = (
    # These concern who signed and when, or need the network. None says that anything was changed.
    (r"signingCredential\.expired|claimSignature\.outsideValidity", "expired", ""),
    (r"signingCredential\.(untrusted|ocsp\.(unknown|skipped|inaccessible))", "harmless", ""),
    (r"(timeStamp|timeOfSigning|cawg)\..*", "harmless", ""),
    (r"\w+\.(inaccessible|unknownProvenance|unreferenced)", "harmless", ""),
    # The signer's program broke a rule of form, in a statement that its signature still covers.
    (r"assertion\.action\.(malformed|ingredientMismatch|softBindingMissing)", "form", ""),
    (r"assertion\.(ingredient|timestamp|cloud-data|external-reference)\.malformed", "form", ""),
    (r"assertion\.metadata\.disallowed|manifest\.multipleParents", "form", ""),
    (r"assertion\.\w+Hash\.(mismatch|unknownBox|missingPart|incorrectFileCount)", "changed", ""),
    (r"(ingredient\.)?claimSignature\.mismatch", "tampered", "the signature does not match"),
    (r"(\w+\.)?hashedURI\.mismatch|ingredient\.manifest\.mismatch", "tampered", "a statement was changed"),
    (r"assertion\.(undeclared|outsideManifest)", "tampered", "a statement was added"),
    (r"(assertion|claim|hashedURI|ingredient\.manifest)\.missing", "tampered", "a statement is missing"),
    (r"(ingredient\.)?claimSignature\.missing", "tampered", "the signature is missing"),
    (r"signingCredential\.(ocsp\.)?revoked", "tampered", "the signer's certificate was revoked"),
    (r"signingCredential\.invalid", "fault", "the signer's certificate is not valid"),
    (r"claim\.hardBindings\.missing|assertion\.\w+\.redacted", "fault", "a part that they need is missing"),
    (r"algorithm\.unsupported", "fault", "they use an unknown algorithm"),
)
# Actions that leave what the picture shows as it is.
_NO_EDIT = re.compile(
    r"c2pa\.(created|opened|converted|published|repackaged|transcoded|watermarked(\.\w+)?|edited\.metadata)"
)
_METADATA_LABELS = ("stds.exif", "stds.iptc", "stds.schema-org", "c2pa.metadata", "cawg.metadata")


class Signing(NamedTuple):
    """What one manifest says. The signer's own name and the ingredients' titles may be private."""

    organisation: str
    common_name: str
    time: str
    programs: list[str]
    actions: list[str]
    ingredients: list[str]


@dataclasses.dataclass
class Credentials:
    """What a file's credentials say, and how far they can be relied on."""

    state: State
    detail: str = ""  # why they are invalid, or where they are
    trusted: bool = False
    expired: bool = False  # The certificate has expired, and no trusted time stamp makes up for that.
    changed: bool = False  # The content is not what was signed. Invalid credentials can say so too.
    cautions: list[str] = dataclasses.field(default_factory=list)
    breaks: Sequence[str] = ()  # what is wrong with earlier steps
    generated: str | None = None  # one of `WHOLE`, `PART` and `EITHER`
    signings: Sequence[Signing] = ()  # the last one first
    edits: Sequence[str] = ()
    fields: Sequence[Field] = ()  # the metadata that they hold, and the programs that they name


class CredentialsReader:
    """Validates credentials offline, against the authorities in some PEM files."""

    def __init__(self, trust: Iterable[PathLike] = ()) -> None:
        """The files may list signers' authorities, time-stamp authorities or both. Raises `UsageError`."""
        lists = [{"trust_anchors": _read_list(path), "trust_kind": "manifest"} for path in trust]
        lists += [each | {"trust_kind": "tsa"} for each in lists]
        settings = {"trust_config": "\n".join(_PURPOSES), "anchors": lists}
        self._context = c2pa.Context.from_dict(_OFFLINE | {"trust": settings})

    def read(self, path: PathLike) -> Credentials:
        """Returns the credentials inside a file or, if it has none, those in a `.c2pa` file beside it."""
        found, sidecar = self._validate(path), sidecar_of(path)
        if not sidecar:
            return found
        if found.state not in ("none", "remote"):
            found.cautions.append("The .c2pa file beside it was not read, since it has its own.")
            return found
        beside = self._validate(path, sidecar)
        if beside.changed:  # x.c2pa is beside both x.jpg and x.png, and can be of only one
            namesakes = sidecar.parent.glob(f"{glob.escape(sidecar.stem)}.*")
            others = (other for other in namesakes if other.is_file() and other != sidecar)
            if any(self._validate(other, sidecar).state == "intact" for other in others):
                return found
        beside.cautions.append("Its credentials were read from the .c2pa file beside it.")
        return beside

    def _validate(self, path: PathLike, sidecar: Path | None = None) -> Credentials:
        if sidecar and sidecar.stat().st_size > _MOST_BYTES:
            return Credentials("invalid", _TOO_LARGE.format(_MOST_BYTES // 10**6))
        manifest = sidecar.read_bytes() if sidecar else None
        # The library detects most formats. With a sidecar it only hashes the others, so any hint will do.
        hint = "application/c2pa" if sidecar else None
        try:
            with open(path, "rb") as file, c2pa.Reader(hint, file, manifest, context=self._context) as reader:
                text = reader.json()
                if len(text) > _MOST_CHARACTERS:
                    return Credentials("invalid", _TOO_LARGE.format(_MOST_CHARACTERS // 10**6))
                if "active_manifest" not in (store := json.loads(text)):
                    return Credentials("invalid", "they hold no signed record")
                return _judge(store, _leaves_out_picture(json.loads(reader.detailed_json()), path))
        except c2pa.C2paError as error:
            if sidecar:
                return Credentials("invalid", "they cannot be read")
            if str(error).startswith("Remote"):
                return Credentials("remote", shortened(str(error).rpartition(" url ")[2]))
            if isinstance(error, c2pa.C2paError.ManifestNotFound | c2pa.C2paError.NotSupported):
                return Credentials("none")
            # Its parsers are stricter than decoders, and a flaw in an unsigned file is no broken signature.
            with mapped(path) as content:
                if content.find(b"jumdc2pa") < 0:
                    return Credentials("none")
            return Credentials("invalid", shortened(str(error), 200))


def _read_list(path: PathLike) -> str:
    from cryptography import x509  # it is slow to import

    try:
        text = Path(path).read_text("utf-8", "ignore")
        x509.load_pem_x509_certificates(text.encode())
    except (OSError, ValueError) as error:
        why = cause(error) if isinstance(error, OSError) else "it is no PEM file of certificates"
        raise UsageError(f"--trust={path} cannot be read: {why}.") from error
    # Lists that were joined may lack a line break between them.
    return "\n".join(re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text)) + "\n"


def _leaves_out_picture(details: _Json, path: PathLike) -> bool:
    """Returns whether the bytes that the last signature excludes hold some of the picture itself."""
    assertions = details["manifests"][details["active_manifest"]].get("assertion_store", {})
    ranges = assertions.get("c2pa.hash.data", {}).get("exclusions") or []
    excluded = [(each["start"], each["start"] + each["length"]) for each in ranges if each["length"]]
    if not excluded:
        return False
    with mapped(path) as content:
        if content[:2] == JPEG_START:
            picture = [(a, b) for marker, a, b in jpeg_segments(content) if marker in PICTURE_MARKERS]
        elif content[:4] == PNG_START:
            picture = [(a, b) for name, a, b in png_chunks(content) if name in (b"IDAT", b"PLTE")]
        else:  # In other formats, we can tell only whether almost nothing was signed.
            return len(content) - sum(end - start for start, end in excluded) < 32
    return any(start < b and a < end for start, end in excluded for a, b in picture)


def _failures(results: _Json) -> dict[str, list[str]]:
    """Sorts one manifest's failure codes by their meaning in `_FAILURES`, each as a phrase or as its code."""
    passed = {each["code"] for each in results.get("success", [])}
    sorted_out: dict[str, list[str]] = {}
    for code in sorted({each["code"] for each in results.get("failure", [])}):
        fits = ((meaning, phrase) for pattern, meaning, phrase in _FAILURES if re.fullmatch(pattern, code))
        meaning, phrase = next(fits, ("fault", ""))
        if code == "assertion.dataHash.mismatch" and "assertion.dataHash.match" in passed:
            meaning = "excluded"  # the hash is right, but leaves out more than the manifest
        sorted_out.setdefault(meaning, []).append(phrase or code)
    return sorted_out


def _judge(store: _Json, picture_left_out: bool) -> Credentials:
    """Judges by the status codes. The library's "Invalid" may be unaltered, and its "Valid" untrusted."""
    results = store.get("validation_results", {}).get("activeManifest", {})
    passed = {each["code"] for key in ("success", "informational") for each in results.get(key, [])}
    failed = _failures(results)
    changed = "changed" in failed
    faults = [*failed.get("tampered", []), *failed.get("fault", [])]
    if not faults and "claimSignature.validated" not in passed:
        faults.append("no signature could be checked")
    if not faults and not changed:
        if not any(code.endswith("Hash.match") for code in passed):
            faults.append("they could not be compared with the content")
        elif picture_left_out:
            faults.append("the signature leaves out the picture itself")
    state: State = "altered" if changed else "intact"
    cautions = []
    if not changed and ("excluded" in failed or any(c.endswith("ExclusionsPresent") for c in passed)):
        cautions.append(
            "The signature leaves out a part of the file, such as metadata, so that is unchecked."
        )
    if "form" in failed:
        cautions.append(f"The signer's program did not follow the standard ({', '.join(failed['form'])}).")

    active, by_label = store["active_manifest"], store["manifests"]
    manifests = [by_label[label] for label in sorted(reversed(by_label), key=lambda label: label != active)]
    edits = [_action_name(action) for each in manifests for action in _actions(each) if _is_edit(action)]
    return Credentials(
        "invalid" if faults else state,
        "; ".join(dict.fromkeys(faults)),
        # Anyone can copy a trusted certificate into a file, but not sign with it.
        trusted={"signingCredential.trusted", "claimSignature.validated"} <= passed,
        expired="expired" in failed,
        changed=changed,
        cautions=cautions,
        breaks=list(dict.fromkeys(_breaks(store))),
        generated=_generated(by_label, active),
        signings=[_signing(each) for each in manifests[:_MOST_STEPS]],
        edits=list(dict.fromkeys(edits))[:_MOST_STEPS],
        fields=list(_fields(manifests)),
    )


def _breaks(store: _Json) -> Iterator[str]:
    """Yields what is wrong with earlier steps.

    The library reports only what has changed since an ingredient was taken in. What was already wrong then
    is recorded in the ingredient, as `validation_results` or, in older files, as `validation_status`.
    """
    ingredients = [part for each in store["manifests"].values() for part in each.get("ingredients", [])]
    for holder in store, *ingredients:
        results = holder.get("validation_results") or {}
        reports = [delta["validationDeltas"] for delta in results.get("ingredientDeltas", [])]
        if holder is not store:
            statuses = holder.get("validation_status", [])
            reports.append(results.get("activeManifest") or {"success": statuses, "failure": statuses})
        which = "its parent" if holder.get("relationship") == "parentOf" else "a file that went into it"
        for failed in map(_failures, reports):
            if "changed" in failed:
                yield f"{which} was altered after it was signed, and before the next signing"
            yield from (f"in an earlier step, {phrase}" for phrase in failed.get("tampered", []))


def _generated(manifests: Mapping[str, _Json], label: str) -> str | None:
    """Returns how much of the file AI made. A copy or a plain edit of a generated file is all generated."""
    manifest, seen = manifests.get(label), {label}
    while manifest:
        origins = [each for each in _actions(manifest) if each["action"] in ("c2pa.created", "c2pa.opened")]
        if _has_source(origins, WHOLE_SOURCE):
            return WHOLE
        related = {each.get("relationship"): each for each in manifest.get("ingredients", [])}
        parent = related.get("parentOf", {}).get("active_manifest", "")
        if "componentOf" in related or parent in seen:
            break
        seen.add(parent)
        manifest = manifests.get(parent)
    steps = [[*_actions(each), *each.get("ingredients", [])] for each in manifests.values()]
    if _has_source(steps, WHOLE_SOURCE, PART_SOURCE):
        return PART
    labels = [each["label"] for manifest in manifests.values() for each in manifest.get("assertions", [])]
    own_assertion = re.search(r"generative-ai|ai_generated", " ".join(labels))  # Adobe's and FLUX's
    return EITHER if own_assertion or _has_source(manifests, WHOLE_SOURCE, PART_SOURCE) else None


def _has_source(part: object, *patterns: str) -> bool:
    """Returns whether a digital source type anywhere in a part of the store fits one of the patterns."""
    sources = re.findall(r'(?i)digital_?source_?type": "([^"]*)"', json.dumps(part))
    return any(re.search(pattern, source) for source in sources for pattern in patterns)


def _signing(manifest: _Json) -> Signing:
    signature = manifest.get("signature_info", {})
    programs = manifest.get("claim_generator_info") or [manifest.get("claim_generator", "")]
    return Signing(
        organisation=signature.get("issuer") or "",  # the library's name for the signer's organisation
        common_name=signature.get("common_name") or "",
        time=signature.get("time") or "",
        programs=[_program(each) for each in programs],
        actions=[_described(each) for each in _actions(manifest)],
        ingredients=[
            each.get("title") or "a file without a name" for each in manifest.get("ingredients", [])
        ],
    )


def _fields(manifests: Sequence[_Json]) -> Iterator[Field]:
    """Yields the last signing's own metadata, and the programs that acted in any."""
    for assertion in manifests[0].get("assertions", []):
        if assertion["label"].startswith(_METADATA_LABELS) and isinstance(assertion["data"], dict):
            for name, value in assertion["data"].items():
                for each in value if isinstance(value, list) else [value]:
                    text = each.get("name", "") if isinstance(each, dict) else each
                    if not name.startswith("@"):
                        yield Field("credentials", name, str(text))
    for manifest in manifests:
        for action in _actions(manifest):
            yield Field("credentials", "softwareAgent", _program(action.get("softwareAgent", "")))


def _actions(manifest: _Json) -> Iterator[_Json]:
    """Yields a manifest's actions, each filled in from the template for its name if there is one."""
    for assertion in manifest.get("assertions", []):
        if assertion["label"].startswith("c2pa.actions"):
            templates = {each.get("action"): each for each in assertion["data"].get("templates") or []}
            for action in assertion["data"].get("actions", []):
                yield templates.get("*", {}) | templates.get(action["action"], {}) | action


def _is_edit(action: _Json) -> bool:
    # Google records its invisible watermark as `c2pa.edited`, with this description.
    watermark = re.match(r"(?i)(applied|added) [\w ]*watermark\.?$", str(action.get("description", "")))
    return not watermark and not _NO_EDIT.fullmatch(action["action"])


def _action_name(action: _Json) -> str:
    name = shortened(action["action"].removeprefix("c2pa.").replace("_", " "), 60)
    return "another file placed in it" if name == "placed" else name


def _described(action: _Json) -> str:
    source = str(action.get("digitalSourceType", "")).rpartition("/")[2]
    about = ", ".join(filter(None, (_program(action.get("softwareAgent", "")), source)))
    return f"{_action_name(action)} ({about})" if about else _action_name(action)


def _program(agent: str | _Json) -> str:
    if isinstance(agent, str):
        return agent
    return f"{agent.get('name', '')} {agent.get('version') or ''}".strip()
