"""Tokenizers, chat templates and streaming."""

import pytest
from llama_chat import Streamer
from llama_folder import read_folder
from llama_gguf import read_gguf
from llama_vocabulary import chat_from

from .tiny import TOKENS, Tiny, tokenizer

PROMPT = "hello world 123 é你🙂"


@pytest.fixture(params=["folder", "gguf"])
def chat(request, tmp_path):
    if request.param == "folder":
        return read_folder(Tiny().write_folder(tmp_path))[2]
    return read_gguf(Tiny().write_gguf(tmp_path))[2]


def test_the_template_is_applied(chat):
    assert chat.encode(PROMPT) == tokenizer().encode(f"<s><user>{PROMPT}:").ids


def test_characters_are_streamed_whole_up_to_the_end_of_text(chat):
    tokens = tokenizer().encode("é<user>你🙂!</s>unseen").ids
    assert list(Streamer(chat, len(TOKENS)).stream(tokens)) == ["é", "", "你", "🙂", "!"]


def test_a_template_and_stops_in_files_of_their_own(tmp_path):
    Tiny().write_folder(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content + eos_token }}")
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [2, 7]}')
    chat = read_folder(tmp_path)[2]
    assert (chat.encode("hell"), chat.stops) == ([TOKENS.index("hell"), 1], {1, 2, 7})


@pytest.mark.parametrize(
    ("splitter", "expected"),
    [("smollm", "1 2 1 2"), ("gpt-2", "12 12"), ("llama-bpe", "<s> 12 1 2")],
)
def test_each_way_of_cutting_words(splitter, expected):
    changes = {"tokenizer.ggml.pre": splitter, "tokenizer.chat_template": None}
    chat = chat_from(Tiny().gguf_fields() | changes)
    assert [TOKENS[token] for token in chat.encode("1212")] == expected.split()


def test_sentence_pieces():
    pieces = ["<s>", "</s>", "<0xC3>", "<0xA9>", "▁", "a", "b", "c", "ab", "bc", "▁a"]
    fields = {"model": "llama", "tokens": pieces, "token_type": [3, 3, 6, 6, *[1] * 7]}
    fields |= {"scores": [*[0] * 8, -2, -1, -3], "bos_token_id": 0, "eos_token_id": 1}
    chat = chat_from({f"tokenizer.ggml.{key}": value for key, value in fields.items()})
    tokens = chat.encode("abc é")
    assert [pieces[token] for token in tokens] == ["<s>", "▁a", "bc", "▁", "<0xC3>", "<0xA9>"]
    assert list(Streamer(chat, len(pieces)).stream(tokens)) == ["", " a", "bc", " ", "é"]
