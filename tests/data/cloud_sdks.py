"""The clouds' own SDKs, set up from the environment alone, as llm-do is.

CLIENT MODEL sends one request, for a test to hold ours against.
`account URL` prints a new service account that gets its tokens at URL.
`claims` and `signature` read a request on stdin, and print what the SDK makes of it.
"""

import json
import os
import socket
import sys
from urllib.parse import parse_qs

look_up = socket.getaddrinfo


def only_loopback(host, *rest, **options):
    if host != "127.0.0.1":
        raise OSError(f"{host} is not the test's server")
    return look_up(host, *rest, **options)


socket.getaddrinfo = only_loopback
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
HELLO = [{"role": "user", "content": "Go"}]


def ask_anthropic(client, model):
    stream = client.messages.create(
        model=model, max_tokens=9, messages=HELLO, stream=True
    )
    list(stream)


def azure(model):
    import openai

    # Its own class gives the credentials, and Azure's manual gives the route.
    url = os.environ["AZURE_OPENAI_ENDPOINT"].rstrip("/") + "/openai/v1"
    del os.environ["AZURE_OPENAI_ENDPOINT"]
    client = openai.AzureOpenAI(base_url=url, api_version="v1")
    list(client.responses.create(model=model, input="Go", stream=True))


def bedrock_openai(model):
    import openai

    list(openai.BedrockOpenAI().responses.create(model=model, input="Go", stream=True))


def bedrock_claude(model):
    import anthropic

    ask_anthropic(anthropic.AnthropicBedrockMantle(), model)


def vertex_claude(model):
    import anthropic

    ask_anthropic(anthropic.AnthropicVertex(), model)


def vertex_gemini(model):
    from google import genai

    # With a base URL of its own, it leaves these two out unless they are passed.
    place = {
        key: os.environ[f"GOOGLE_CLOUD_{key.upper()}"]
        for key in ("project", "location")
    }
    client = genai.Client(vertexai=True, http_options={"api_version": "v1"}, **place)
    list(client.models.generate_content_stream(model=model, contents="Go"))


def account(token_url):
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(
        form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()
    )
    public = key.public_key().public_bytes(
        form.Encoding.PEM, form.PublicFormat.SubjectPublicKeyInfo
    )
    made = {
        "type": "service_account",
        "project_id": "lab",
        "private_key_id": "1",
        "private_key": private.decode(),
        "public_key": public.decode(),
        "client_email": "robot@lab.example",
        "token_uri": token_url,
    }
    print(json.dumps(made))


def claims():
    from google.auth import jwt

    with open(os.environ["GOOGLE_APPLICATION_CREDENTIALS"]) as file:
        key = json.load(file)["public_key"]
    form = parse_qs(json.load(sys.stdin)["text"])
    found = jwt.decode(form["assertion"][0], key, clock_skew_in_seconds=5)
    print(form["grant_type"], found["iss"], found["aud"], found["scope"])


def signature():
    from botocore import auth, awsrequest, session

    sent = json.load(sys.stdin)
    headers = sent["headers"]
    names = headers["authorization"].split("SignedHeaders=")[1].split(",")[0]
    request = awsrequest.AWSRequest(
        "POST",
        f"http://{headers['host']}{sent['path']}",
        {name: headers[name] for name in names.split(";")},
        data=sent["text"].encode(),
    )
    request.context["timestamp"] = headers["x-amz-date"]
    aws = session.Session()
    keys = aws.get_credentials().get_frozen_credentials()
    signer = auth.SigV4Auth(keys, "bedrock", aws.get_config_variable("region"))
    text = signer.string_to_sign(request, signer.canonical_request(request))
    print(signer.scope(request), signer.signature(text, request), keys.token)


globals()[sys.argv[1]](*sys.argv[2:])
