import random

from crid_afri.core.phonemes import PHONEMES, dictionary, guess, pronounce
from crid_afri.peers import original_g2p, unknown_words


def test_the_network_matches_g2p_en_on_2000_unknown_words():
    unknown = unknown_words(2000, seed=0)
    assert len(set(unknown) - dictionary().keys()) == 2000
    predict = original_g2p()
    assert pronounce(unknown) == [tuple(predict(word)) for word in unknown]


def test_it_matches_on_very_short_and_very_long_words():
    odd = ["q", "zz", "".join(random.Random(0).choices("abdeiklmnosu", k=60))]
    predict = original_g2p()
    assert guess(odd) == [tuple(predict(word)) for word in odd]


def test_the_dictionary_holds_only_known_phonemes():
    assert set(" ".join(dictionary().values()).split()) <= set(PHONEMES)
