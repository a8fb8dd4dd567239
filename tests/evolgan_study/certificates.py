"""TLS certificates for test servers."""

import subprocess


def create_localhost_certificate(directory):
    """Return the paths of a new private key and its self-signed certificate. They have certbot's file names."""
    key_path, certificate_path = directory / "privkey.pem", directory / "fullchain.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([*command.split(), "-keyout", key_path, "-out", certificate_path], check=True, capture_output=True)
    return key_path, certificate_path
