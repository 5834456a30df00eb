from copilot_proxy.edits.files import SourceFile


def test_a_file_that_crashes_its_grammar_does_so_once_and_spares_other_files(caplog):
    fatal = SourceFile("a.yaml", "- " * 1000 + "a\n")
    assert fatal.node_at(0, 0) == fatal.node_at(0, 0)
    assert len(caplog.messages) <= 1  # none, should the grammar be mended
    assert SourceFile("b.py", "total = 1\n").node_at(0, 0).text == b"total"
