"""Uploads and downloads."""

import asyncio
from hashlib import sha256

import pytest
from fastapi import FastAPI
from web_service import ACCOUNTS, as_operator, as_user, client, listening, post, refunds, service

from phasegate.app import create_app
from phasegate.fsm import Controller
from phasegate.phases import files as limits

PHOTO = b"\x89PNG" + bytes(range(256)) * 2_000  # More than a body with no files may have.
SVG = b"<svg onload='alert(1)'/>"
ANA = as_user("ana")


def form(*files, **fields):
    parts = [(name, (None, value)) for name, value in fields.items()]
    return {"files": [*parts, *(("files", file) for file in files)], "params": {"wait": 20}}


async def test_files_go_up_with_a_message_and_come_down_for_its_owner_and_operators():
    async with service(**ACCOUNTS) as http:
        photo = form(("dent.png", PHOTO, "application/octet-stream"))
        keyed = ANA | {"Idempotency-Key": "k"}
        first, again = [await http.post("/runs", headers=keyed, **photo) for _ in range(2)]
        run, path = first.json(), first.headers["Location"]
        assert (first.status_code, again.json()["id"]) == (200, run["id"])
        digest = sha256(PHOTO).hexdigest()
        file = {"name": "dent.png", "media_type": "image/png", "size": len(PHOTO), "digest": digest}
        assert run["conversation"][0] == {"role": "user", "text": "", "files": [file]}
        assert "files" not in run["conversation"][1]

        more = form(('é"; x=\r\n.svg', SVG, "image/svg+xml"), message="And this")
        assert (await http.post(f"{path}/send", headers=as_user("ben"), **more)).status_code == 404
        run = (await http.post(f"{path}/send", headers=ANA, **more)).json()
        assert run["conversation"][2]["text"] == "And this"

        for who in ANA, as_operator("olga"):
            got = await http.get(f"{path}/files/{digest}", headers=who)
            assert (got.content, got.headers["Content-Type"]) == (PHOTO, "image/png")
        for who, name in [(as_user("ben"), digest), (ANA, "0" * 64)]:
            assert (await http.get(f"{path}/files/{name}", headers=who)).status_code == 404
        got = await http.get(f"{path}/files/{sha256(SVG).hexdigest()}", headers=ANA)
        assert got.headers["Content-Type"] == "application/octet-stream"
        assert got.headers["X-Content-Type-Options"] == "nosniff"
        kind, name = got.headers["Content-Disposition"].split("; ")
        assert kind == "attachment" and name.startswith("filename*=UTF-8''%C3%A9")
        seen = (await http.get(f"/operator{path}", headers=as_operator("olga"))).json()
        assert seen["files"][0] == file


async def test_a_mounted_app_takes_uploads_and_describes_them():
    async with Controller(refunds, store=":memory:") as controller:
        host = FastAPI()
        host.mount("/help", create_app(controller))
        async with listening(host) as url, client(url) as http:
            assert (await http.post("/help/runs", **form(("a.png", PHOTO)))).status_code == 200
            body = (await http.get("/help/openapi.json")).json()["paths"]["/runs"]["post"]
            assert set(body["requestBody"]["content"]) == {
                "application/json",
                "multipart/form-data",
            }


async def test_bad_forms_are_refused_and_start_nothing():
    small = ("a.txt", b"a")
    async with service(max_message=50) as http:
        for given, headers, status, words in [
            (form(message=" "), {}, 422, "empty"),
            (form(("a.txt", b"")), {}, 422, "'a.txt' is empty"),
            (form(("a.txt", b"a", "text")), {}, 422, "media type"),
            (form(files="/some/path"), {}, 422, "A path or URL is no file"),
            (form(small, history="[]"), {}, 422, "history"),
            ({"json": {"message": "Hi", "labels": {"vip": "yes"}}}, {}, 422, "labels"),
            (form(small, message="x" * 51), {}, 413, "50 characters"),
            (form(small, message="x" * 5_000), {}, 413, "50 characters"),
            (form(*[small] * 11), {}, 413, "limit of 10"),
            ({"content": b"x"}, {"Content-Type": "multipart/form-data"}, 400, "boundary"),
            (form(small), {"Origin": "https://other.example"}, 403, "Origin"),
            (form(small), {"Sec-Fetch-Site": "cross-site"}, 403, "Origin"),
        ]:
            answer = await http.post("/runs", headers=headers, **given)
            assert answer.status_code == status and words in answer.text, (words, answer.text)
        assert not await http.controller.runs()


async def test_the_limit_on_all_of_a_run_s_files_gives_413(monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_TOTAL", 5)
    async with service() as http:
        run = await post(http, "/runs", message="Hi")
        path = f"/runs/{run['id']}/send"
        assert (await http.post(path, **form(("a.txt", b"abc")))).status_code == 200
        assert (await http.post(path, **form(("b.txt", b"def")))).status_code == 413
        follow_up = form(("b.txt", b"def"), after=run["id"])
        assert (await http.post("/runs", **follow_up)).status_code == 413


@pytest.mark.parametrize(
    ("path", "user", "declared", "sent", "expected"),
    [
        ("/runs", "ana", 99_000_000, 0, b"413"),
        ("/ag-ui", "ana", 99_000_000, 0, b"413"),
        ("/runs", "ana", 40_000_000, limits.LARGEST_FILE + 100, b"413"),
        ("/runs/any/cancel", "ana", 1_000_000, 0, b"413"),
        ("/runs", "", 40_000_000, 0, b"401"),
        ("/ag-ui", "", 40_000_000, 0, b"401"),
    ],
)
async def test_an_upload_is_refused_before_it_has_all_come(path, user, declared, sent, expected):
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nCookie: user={user}\r\n"
        f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {declared}\r\n\r\n"
        '--b\r\nContent-Disposition: form-data; name="files"; filename="big.bin"\r\n\r\n'
    )
    async with service(**ACCOUNTS) as http:
        reader, writer = await asyncio.open_connection("127.0.0.1", http.base_url.port)
        writer.write(head.encode() + b"x" * sent)
        answer = await asyncio.wait_for(reader.readuntil(b"}"), 10)
        writer.close()
        assert answer.split()[1] == expected


async def test_a_form_that_is_cut_short_is_refused_and_not_stored_without_its_file():
    part = b'--B\r\nContent-Disposition: form-data; name="%s\r\n\r\n%s'
    body = part % (b'message"', b"Look\r\n") + part % (b'files"; filename="a.png"', b"half")
    async with service() as http:
        headers = {"Content-Type": "multipart/form-data; boundary=B"}
        answer = await http.post("/runs", content=body, headers=headers)
        assert answer.status_code == 400 and "closing boundary" in answer.text
        assert not (await http.get("/runs")).json()["runs"]
