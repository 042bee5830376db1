"""Images and documents, through both of OpenAI's APIs and through JSON turns."""

import pytest
from model_server import ModelServer, error

from phasegate.models import (
    Call,
    File,
    Message,
    ModelError,
    ModelUnavailable,
    OpenAIModel,
    Request,
    ToolSpec,
)

PHOTO = File(b"\x89PNG\xfb\xff", "image/png", "dent.png")
BILL = File(b"%PDF-1.7", "application/pdf", "bill")
SONG = File(b"ID3", "audio/mpeg", "song.mp3")
TOOLS = [ToolSpec("look", "Look.", {"type": "object", "properties": {}})]
LOOKED = [
    Message("user", files=(BILL,)),
    Message("assistant", calls=(Call("look", id="a"), Call("look", id="b"))),
    Message("tool", call_id="a", files=(PHOTO,)),
    Message("tool", "nothing", call_id="b"),
]


async def sent(messages, api="chat", replies=('{"say": "I see."}',), **options):
    with ModelServer(replies) as server:
        await OpenAIModel("m", server.url, "", api, **options).complete(Request(messages, TOOLS))
    assert not server.rejected
    return server.model.requests[-1].messages


def data(messages):
    return [file.data for message in messages for file in message.files]


async def test_each_kind_of_file(api):
    notes = File("Café".encode("utf-8-sig"), "text/plain", "notes.txt")
    order = File(b'{"id": 17}', "application/ld+json", "order.json")
    (got,) = await sent([Message("user", "Look", files=(PHOTO, notes, BILL, SONG, order))], api)
    assert [(f.data, f.media_type, f.name) for f in got.files] == [
        (PHOTO.data, "image/png", ""),
        (BILL.data, "application/pdf", "bill.pdf"),
    ]
    assert got.content.endswith("Look") and "ID3" not in got.content
    for text in (PHOTO, BILL, SONG, f"{notes}\nCafé\n", f'{order}\n{{"id": 17}}\n'):
        assert str(text) in got.content


async def test_a_text_file_is_known_by_its_name_too():
    config = File(b"city: Oslo", "application/octet-stream", "trip.YAML")
    sales = File(b"May,12", "application/vnd.ms-excel", "sales.csv")  # As Windows uploads it.
    (got,) = await sent([Message("user", files=(config, sales))])
    assert "city: Oslo" in got.content and "May,12" in got.content


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
async def test_text_in_another_encoding_says_so(encoding):
    (got,) = await sent([Message("user", files=(File("Zoë".encode(encoding), "text/csv"),))])
    assert ("Zoë" if "utf" in encoding else "not valid UTF-8") in got.content


async def test_a_long_text_is_cut_and_says_so():
    (got,) = await sent([Message("user", files=(File(b"x" * 100_500, "text/csv"),))])
    assert got.content.count("x" * 1000) == 100 and "cut: 500 more characters" in got.content


async def test_a_tools_image_follows_the_last_result(api):
    got = await sent(LOOKED, api)
    assert [m.role for m in got] == ["user", "assistant", "tool", "tool", "user"]
    assert data(got[-1:]) == [PHOTO.data] and str(PHOTO) in got[2].content


async def test_json_turns_keep_files(api):
    got = await sent(LOOKED, api, constrain="schema")
    assert [m.role for m in got] == ["system", "user", "assistant", "user"]
    assert data(got) == [BILL.data, PHOTO.data] and str(PHOTO) in got[-1].content


async def test_joining_messages_keeps_files():
    replies = [error(500, "Conversation roles must alternate user/assistant"), "I see."]
    got = await sent([*LOOKED, Message("user", "And this", files=(BILL,))], replies=replies)
    assert data(got[-1:]) == [PHOTO.data, BILL.data]


async def test_a_text_only_model_gets_names_and_text(api):
    notes = File(b"A dent.", "text/plain")
    got = await sent([*LOOKED, Message("user", files=(notes,))], api, text_only=True)
    assert not data(got)
    for message, file in [(got[0], BILL), (got[2], PHOTO)]:
        assert message.content == f"{file}\n[its content is not shown to you]"
    assert "A dent." in got[-1].content


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (400, "unsupported content[].type"),
        (400, "'input_file' is not supported by llamacpp at this moment"),
        (500, 'Failed to parse messages: Unsupported content part type: "image_url"'),
        (400, "this model does not support image input"),
        (500, "this model is missing data required for image input"),
        (400, "facebook/opt-125m is not a multimodal model"),
        (400, "Invalid content type. image_url is only supported by certain models."),
        (404, "No endpoints found that support image input"),
        (400, "messages[0]: unknown variant `image_url`, expected `text`"),
    ],
)
async def test_a_model_that_cannot_see_fails_at_once(status, words):
    with (
        ModelServer(lambda request: error(status, words)) as server,
        pytest.raises(ModelError, match="text_only=True") as caught,
    ):
        await OpenAIModel("m", server.url).complete(Request(LOOKED, TOOLS, must_call=True))
    assert (type(caught.value), len(server.requests)) == (ModelError, 1)


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [(400, "You uploaded an unsupported image.", ModelError), (503, "Busy", ModelUnavailable)],
)
async def test_other_errors_are_not_taken_for_blindness(status, words, kind):
    with pytest.raises(kind) as caught:
        await sent(LOOKED, replies=[error(status, words)])
    assert "text_only" not in str(caught.value)


async def test_a_tools_image_does_not_stop_a_model_that_cannot_see(caplog):
    with ModelServer([error(400, "This model does not support images"), "Fine"]) as server:
        request = Request([Message("user", "Look"), *LOOKED[1:]], TOOLS)
        assert (await OpenAIModel("m", server.url).complete(request)).text == "Fine"
    assert "text_only=True" in caplog.text
