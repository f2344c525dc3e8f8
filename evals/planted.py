"""Fake secrets in real formats. They are built when needed, so that no file holds one."""

import base64
import json
import random
import re
import string

_ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "_-",
    "b": string.ascii_letters + string.digits + "+/",
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + "234567",
    "w": string.ascii_letters,
    "d": string.digits,
}
_PEM = "-----BEGIN {0}PRIVATE " + "KEY-----\n" + "«b64»\n" * 3 + "«b22»==\n-----END {0}PRIVATE KEY-----"
# The line around each secret, with @@ in its place, and its shape: «a36» is 36 characters of alphabet a.
_KINDS = {
    "AWS key id": ("use @@ for the bucket", "AKIA«U16»"),
    "AWS secret key": ("aws_secret_access_key = @@", "«b40»"),
    "GitHub token": ("gh auth login --with-token @@", "ghp_«a36»"),
    "GitHub fine-grained token": ("curl -u me:@@ localhost", "github_pat_«a22»_«a59»"),
    "GitLab token": ('GITLAB = "@@"', "glpat-«u19»«a1»"),
    "Slack token": ('client = WebClient("@@")', "xoxb-«d12»-«d13»-«a24»"),
    "Slack webhook": ("url: https://hooks.slack.com/services/@@", "T«U8»/B«U8»/«a24»"),
    "Stripe key": ('stripe.configure("@@")', "sk_live_«a24»"),
    "OpenAI key": ('client = OpenAI("@@")', "sk-proj-«u74»T3BlbkFJ«u73»«a1»"),
    "Anthropic key": ("# was @@", "sk-ant-api03-«u93»AA"),
    "Google API key": ('<script src="/maps.js?k=@@">', "AIza«u34»«a1»"),
    "Google OAuth secret": ('["@@"]', "GOCSPX-«u27»«a1»"),
    "Hugging Face token": ('login("@@")', "hf_«w34»"),
    "Groq key": ("export GROQ=@@", "gsk_«a52»"),
    "npm token": ("//registry.example/:_authToken=@@", "npm_«a36»"),
    "PyPI token": ("twine upload -p @@", "pypi-AgEIcHlwaS5vcmc«u79»«a1»"),
    "SendGrid key": ("mail(@@)", "SG.«u22».«u42»«a1»"),
    "Twilio key": ("sid: @@", "SK«h32»"),
    "Mailchimp key": ('connect("@@")', "«h32»-us12"),
    "Square secret": ("square @@", "sq0csp-«a43»"),
    "Discord token": ('bot.run("@@")', "M«a23».«a6».«a27»"),
    "Telegram token": ('Bot("@@")', "«d10»:AA«a33»"),
    "DigitalOcean token": ("doctl -t @@", "dop_v1_«h64»"),
    "Shopify token": ("shop: @@", "shpat_«h32»"),
    "Docker token": ("docker login -p @@", "dckr_pat_«u26»«a1»"),
    "Vault token": ("vault login @@", "hvs.«u89»«a1»"),
    "Databricks token": ("connect @@", "dapi«h32»"),
    "age key": ("@@", "AGE-SECRET-KEY-1«U58»"),
    "Azure storage key": ("DefaultEndpointsProtocol=https;AccountName=store;AccountKey=@@;", "«b86»=="),
    "JSON web token": ('session = "@@"', "«j»"),
    "RSA private key": ("@@", _PEM.format("RSA ")),
    "OpenSSH private key": ("@@", _PEM.format("OPENSSH ")),
    "private key in JSON": ('{"type": "service_account", "pem": "@@"}', _PEM.format("").replace("\n", "\\n")),
    "password in a URL": ("DATABASE_URL=postgres://app:@@@db.example:5432/app", "«a13»«d1»"),
    "bearer token": ("Authorization: Bearer @@", "«a40»"),
    "basic authorization": ("Authorization: Basic @@", "«a30»=="),
    "password in code": ('db_password = "@@"', "«w6»!«d3»"),
    "password in YAML": ("  password: @@", "«w8»«d2»"),
    "password in a variable": ("SMTP_PASSWORD=@@", "«w9»«d3»"),
    "hex API key": ('{"apiKey": "@@"}', "«h32»"),
    "client secret": ("client_secret: '@@'", "«a32»"),
}


def planted(rng: random.Random) -> dict[str, tuple[str, str]]:
    """For each kind, a line as it might stand in a file, and the secret in it."""
    secrets = {kind: _built(shape, rng) for kind, (_, shape) in _KINDS.items()}
    return {kind: (_KINDS[kind][0].replace("@@", secret, 1), secret) for kind, secret in secrets.items()}


def fake_secret(rng: random.Random) -> str:
    return _built(_KINDS["GitHub token"][1], rng)


def _built(shape: str, rng: random.Random) -> str:
    parts = {"alg": "HS256", "typ": "JWT"}, {"sub": str(rng.getrandbits(40))}
    signed = ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
    shape = shape.replace("«j»", f"{signed}.«a43»")
    return re.sub(r"«(\w)(\d+)»", lambda found: "".join(rng.choices(_ALPHABETS[found[1]], k=int(found[2]))), shape)
