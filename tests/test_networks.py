import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crid_afri.core import sources
from crid_afri.core.files import InputError
from crid_afri.intent.confusions import align, med_pair
from crid_afri.intent.networks import from_nbest, from_posteriors, read_kaldi, read_spokenvec

WORD = st.sampled_from(["add", "had", "it", "my", "list"])
SENTENCE = st.lists(WORD, max_size=7)


@given(SENTENCE, SENTENCE)
def test_an_alignment_holds_both_sentences_and_confuses_only_different_words(first, second):
    columns = align(first, second)
    assert ([a for a, _ in columns if a], [b for _, b in columns if b]) == (first, second)
    assert all(a != b for a, b in med_pair(" ".join(first), " ".join(second)).confused_words)


@given(st.lists(SENTENCE, min_size=1, max_size=5, unique_by=tuple))
def test_every_hypothesis_is_a_path_of_its_network(hypotheses):
    network = from_nbest([" ".join(words) for words in hypotheses])
    assert [" ".join(path).split() for path in network.paths] == hypotheses
    assert all(list(pair.first) == hypotheses[0] for pair in network.pairs())


@given(st.lists(st.dictionaries(WORD, st.floats(0.01, 1), min_size=1), max_size=4))
def test_the_kept_paths_are_the_likeliest(slots):
    def probability(path):
        return math.prod(slot[word] for slot, word in zip(slots, path, strict=True))

    best = sorted(map(probability, itertools.product(*slots)), reverse=True)[:5]
    assert list(map(probability, from_posteriors(slots, 5).paths)) == pytest.approx(best)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("u [ 1 0.7 2 ]", "not pairs"),
        ("u [ 1 0.7", "expected an utterance id"),
        ("u [ 1 high ]", "high"),
        ("u [ 1 nan ]", "not a probability"),
        ("u [ ]", "no word"),
        ("[ 1 1 ]", "expected an utterance id"),
    ],
)
def test_a_bad_sausage_names_its_row(tmp_path, line, cause):
    (tmp_path / "words.txt").write_text("<eps> 0\nadd 1\nhad 2\n")
    (tmp_path / "sausages").write_text(f"fine [ 1 1 ]\n{line}\n")
    with pytest.raises(InputError, match=f"sausages, row 2: .*{cause}"):
        read_kaldi(tmp_path / "sausages", tmp_path / "words.txt")


def test_spokenvec_has_one_network_for_each_utterance_with_rivals(mirror):
    networks = read_spokenvec(sources.SPOKENVEC.fetch("data/snips_tts_asr/valid.conf.csv"))
    assert len(networks) == 696
    assert sum(len(pair.confusions) for network in networks for pair in network.pairs()) > 696
