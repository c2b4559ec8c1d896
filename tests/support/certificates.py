"""Certificates for 127.0.0.1, made by openssl."""

import subprocess

from support.programs import installed


def certificate(folder, name, *, signed_by=None):
    """Writes NAME.crt and NAME.key and gives their paths. Unless another signs it, it is its own authority."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    options = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    options += f" -out {name}.crt -keyout {name}.key -addext subjectAltName=IP:127.0.0.1"
    if signed_by:
        options += f" -CA {signed_by}.crt -CAkey {signed_by}.key -addext basicConstraints=CA:FALSE"
    else:
        options += " -addext keyUsage=keyCertSign,digitalSignature"
    subprocess.run([installed("openssl"), *options.split()], cwd=folder, check=True, capture_output=True)
    return files
