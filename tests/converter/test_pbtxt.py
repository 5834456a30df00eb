import pytest

from converter.errors import ConversionError
from converter.targets.pbtxt import format_parameters, read_parameters


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "config.pbtxt").write_text(text, "utf-8")
        return read_parameters(tmp_path / "config.pbtxt")

    return read


def test_what_is_written_is_read(read):
    parameters = {"tokenizer": 'C:\\my "modèles" # 1\n', "end_id": "0"}
    assert read(format_parameters(parameters)) == parameters


@pytest.mark.parametrize(
    "text",
    [
        "parameters [{ value { string_value: '2' } key: 'ranks' }]",
        'parameters: { key: "ranks", value: { string_value: "2" } }',
        'of_a_later_triton { on: true } parameters { key: "ranks" value { string_value: "2" } }',
    ],
)
def test_every_spelling_that_triton_takes(read, text):
    assert read(text) == {"ranks": "2"}


def test_a_broken_config_is_named_with_its_line(read):
    with pytest.raises(ConversionError, match=r"config\.pbtxt is not a Triton config: 2:"):
        read('name: "model"\nmax_batch_size: many\n')
