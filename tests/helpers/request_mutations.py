"""Generates requests that are valid except for one mutated form field, URL part, header or JSON value."""

import json
from functools import partial
from urllib.parse import parse_qsl, quote, urljoin, urlsplit

from helpers.injection_payloads import (
    ROWS_BY_KIND,
    SETTINGS_BY_KIND,
    ParsedPage,
    build_items_file,
    build_payload,
    build_study_file,
    build_unstorable_payload,
    build_valid_answers,
    is_html_response,
    post_json,
)
from helpers.requester_client import list_routes
from helpers.studies import build_text_upload

MUTATED_STRINGS = [
    *(
        "",
        " ",
        "0",
        "-1",
        "1.5",
        "1e308",
        "1e-320",
        "nan",
        "inf",
        "9" * 19,
        "9" * 5000,
        "²",
        "٣",
        "p1",
        "true",
    ),
    *("\0", "[", "(", "%", "und", "x-a", "0001-01-01", "9999-12-31", "9999-12-31T23:59:59-23:00"),
    *("kind = 1", "pair = []", build_payload("typed")),
]
MUTATED_JSON_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    10**400,
    float("nan"),
    "",
    "x" * 30_000,
    build_unstorable_payload("value"),
    [],
    [[]],
]
MUTATED_JSON_VALUES += [{}, {"a": {}}, {build_unstorable_payload("key"): 1}]
HEADER_NAMES = [
    "host",
    "origin",
    "cookie",
    "range",
    "accept",
    "content-type",
    "x-forwarded-for",
    "if-modified-since",
]
HEADER_VALUES = [
    b"",
    b"[",
    b"\xff\xfe",
    b'adequa_session="\\377\\000"; adequa_participant=\xb2',
    b"bytes=9-1",
]
HEADER_VALUES += [b"multipart/form-data", b"multipart/form-data; boundary=x", b"a:b:c", b"http://["]
CHARSETS = ["hex", "idna", "undefined", "utf-16", "unicode_escape", "nonesuch"]
# These routes would destroy the state that the remaining requests need.
DESTRUCTIVE_PATH_SUFFIXES = ("/delete", "/sign-out", "/account", "/erase", "/share", "/status")


def generate_malformed_requests(payload_site, pages):
    """Yield pairs of a description and a function that sends the request."""
    yield from _mutate_forms(payload_site, pages)
    yield from _mutate_urls_and_headers(payload_site, pages)
    yield from _mutate_json_bodies(payload_site)
    yield from _mutate_study_files(payload_site)


def _mutate_forms(payload_site, pages):
    forms = {}
    for url, response in sorted(pages.items()):
        for method, action, fields in ParsedPage(response.text).forms if is_html_response(response) else []:
            path = urlsplit(urljoin(url, action)).path
            forms.setdefault((method, path, fields.get("kind")), {}).update(fields)
    files = [
        ("source", build_text_upload("Uno.", "Dos.")),
        ("system_file", build_text_upload("One.", "Two.")),
    ]
    valid_values = {"items": "100", "source_language": "es", "target_language": "en"}
    for (method, path, kind), fields in forms.items():
        defaults = {
            name: value or valid_values.get(name, "") for name, value in fields.items() if name != "csrf"
        }
        for name in () if path.endswith(DESTRUCTIVE_PATH_SUFFIXES) else defaults:
            for index, value in enumerate(MUTATED_STRINGS):
                mutated_fields = (
                    defaults | ({"name": f"{kind} {name} {index}"} if kind else {}) | {name: value}
                )
                uploads = files[: {"chat": 0, "translation": 1}.get(kind, 2)]
                if method == "GET":
                    send_request = partial(payload_site.owner.client.get, path, params=mutated_fields)
                else:
                    send_request = partial(_post_form, payload_site.owner, path, uploads, mutated_fields)
                yield (method, path, kind, name, value[:30]), send_request


def _post_form(owner, path, uploads, fields):
    files = [(name, (upload.name, upload.content)) for name, upload in uploads]
    return owner.client.post(path, data={"csrf": owner.csrf} | fields, files=files)


def _mutate_urls_and_headers(payload_site, pages):
    client, study = payload_site.owner.client, payload_site.studies["rating"]
    for url in sorted(pages):
        path, query = urlsplit(url)[2:4]
        for name in dict(parse_qsl(query)):
            for value in MUTATED_STRINGS:
                yield (path, name, value[:30]), partial(client.get, path, params={name: value})
    for method, route in sorted(list_routes(payload_site.store)):
        parts = route.replace("{name}", quote(study.name)).replace("{link}", study.link).split("/")
        if route.endswith(DESTRUCTIVE_PATH_SUFFIXES):
            continue
        for part_index in (
            index for index, part in enumerate(route.split("/")) if "{" in part or part == "static"
        ):
            prefix, _, rest = route.split("/")[part_index].replace("static", "static/{}").partition("{")
            for value in (*MUTATED_STRINGS, "\ud83d"):
                mutated_part = prefix + quote(value, safe="", errors="surrogatepass") + rest.partition("}")[2]
                path = "/".join([*parts[:part_index], mutated_part, *parts[part_index + 1 :]])
                yield (method, route, part_index, value[:30]), partial(client.request, method, path, json={})
    for method, path in (("GET", "/"), ("GET", f"/s/{study.link}"), ("POST", "/sign-in"), ("POST", "/new")):
        for header in ({name: value} for name in HEADER_NAMES for value in HEADER_VALUES):
            yield (method, path, header), partial(client.request, method, path, headers=header, content=b"x")
    body = b'--b\r\ncontent-disposition: form-data; name="name"\r\n\r\n\\ud83d xn--\xff\r\n--b--'
    for charset in CHARSETS:
        header = {"content-type": f"multipart/form-data; boundary=b; charset={charset}"}
        yield charset, partial(client.post, "/sign-in", headers=header, content=body)


def _mutate_json_bodies(payload_site):
    for kind in ROWS_BY_KIND:
        rater = payload_site.active_raters[kind]
        valid_bodies = {rater.task_path: build_valid_answers(rater, 0), "survey": {"answers": {"why": "x"}}}
        valid_bodies |= {
            "screening": {"answers": [0]},
            "consent": {"agree": True},
            "tutorial/0": build_valid_answers(rater, 0),
        }
        for path, body in valid_bodies.items():
            for key_path, mutated_body in _mutate_json(body):
                yield (kind, path, key_path), partial(post_json, rater.client, path, mutated_body)


def _mutate_study_files(payload_site):
    for kind, study in payload_site.studies.items():
        rows = [{key: row[key] for key in row if key != "media"} for row in ROWS_BY_KIND.get(kind, [])]
        stored_settings = json.loads(study.spec.model_dump_json(exclude_none=True))
        valid_settings = {"kind": kind, "pair": "en-es", "screening": False} | SETTINGS_BY_KIND[kind]
        valid_settings |= {"items": "items.jsonl"} if rows else {}
        for key, valid_value in (stored_settings | valid_settings).items():
            for index, (key_path, value) in enumerate(_mutate_json(valid_value)):
                files = [
                    ("files", build_study_file(valid_settings | {key: value})),
                    ("files", build_items_file(rows)),
                ]
                fields = {"name": f"{kind} file {key} {index}", "kind": "file"}
                yield (kind, key, key_path), partial(_post_form, payload_site.owner, "/new", files, fields)


def _mutate_json(valid_value):
    yield from (((repr(value)[:30],), value) for value in MUTATED_JSON_VALUES)
    if isinstance(valid_value, dict):
        for key in valid_value:
            yield from (
                ((key, *key_path), valid_value | {key: value})
                for key_path, value in _mutate_json(valid_value[key])
            )
    elif isinstance(valid_value, list) and valid_value:
        yield from (
            ((0, *key_path), [value, *valid_value[1:]]) for key_path, value in _mutate_json(valid_value[0])
        )
