import pytest
import torch
from transformers import BertConfig, BertForTokenClassification, BertTokenizer

from crid_afri.core.files import InputError
from crid_afri.names.audit import audit
from crid_afri.names.entities import join_tagged, merge_tags
from crid_afri.names.tagger import WINDOW_PIECES, Tagger

LABELS = ["O", "B-PER", "I-PER", "B-LOC"]
PIECES = {"Ngo": "B-PER", "Ng": "B-PER", "Obi": "I-PER", "Lagos": "B-LOC", "##zi": "B-LOC"}
PIECES |= dict.fromkeys(
    ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "met", "in", "ang", "a", "s", "'", ","], "O"
)


def save_tagger(folder, labels=LABELS):
    """A real BERT with no layers, whose label for a piece is the one in PIECES."""
    config = BertConfig(
        vocab_size=len(PIECES),
        hidden_size=4,
        num_hidden_layers=0,
        num_attention_heads=1,
        id2label=dict(enumerate(labels)),
    )
    model = BertForTokenClassification(config)
    with torch.no_grad():
        model.bert.embeddings.word_embeddings.weight[:] = torch.eye(4)[
            list(map(LABELS.index, PIECES.values()))
        ]
        model.classifier.weight[:] = 5 * torch.eye(4)
    model.save_pretrained(folder)
    BertTokenizer({piece: at for at, piece in enumerate(PIECES)}, do_lower_case=False).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tagger(tmp_path_factory.mktemp("tagger"))


def found(model, *texts):
    return [[(entity.text, entity.kind) for entity in entities] for entities in Tagger(model).tag(texts)]


def test_pieces_become_whole_words_as_the_text_spells_them(model):
    assert found(model, "Ngozi  Obi met Ng'ang'a's, Obi in\nLagos") == [
        [("Ngozi  Obi", "PER"), ("Ng'ang'a", "PER"), ("Obi", "PER"), ("Lagos", "LOC")]
    ]


def test_results_follow_the_input_whatever_the_batches(model):
    texts = [f"{'in ' * (n % 23)}Lagos" for n in range(50)]
    assert [entities[0].start for entities in Tagger(model).tag(texts)] == [len(text) - 5 for text in texts]
    assert found(model, "", " ", "Lagos") == [[], [], [("Lagos", "LOC")]]
    assert found(model) == []


def test_a_text_longer_than_the_window_loses_and_repeats_nothing(model):
    text = "Ngozi Obi met in Lagos " * WINDOW_PIECES
    assert found(model, text, "Lagos")[0] == [("Ngozi Obi", "PER"), ("Lagos", "LOC")] * WINDOW_PIECES
    starts = [piece.start for piece in Tagger(model).pieces([text])[0]]
    assert starts == sorted(set(starts)) and len(starts) == 6 * WINDOW_PIECES


def test_a_model_that_knows_no_entities_is_refused(tmp_path):
    with pytest.raises(InputError, match="tags none of PER"):
        Tagger(save_tagger(tmp_path, ["NOUN", "VERB", "ADJ", "DET"]))


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path.name}' cannot be loaded"):
        Tagger(str(tmp_path))


def test_neighbouring_entities_stay_apart_and_punctuation_is_none():
    pairs = [("Kano", "B-LOC"), ("Jos", "B-LOC"), ("Ada", "I-PER"), ("!", "B-ORG")]
    assert [entity.text for entity in merge_tags(*join_tagged(pairs))] == ["Kano", "Jos", "Ada"]


def test_the_audit_has_the_papers_subsets_with_a_tagger(model, tmp_path):
    path = tmp_path / "system.csv"
    path.write_text("reference,prediction\nmet in,met in\nin Lagos,in lakes\nNgozi met,go see met\n")
    scores = audit(path, tagger=model, names=["Ngozi"]).set_index("subset")
    assert scores["n"].to_dict() == {"All": 3, "No-NER": 1, "AfriNER": 2, "AfriVal": 1}
    assert scores["wer"].tolist() == [3 / 6, 0, 3 / 4, 1]
    assert audit(path, tagger=model)["subset"].tolist() == ["All", "No-NER", "AfriNER"]
