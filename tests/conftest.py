import os
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import settings

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.fixtures"]  # loaded after the variables below are set
SHARED = Path(__file__).resolve().parents[2] / "shared"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ["VISAVIS_MODELS"] = str(SHARED / "data/models")  # even if it is missing, so that no test downloads
os.environ["PYOPENGL_ERROR_CHECKING"] = "1"  # so that a wrong call fails where it is made
_HOME = tempfile.TemporaryDirectory(prefix="visavis-tests-")  # ink and settings save themselves
os.environ |= {"XDG_DATA_HOME": f"{_HOME.name}/data", "XDG_CONFIG_HOME": f"{_HOME.name}/config"}


@pytest.fixture(scope="session")
def data():
    """The folder of footage and tracker models. Every test that needs either takes this fixture."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the footage and tracker models in ../shared/data")
    return SHARED / "data"


@pytest.fixture
def tls(tmp_path):
    """A server's context for 127.0.0.1, and the file of its self-signed certificate."""
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=a"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context, path
