"""Checks the signature of a request of qport's with botocore or google-auth.

    clouds.py QPORT account TOKEN_URL    writes a service account with a new key
    clouds.py QPORT CLOUD SENT.json      prints whether the signature is right"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

ACCOUNT = Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"])
AWS_KEY = [os.environ.get(f"AWS_{name}") for name in ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"]]


def write_account(token_url: str) -> None:
    key = rsa.generate_private_key(65537, 2048).private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    account = {"type": "service_account", "client_email": "test@example.invalid", "private_key": key.decode(), "token_uri": token_url}
    ACCOUNT.write_text(json.dumps(account))


def has_right_sigv4(service: str, path: str, headers: dict[str, str], body: str) -> bool:
    claimed = dict(part.split("=") for part in headers["authorization"].split(" ", 1)[1].split(", "))
    signed = {name: headers[name] for name in claimed["SignedHeaders"].split(";")}
    request = AWSRequest("POST", f"http://{headers['host']}{path}", signed, body.encode())
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*AWS_KEY), service, os.environ["AWS_REGION"])
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    return signature == claimed["Signature"] and signer.payload(request) == headers["x-amz-content-sha256"]


def has_right_assertion(assertion: str) -> bool:
    account = json.loads(ACCOUNT.read_text())
    key = pem.load_pem_private_key(account["private_key"].encode(), None).public_key()
    claims = jwt.decode(assertion, key.public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo), audience=account["token_uri"])
    return claims["iss"] == account["client_email"] and claims["scope"].endswith("/auth/cloud-platform")


def check(cloud: str, sent: dict[str, Any]) -> bool:
    headers = dict(line.split(": ", 1) for line in sent["headers"])
    if cloud == "VERTEX":
        # The test's token server hands the signed assertion back as the token.
        return has_right_assertion(headers["authorization"].removeprefix("Bearer "))
    return has_right_sigv4("bedrock-mantle" if cloud == "MANTLE" else "bedrock", sent["target"].split()[1], headers, sent["body"])


if sys.argv[2] == "account":
    print(json.dumps(write_account(sys.argv[3])))
else:
    print(json.dumps(check(sys.argv[2], json.loads(Path(sys.argv[3]).read_text()))))
