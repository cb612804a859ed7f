"""An HTTPS server with no routes, whose certificate a new authority has signed.

It writes authority.pem in the current folder, and prints its own address.
"""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import ec

authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))


def certificate(name, own_key, extension):
    now, day = datetime.now(UTC), timedelta(days=1)
    issuer, subject = (x509.Name.from_rfc4514_string(n) for n in ("CN=Company", name))
    builder = x509.CertificateBuilder(
        issuer, subject, own_key.public_key(), 1, now - day, now + day
    )
    signed = builder.add_extension(extension, True).sign(authority_key, hashes.SHA256())
    return signed.public_bytes(form.Encoding.PEM)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_error(501)


address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
Path("authority.pem").write_bytes(
    certificate("CN=Company", authority_key, x509.BasicConstraints(True, None))
)
Path("server.pem").write_bytes(
    certificate("CN=Server", key, x509.SubjectAlternativeName([address]))
    + key.private_bytes(
        form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()
    )
)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem")
server = HTTPServer(("127.0.0.1", 0), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
print(f"https://127.0.0.1:{server.server_port}/v1", flush=True)
server.serve_forever()
