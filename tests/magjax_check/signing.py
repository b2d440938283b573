"""Files with Content Credentials, signed under a made-up authority."""

import datetime
import io

import c2pa
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import AuthorityInformationAccessOID, NameOID

SOURCES = "http://cv.iptc.org/newscodes/digitalsourcetype/"  # a name, and never opened
PEM = serialization.Encoding.PEM


def _certificate(name, key, issuer, issuer_key, extensions, person=None, seconds=86400):
    def named(text, common_name=None):
        names = {NameOID.COMMON_NAME: common_name or text, NameOID.ORGANIZATION_NAME: text}
        return x509.Name([x509.NameAttribute(*each) for each in names.items()])

    now, day, authority = datetime.datetime.now(datetime.UTC), datetime.timedelta(1), name == issuer
    end = now + datetime.timedelta(seconds=seconds)
    built = x509.CertificateBuilder(
        named(issuer), named(name, person), key.public_key(), 1 + authority, now - day, end
    )
    for extension in (
        x509.BasicConstraints(authority, None),
        x509.KeyUsage(True, False, False, False, False, authority, authority, False, False),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
        *extensions,
    ):
        built = built.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
    return built.sign(issuer_key, hashes.SHA256()).public_bytes(PEM)


class Signer:
    def __init__(self, name="Daily <u>Planet", revocations=None, purpose="1.3.6.1.5.5.7.3.4", **details):
        """`details` may give the certificate a `person`, and the `seconds` that it is valid for."""
        root, self._key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        extensions = [x509.ExtendedKeyUsage([x509.ObjectIdentifier(purpose)])]
        if revocations:
            where = x509.UniformResourceIdentifier(revocations)
            extensions.append(
                x509.AuthorityInformationAccess(
                    [x509.AccessDescription(AuthorityInformationAccessOID.OCSP, where)]
                )
            )
        self.authority = _certificate("Authority", root, "Authority", root, [])
        self.purpose = purpose
        self._chain = _certificate(name, self._key, "Authority", root, extensions, **details) + self.authority

    def sign(
        self,
        content,
        kind="image/jpeg",
        source="digitalCapture",
        remote=None,
        parent=None,
        edits=(),
        placed=None,
        sidecar=False,
    ):
        """With `remote` the file holds only that address. With `parent` it is an edit of that file.

        `placed` is a JPEG that was pasted in. With `sidecar`, the content of a .c2pa file is returned.
        """
        first = [] if parent else [{"action": "c2pa.created", "digitalSourceType": SOURCES + source}]
        actions = first + [edit if isinstance(edit, dict) else {"action": edit} for edit in edits]
        manifest = {
            "claim_generator_info": [{"name": "Test Camera", "version": "2"}],
            "assertions": [{"label": "c2pa.actions.v2", "data": {"actions": actions}}],
        }
        settings = {"verify": {"verify_after_sign": False}, "builder": {"thumbnail": {"enabled": False}}}
        settings["trust"] = {"trust_config": self.purpose}
        builder, signed = c2pa.Builder(manifest, context=c2pa.Context.from_dict(settings)), io.BytesIO()
        if remote or sidecar:
            builder.set_no_embed()
        if remote:
            builder.set_remote_url(remote)
        if parent:
            builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
            builder.add_ingredient(
                {"title": "first.jpg", "relationship": "parentOf"}, kind, io.BytesIO(parent)
            )
        if placed:
            builder.add_ingredient(
                {"title": "part.jpg", "relationship": "componentOf"}, kind, io.BytesIO(placed)
            )
        signer = c2pa.Signer.from_callback(
            lambda data: self._key.sign(data, ec.ECDSA(hashes.SHA256())),
            c2pa.C2paSigningAlg.ES256,
            self._chain.decode(),
        )
        store = builder.sign(signer, kind, io.BytesIO(content), signed)
        return store if sidecar else signed.getvalue()
