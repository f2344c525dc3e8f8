"""Find email addresses, phone numbers, cards and identity numbers by rule."""

import re
from collections.abc import Iterator
from importlib import import_module

from henchmen.checks.dates import find_dates
from henchmen.checks.secrets import Hit, Kind, find_secrets, lower, without_overlaps
from henchmen.checks.words import COMMON, words

_DOMAIN = re.compile(r"@(?:[^\W_][\w-]{0,62}\.){1,8}(?P<last>[^\W\d_]{2,24})(?![\w(-])")
_LOCAL_PART = re.compile(r"[^\W_][\w.%+'-]{0,63}$")
_NOT_DOMAINS = frozenset("css gif html jpeg jpg js json png service svg timer txt webp".split())
_DIGITS = re.compile(r"(?!\(\()[+(\d][\d(][\d ().+/-]{4,30}\d")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b")
_CARD = re.compile(r"(?:4|5[1-5]|2[2-7]|3[04-8]|6[0245])\d+")
_CARD_GROUPS = re.compile(r"\d{14,16}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}(?:\1\d{3})?|\d{6}\1\d{4,5})")
# Shapes that are written in one way and have a check of their own, with the stdnum module that makes it.
_NATIONAL_IDS = {
    r"\d{3}-\d\d-\d{4}": "us.ssn",
    r"(?:19|20)?\d{6}[-+]\d{4}": "se.personnummer",
    r"\d{3}\.\d{3}\.\d{3}-\d\d": "br.cpf",
    r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d": "be.nn",
    r"756\.\d{4}\.\d{4}\.\d\d": "ch.ssn",
}
_NAMED_ID = re.compile(
    r"(?:ssn|passport|personnummer|(?:account|customer|member|patient|licen[cs]e|policy|tax|national|identity|security"
    r"|employee|insurance|card)[ _-]?(?:number|no\b|nr\b|id\b))\W{0,4}(?:(?:number|no|is)\W{1,3}){0,2}"
    r"(?P<id>[a-z]{0,3}-?\d[\d -]{4,22}\d[a-z]?)(?![\w.-]\w)"
)
_AMERICAN = re.compile(r"(?:1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1)\d{4}")
_TRUNK = re.compile(r"\(?0[1-9]\d{0,3}\)?[ /-]{1,3}\d{2,8}(?:[ -]\d{2,4}){0,3}")
_TRUNK_REGIONS = ("GB", "SE", "DE", "FR", "NL", "CH", "AU", "JP", "IN")
_PHONE_WORD = re.compile(r"(?i)\b(?:(?:tele|cell)?phone|tel|telefon|mobile?|fax|call|ring|whatsapp)\b[^\d\n]{0,16}$")
_NO_PHONE = r"\+?\d+\.\d+|\d{1,3}(\.\d{1,3}){3}|\d{5}-\d{4}"  # a decimal, an IP address or a ZIP code
_DATE = re.compile(r"\d{4}([./-])\d\d?\1\d\d?(?!\d)|\d\d?([./-])\d\d?\2(?:19|20)\d\d(?!\d)")


def find_by_rule(text: str) -> list[Hit]:
    """Secrets and structured personal data, in order."""
    return without_overlaps((*find_secrets(text), *_emails(text), *_ibans(text), *_numbers(text), *_named_ids(text)))


def _emails(text: str) -> Iterator[Hit]:
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        local = _LOCAL_PART.search(text, max(at - 64, 0), at)
        if not local or domain["last"].lower() in _NOT_DOMAINS or local[0] == "git":
            continue
        # What comes before the @ in a URL is a user or a password.
        if not re.search(r"://[^\s/]*$", text[max(local.start() - 100, 0) : local.start()]):
            yield Hit(local.start(), domain.end(), "email")


def _ibans(text: str) -> Iterator[Hit]:
    for found in _IBAN.finditer(text):
        # The last group may be the next word.
        for number in (found[0], found[0].rpartition(" ")[0]):
            if number and import_module("stdnum.iban").is_valid(number, check_country=False):
                yield Hit(found.start(), found.start() + len(number), "id")
                break


def _numbers(text: str) -> Iterator[Hit]:
    for found in _DIGITS.finditer(text):
        start, end = found.span()
        # Part of a longer word or number: a hash, a version, a decimal.
        if re.search(r"[\w.+-]$", text[max(start - 1, 0) : start]) or re.match(r"\w|\.\d", text[end : end + 2]):
            continue
        # Numbers may follow one another, or have a bracket before them.
        for part in re.finditer(r".+?(?=\. | [/-] |  |\) ?\(|$)", found[0]):
            number = part[0].lstrip(". /-)")
            number = number if ")" in number else number.lstrip("(")
            at = start + part.end() - len(number)
            if card := _card(number):
                yield Hit(at, at + len(card), "id")
            elif any(re.fullmatch(shape, number) and _is_valid(name, number) for shape, name in _NATIONAL_IDS.items()):
                yield Hit(at, at + len(number), "id")
            elif _is_phone(number, text[max(at - 32, 0) : at]):
                yield Hit(at, at + len(number), "phone")


def _card(number: str) -> str | None:
    """An expiry date may follow it."""
    found = _CARD_GROUPS.match(number)
    if found is None or number[found.end() : found.end() + 1] not in ("", " "):
        return None
    for card in (found[0], found[0][:19]):
        if _CARD.fullmatch(digits := re.sub(r"\D", "", card)) and _is_valid("luhn", digits):
            return card
    return None


def _is_valid(module: str, number: str) -> bool:
    return bool(import_module(f"stdnum.{module}").is_valid(number))


def _is_phone(number: str, before: str) -> bool:
    digits = sum(map(str.isdigit, number))
    if not 7 <= digits <= 15 or _DATE.match(number) or re.fullmatch(_NO_PHONE, number):
        return False
    if _PHONE_WORD.search(before) or _AMERICAN.fullmatch(number):
        return True
    international = number.startswith("+")
    if not international and not (digits >= 9 and _TRUNK.fullmatch(number)):
        return False
    import phonenumbers  # slow to import, and most texts get no further than the line above

    for region in (None,) if international else _TRUNK_REGIONS:
        try:
            parsed = phonenumbers.parse(number, region)
        except phonenumbers.NumberParseException:
            continue
        spaced = international and " " in number and digits >= 10
        if phonenumbers.is_valid_number(parsed) or (spaced and phonenumbers.is_possible_number(parsed)):
            return True
    return False


def _named_ids(text: str) -> Iterator[Hit]:
    for found in _NAMED_ID.finditer(lower(text)):
        if not _DATE.match(found["id"]):
            yield Hit(*found.span("id"), "id")


def could_be(kind: Kind, span: str) -> bool:
    """Whether what a model gives as a name or an address has the form of one."""
    worded = [word for word in words(span) if not word.isdigit()]
    if not worded or COMMON.issuperset(worded) or re.search(r"[_=(){}\[\]<>\\]|://|@\w+\.", span) or len(span) > 150:
        return False
    if kind == "name":
        return not re.search(r"\d|/|\w\w\.\w\w|^[a-z]+[A-Z]", span) and len(span.split()) <= 5 and len(span) > 1
    dated = sum(date.end - date.start for date in find_dates(span)) > len(span) / 2
    several = " " in span or not span.isascii()
    return several and any(map(str.isdigit, span)) and not dated and not re.search(r"\d\.\d|[0-9a-f]{7}", span)
