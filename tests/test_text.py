import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crid_afri.core.text import WORD, fold, normalise, spell_numbers, words

TEXT = st.text(st.sampled_from([*"aAnNgG'’`ʼ-., \n7éÉọỌƆɔɛŋƊ\u0300\u0323\u00ad<>"]))


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("name", ["Ng'ang'a", "Adébáyọ̀", "Ɔsɛi", "Um", "ǃXóõ"])
def test_a_name_stays_whole(name, form):
    expected = unicodedata.normalize("NFC", name.lower())
    assert words(unicodedata.normalize(form, f"“{name},” she said.")) == [expected, "she", "said"]


@pytest.mark.parametrize("apostrophe", "’‘ʼ`´")
def test_apostrophes_are_one_letter(apostrophe):
    assert normalise(f"Ng{apostrophe}ang{apostrophe}a") == "ng'ang'a"


def test_a_line_break_separates_words():
    assert words("one\ntwo") == ["one", "two"]


def test_a_soft_hyphen_does_not():
    assert words("Chi\u00adnedu") == ["chinedu"]


@given(TEXT)
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


@given(TEXT)
def test_composed_and_decomposed_text_agree(text):
    assert normalise(unicodedata.normalize("NFD", text)) == normalise(unicodedata.normalize("NFC", text))


@given(TEXT)
def test_spans_and_words_correspond(text):
    assert [normalise(found) for found in WORD.findall(text)] == words(text)


def test_folding_keeps_african_letters():
    assert [fold(name) for name in ["Ɗanjuma", "Ɔsɛi", "Ŋgozi"]] == ["danjuma", "osei", "nggozi"]


def test_a_huge_number_is_read_digit_by_digit():
    assert spell_numbers("9" * 5000) == " ".join(["nine"] * 5000)
