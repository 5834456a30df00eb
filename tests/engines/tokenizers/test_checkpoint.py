import json

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.errors import SetupError
from tests.converter.checkpoints import small_tokenizer


@pytest.fixture(scope="module")
def codegen():
    return load_tokenizer("codegen")


def saved(folder, library, **files):
    library.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return load_tokenizer(str(folder))


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("\n    return x", [198, 50284, 7783, 2124]),
        (" " * 40, [50257, 50279]),
        ("\t" * 11, [50287, 50294]),
        ("a\n\nb", [64, 198, 198, 65]),
    ],
)
def test_codegens_ids(codegen, text, ids):
    assert codegen.encode(text) == ids
    assert (len(codegen.pieces), codegen.start_ids, codegen.end_ids) == (50295, (), {50256})


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text() | st.sampled_from(["<|endoftext|>", "   ", "\t\t", "\r\n"])).map("".join))
def test_the_pieces_spell_any_text(codegen, text):
    assert codegen.decode(codegen.encode(text)) == text.encode()


def test_a_hub_id_is_downloaded():
    smollm2 = load_tokenizer("HuggingFaceTB/SmolLM2-135M")
    assert (len(smollm2.pieces), smollm2.start_ids, smollm2.end_ids) == (49152, (), {0})
    assert smollm2.pieces[smollm2.markers["<file_sep>"]] == b""


def test_a_marker_that_is_not_flagged_as_special_stays_text(tmp_path):
    library = small_tokenizer(infill=True)
    library.enable_truncation(4)
    library.enable_padding(length=99)
    tokenizer = saved(tmp_path, library)
    assert tokenizer.markers["<eom>"] == library.token_to_id("<eom>")
    assert tokenizer.pieces[tokenizer.markers["<eom>"]] == b""
    assert len(tokenizer.pieces) == library.get_vocab_size()
    assert tokenizer.decode(tokenizer.encode("a<eom>    <mask_1>")) == b"a<eom>    <mask_1>"


def test_only_a_control_token_is_believed_to_be_an_end(tmp_path):
    library = small_tokenizer(infill=True)
    end, eom = map(library.token_to_id, ["<|endoftext|>", "<eom>"])
    tokenizer = saved(tmp_path, library, generation_config={"eos_token_id": [2, eom]})
    assert tokenizer.end_ids == {end, eom}


def test_the_saved_rules_and_tokens_beat_those_of_the_models_class(tmp_path):
    library = small_tokenizer()
    split_letters = pre_tokenizers.Split(tokenizers.Regex("."), "isolated")
    library.pre_tokenizer = pre_tokenizers.Sequence([split_letters, library.pre_tokenizer])
    config = {"tokenizer_class": "GPT2Tokenizer", "pad_token": "<pad>"}
    tokenizer = saved(tmp_path, library, tokenizer_config=config)
    assert tokenizer.encode("def") == library.encode("def").ids
    assert len(tokenizer.pieces) == library.get_vocab_size()
    of_the_class = AutoTokenizer.from_pretrained(tmp_path)
    assert of_the_class.encode("def") != tokenizer.encode("def")
    assert len(of_the_class) > len(tokenizer.pieces)


def test_a_begin_token_that_only_the_config_asks_for(tmp_path):
    library = small_tokenizer()
    config = {"add_bos_token": True, "bos_token": "<|endoftext|>"}
    tokenizer = saved(tmp_path, library, tokenizer_config=config)
    assert tokenizer.start_ids == (library.token_to_id("<|endoftext|>"),)
    assert AutoTokenizer.from_pretrained(tmp_path).encode("def") == tokenizer.encode("def")


@pytest.mark.parametrize(("name", "size"), [("tokenizer.json", 0), ("my own.json", 100_001)])
def test_transformers_reads_the_file(tmp_path, monkeypatch, name, size):
    """It takes another way for a vocabulary as large as Qwen's."""
    loaded, load = [], AutoTokenizer.from_pretrained

    def recording(*arguments, **options):
        loaded.append(load(*arguments, **options))
        return loaded[-1]

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", recording)
    definition = json.loads(small_tokenizer().to_str()) | {"added_tokens": []}
    vocabulary = definition["model"]["vocab"]
    vocabulary |= {f"filler{id_}": id_ for id_ in range(len(vocabulary), size)}
    (tmp_path / name).write_text(json.dumps(definition))
    ids = load_tokenizer(str(tmp_path / name)).encode("def area")
    assert [pretrained.encode("def area") for pretrained in loaded] == [ids]


def test_a_slow_tokenizers_files_are_built_into_one(tmp_path):
    library = small_tokenizer()
    library.model.save(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    assert load_tokenizer(str(tmp_path)).encode("def area") == library.encode("def area").ids


def test_a_checkpoints_own_code_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "y")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"auto_map": {"AutoTokenizer": ["own.Own", None]}, "tokenizer_class": "Own"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.raises(SetupError, match=r"has no tokenizer\.json"):
        load_tokenizer(str(tmp_path))
    assert saved(tmp_path, small_tokenizer()).encode("def")
    assert not (tmp_path / "ran").exists()


def test_a_sentencepiece_vocabulary(tmp_path):
    spellings = ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), "▁", "a", "▁a"]
    vocabulary = {spelling: id_ for id_, spelling in enumerate(spellings)}
    library = tokenizers.Tokenizer(models.BPE(vocabulary, [("▁", "a")], byte_fallback=True))
    library.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    library.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    library.add_special_tokens(spellings[:3])
    library.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer = saved(tmp_path, library, tokenizer_config={"eos_token": {"content": "</s>"}})
    assert (tokenizer.start_ids, tokenizer.end_ids, tokenizer.adds_space) == ((1,), {2}, True)
    assert tokenizer.decode(tokenizer.encode("a é</s>", continues=True)) == "a é</s>".encode()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(tmp_path, encoding):
    library = small_tokenizer()
    (tmp_path / "mine.json").write_text(library.to_str(), encoding, newline="\r\n")
    assert load_tokenizer(str(tmp_path / "mine.json")).encode("def") == library.encode("def").ids


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "has no tokenizer.json"),
        ({"config.json": '{"model_type": "gpt2"}'}, "has no tokenizer.json"),
        ({"tokenizer.json": "version https://git-lfs"}, "tokenizer.json is not a tokenizer"),
        ({"tokenizer.json": tokenizers.Tokenizer(models.WordPiece()).to_str()}, "only byte-level"),
        (
            {"tokenizer.json": small_tokenizer().to_str(), "tokenizer_config.json": "[1]"},
            "tokenizer_config.json is not a JSON object",
        ),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SetupError, match=cause):
        load_tokenizer(str(tmp_path))


@pytest.mark.parametrize("path", ["/no/such", "./missing", "gone/tokenizer.json"])
def test_a_missing_path_is_named(path):
    with pytest.raises(SetupError, match=f"{path}: there is no such"):
        load_tokenizer(path)
