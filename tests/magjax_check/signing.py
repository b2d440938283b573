"""Files with Content Credentials, signed under a made-up authority."""

import datetime
import io

import c2pa
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import AuthorityInformationAccessOID, ExtendedKeyUsageOID, NameOID

SOURCES = "http://cv.iptc.org/newscodes/digitalsourcetype/"  # a name, and never opened
PEM = serialization.Encoding.PEM


def _certificate(name, key, issuer, issuer_key, extensions):
    def named(text):
        return x509.Name(
            [x509.NameAttribute(each, text) for each in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)]
        )

    now, day, authority = datetime.datetime.now(datetime.UTC), datetime.timedelta(1), name == issuer
    built = x509.CertificateBuilder(
        named(issuer), named(name), key.public_key(), 1 + authority, now - day, now + day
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
    def __init__(self, name="Daily <u>Planet", revocations=None):
        root, self._key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        extensions = [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.EMAIL_PROTECTION])]
        if revocations:
            where = x509.UniformResourceIdentifier(revocations)
            extensions.append(
                x509.AuthorityInformationAccess(
                    [x509.AccessDescription(AuthorityInformationAccessOID.OCSP, where)]
                )
            )
        self.authority = _certificate("Authority", root, "Authority", root, [])
        self._chain = _certificate(name, self._key, "Authority", root, extensions) + self.authority

    def sign(self, content, kind="image/jpeg", source="digitalCapture", remote=None, parent=None, edits=()):
        """With `remote` the file holds only that address. With `parent` it is an edit of that file."""
        first = [] if parent else [{"action": "c2pa.created", "digitalSourceType": SOURCES + source}]
        actions = first + [{"action": edit} for edit in edits]
        manifest = {
            "claim_generator_info": [{"name": "Test Camera", "version": "2"}],
            "assertions": [{"label": "c2pa.actions.v2", "data": {"actions": actions}}],
        }
        settings = {"verify": {"verify_after_sign": False}, "builder": {"thumbnail": {"enabled": False}}}
        builder, signed = c2pa.Builder(manifest, context=c2pa.Context.from_dict(settings)), io.BytesIO()
        if remote:
            builder.set_no_embed()
            builder.set_remote_url(remote)
        if parent:
            builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
            builder.add_ingredient(
                {"title": "first.jpg", "relationship": "parentOf"}, kind, io.BytesIO(parent)
            )
        signer = c2pa.Signer.from_callback(
            lambda data: self._key.sign(data, ec.ECDSA(hashes.SHA256())),
            c2pa.C2paSigningAlg.ES256,
            self._chain.decode(),
        )
        builder.sign(signer, kind, io.BytesIO(content), signed)
        return signed.getvalue()
