"""The example's command line: what it prints, and what it refuses."""

import runpy

import numpy as np
import pytest

from . import reference
from .conftest import EXAMPLE
from .tiny import TOKENS, Tiny, tokenizer


@pytest.fixture
def run(monkeypatch, capsys):
    def run(model, *options, prompt="hello"):
        monkeypatch.setattr("sys.argv", ["llama", prompt, "--model", str(model), *options])
        runpy.run_path(EXAMPLE / "__main__.py", run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(run):
    def refusal(*arguments, **keywords):
        with pytest.raises(SystemExit) as caught:
            run(*arguments, **keywords)
        [line] = caught.value.code.splitlines()
        return line

    return refusal


def talker(**changes):
    """A model that says only letters."""
    tiny = Tiny(**changes)
    tiny.weights["lm_head.weight"][[not (t.isascii() and t.isalpha()) for t in TOKENS]] = 0
    return tiny


def answer(tiny, count):
    return reference.continuation(tiny, tokenizer().encode("<s><user>hello:").ids, count)


def test_tilewright_check_passes_without_pytorch(project):
    tiny = talker()
    path = tiny.write_gguf(project.directory, ["Q4_0", "Q8_0", "F16"])
    project.write("hidden/torch.py", "raise ImportError")
    command = "-m", "tilewright", "check", EXAMPLE, "hello", "--model", path, "--tokens", "3"
    done = project.python(*command, PYTHONPATH="hidden")
    assert done.returncode == 0, done.stderr
    assert "no findings in" in done.stderr
    assert done.stdout == tokenizer().decode(answer(tiny, 3)) + "\n"


def test_text_ends_with_the_context(tmp_path, checked, run):
    tiny = talker(max_position_embeddings=7)
    assert run(tiny.write_folder(tmp_path)) == tokenizer().decode(answer(tiny, 3)) + "\n"


def test_text_ends_at_the_end_of_text(tmp_path, checked, run):
    tiny = talker()
    tokens = answer(tiny, 6)
    tiny.settings["eos_token_id"] = stop = next(token for token in tokens if token != tokens[0])
    printed = run(tiny.write_folder(tmp_path), "--weights", "float16")
    assert printed == tokenizer().decode(tokens[: tokens.index(stop)]) + "\n"


def test_weights_that_are_not_numbers(tmp_path, refusal):
    tiny = Tiny()
    tiny.weights["model.norm.weight"][3] = np.nan
    assert "the logits are not numbers" in refusal(tiny.write_gguf(tmp_path))


def test_a_type_that_is_refused_can_be_converted(tmp_path, checked, run, refusal):
    tiny = talker()
    path = tiny.write_gguf(tmp_path, ["Q5_0"])
    assert "token_embd has the type Q5_0, which is not supported" in refusal(path)
    printed = run(path, "--weights", "float32", "--tokens", "1")
    assert printed == tokenizer().decode(answer(tiny, 1)) + "\n"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gpt2"}, "the architecture is gpt2"),
        ({"hidden_act": "gelu"}, "hidden_act is gelu"),
        ({"attention_bias": True}, "attention_bias is not supported"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is not supported"),
        ({"rope_scaling": {"type": "linear"}}, "the RoPE scaling is linear"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "the RoPE scaling is yarn"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "'factor' is missing"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"num_key_value_heads": 4}, "6 query heads cannot share 4"),
        ({"head_dim": 47}, "even head size"),
        ({"num_hidden_layers": 0}, "layers is 0"),
        ({"num_hidden_layers": 3}, "blk.2.attn_norm.weight is missing"),
        ({"intermediate_size": 128}, "ffn_gate has the shape (160, 96)"),
        ({"max_position_embeddings": 4}, "the prompt has 5 tokens, but the context is 4"),
        ({"vocab_size": 100}, "which the model lacks"),
    ],
)
def test_a_folders_settings_are_refused(tmp_path, refusal, changes, cause):
    tiny = Tiny()
    tiny.settings |= changes
    assert cause in refusal(tiny.write_folder(tmp_path))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"general.architecture": "qwen2"}, "the architecture is qwen2"),
        ({"split.count": 2}, "the number of files in the model is 2"),
        ({"llama.expert_count": 8}, "the number of experts is 8"),
        ({"llama.rope.scaling.type": "yarn"}, "the RoPE scaling is yarn"),
        ({"llama.rope.scale_linear": 2.0}, "scale_linear is 2.0"),
        ({"llama.rope.dimension_count": 24}, "dimension_count is 24"),
        ({"llama.block_count": None}, "'llama.block_count' is missing"),
        ({"llama.block_count": 1}, "the tensor blk.1.attn_k.weight is not supported"),
        ({"tokenizer.ggml.model": "bert"}, "the tokenizer is bert"),
        ({"tokenizer.ggml.pre": "tekken"}, "the pre-tokenizer is tekken"),
        ({"tokenizer.chat_template": "{% if %}"}, "the chat template fails"),
    ],
)
def test_a_files_fields_are_refused(tmp_path, refusal, fields, cause):
    assert cause in refusal(Tiny().write_gguf(tmp_path, fields=fields))


@pytest.mark.parametrize("length", [6, 100, 2000, 6000, 100_000, -40])
def test_a_truncated_gguf_file(tmp_path, refusal, length):
    path = Tiny().write_gguf(tmp_path, ["Q4_0"])
    path.write_bytes(path.read_bytes()[:length])
    assert f"{path} is truncated or damaged" in refusal(path)


@pytest.mark.parametrize("name", ["config.json", "model-1.safetensors", "tokenizer.json"])
def test_a_truncated_or_missing_file_of_a_folder(tmp_path, refusal, name):
    path = Tiny().write_folder(tmp_path, shards=2) / name
    path.write_bytes(path.read_bytes()[:-10])
    assert f"cannot read {path}" in refusal(tmp_path)
    path.unlink()
    assert f"cannot read {path}" in refusal(tmp_path)


def test_paths_that_hold_no_model(tmp_path, refusal):
    assert "is not a GGUF file" in refusal(Tiny().write_folder(tmp_path) / "model.safetensors")
    assert "No such file" in refusal(tmp_path / "absent.gguf")
    assert "is no file or folder" in refusal(tmp_path / "absent")  # nor a valid name on the Hub


def test_a_model_on_the_hub_is_refused_before_its_weights_are_fetched(
    tmp_path, monkeypatch, refusal
):
    folder = Tiny(model_type="gpt2").write_folder(tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, file: folder / file)
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    assert "the architecture is gpt2" in refusal("some/model")


def test_tensors_that_are_refused(tmp_path, refusal):
    assert "is float64" in refusal(Tiny().write_folder(tmp_path, np.float64))
    narrow = Tiny(hidden_size=40).write_folder(tmp_path)
    assert "is not a multiple of Q8_0 block size" in refusal(narrow, "--weights", "Q8_0")
    headless = Tiny()
    del headless.weights["lm_head.weight"]
    assert "lm_head.weight is missing" in refusal(headless.write_folder(tmp_path))


def test_an_empty_prompt_without_a_template(tmp_path, refusal):
    path = Tiny().write_gguf(tmp_path, fields={"tokenizer.chat_template": None})
    assert "the prompt is empty" in refusal(path, prompt="")
