import pytest

from tradewarden.core.errors import InputError
from tradewarden.evidence.manual import Manual


def test_the_best_section_comes_first_and_code_comments_are_not_headings(tmp_path):
    (tmp_path / "a.md").write_text("# Orders\nAn order may be denied.\n## Cash\nIt is a float.\n")
    (tmp_path / "b.md").write_text("# Denials\n```python\n# denied orders\n```\nWhy we deny.\n")
    found = Manual(tmp_path).search('"denial" OR (orders*')
    assert {hit["heading"] for hit in found} == {"Denials", "Orders"}
    assert Manual(tmp_path).search("floats")[0] == {
        "page": "a.md",
        "heading": "Cash",
        "text": "It is a float.",
    }


def test_the_real_manual_is_found():
    assert Manual().search("FRED vintage")[0]["page"] == "evidence.md"


def test_a_search_with_no_words_is_refused():
    with pytest.raises(InputError, match="at least one word"):
        Manual().search("?!")
