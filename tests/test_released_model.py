"""A default classifier that release 0.1.0 saved still gives the probabilities that it gave.

That release trained tests/default_0.1.0 on four model-written commands, with no encoder.
Never make it again: a later format needs a folder of its own beside it.
"""

from pathlib import Path

import numpy as np

from crid_afri.intent.workflow import load_model


def test_it_predicts_as_it_did():
    model = load_model(Path(__file__).parent / "default_0.1.0")
    assert model.classes_.tolist() == ["music", "weather"]
    p = model.predict_proba(["pay some jazz", "any more rain"])
    assert np.allclose(p[:, 0], [0.994767, 0.008772], atol=1e-5)
