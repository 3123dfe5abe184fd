"""Builds a tokenizer from the vocabulary in a GGUF file."""

from gguf import TokenType
from llama_chat import Chat
from llama_errors import require
from tokenizers import Regex, Tokenizer, decoders, normalizers, processors
from tokenizers import pre_tokenizers as splitters
from tokenizers.models import BPE

LLAMA3_WORD = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# A file only names the way that text is cut into words.
SPLITTERS = {
    "gpt-2": [splitters.ByteLevel(add_prefix_space=False)],
    "smollm": [
        splitters.Digits(individual_digits=True),
        splitters.ByteLevel(add_prefix_space=False),
    ],
    "llama-bpe": [
        splitters.Split(Regex(LLAMA3_WORD), "isolated"),
        splitters.ByteLevel(add_prefix_space=False, use_regex=False),
    ],
}
SPACE = "\N{LOWER ONE EIGHTH BLOCK}"


def byte_pairs(fields, ids):
    name = fields.get("tokenizer.ggml.pre")
    require("the pre-tokenizer", name, *SPLITTERS)
    merges = [tuple(merge.split(" ")) for merge in fields["tokenizer.ggml.merges"]]
    tokenizer = Tokenizer(BPE(ids, merges, ignore_merges=name == "llama-bpe"))
    tokenizer.pre_tokenizer = splitters.Sequence(SPLITTERS[name])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentence_pieces(fields, ids):
    """Any two pieces merge if they spell a third, those with the highest score first."""
    scores = fields["tokenizer.ggml.scores"]
    pieces = sorted(ids, key=lambda piece: -scores[ids[piece]])
    cuts = ((piece[:i], piece[i:]) for piece in pieces for i in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in ids and right in ids]
    tokenizer = Tokenizer(BPE(ids, merges, byte_fallback=True))
    prefix = SPACE if fields.get("tokenizer.ggml.add_space_prefix", True) else ""
    steps = [normalizers.Prepend(prefix)] if prefix else []
    tokenizer.normalizer = normalizers.Sequence([*steps, normalizers.Replace(" ", SPACE)])
    tokenizer.decoder = decoders.Sequence([decoders.Replace(SPACE, " "), decoders.ByteFallback()])
    return tokenizer


def chat_from(fields):
    builders, kind = {"gpt2": byte_pairs, "llama": sentence_pieces}, fields["tokenizer.ggml.model"]
    require("the tokenizer", kind, *builders)
    tokens = fields["tokenizer.ggml.tokens"]
    tokenizer = builders[kind](fields, {token: i for i, token in enumerate(tokens)})

    def of_type(wanted):
        typed = zip(tokens, fields["tokenizer.ggml.token_type"], strict=True)
        return [token for token, type_ in typed if type_ == wanted.value]

    tokenizer.add_special_tokens(of_type(TokenType.CONTROL))
    tokenizer.add_tokens(of_type(TokenType.USER_DEFINED))

    bos, eos = fields["tokenizer.ggml.bos_token_id"], fields["tokenizer.ggml.eos_token_id"]
    usually_adds_bos = kind == "llama" or fields["tokenizer.ggml.pre"] == "llama-bpe"
    if fields.get("tokenizer.ggml.add_bos_token", usually_adds_bos):
        tokenizer.post_processor = processors.TemplateProcessing("bos $A", None, [("bos", bos)])
    stops = {eos, fields.get("tokenizer.ggml.eot_token_id", eos)}
    return Chat(tokenizer, fields.get("tokenizer.chat_template"), tokens[bos], tokens[eos], stops)
