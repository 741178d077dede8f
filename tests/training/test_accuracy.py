"""A tracker really learns: a floor of accuracy on real dialogues, with a pretrained encoder."""

from dataclasses import replace

import dst_nb as dst

# Seeds 0 and 1 measured 79.3 and 77.6 on these 294 turns, in bf16 on a CPU.
FLOOR = 65


def test_the_quick_preset_learns_woz_in_150_updates(real_corpus, tmp_path):
    woz = real_corpus("woz2")
    corpus = dst.Corpus({"train": woz["train"], "dev": woz["dev"][::3]})

    def predictions_after(updates):
        out = tmp_path / f"after_{updates}"
        # With one epoch there is nothing to choose on dev, so a few dialogues will do for that.
        brief = {"epochs": 1, "epoch_steps": updates, "batch_size": 8, "dev_dialogues": 5}
        dst.train(corpus, out=out, preset="quick", progress=False, **brief)
        # The tracker is loaded from the disk, and sees no gold.
        unlabelled = [
            dst.Dialogue(dialogue.id, [replace(turn, state=None, spans=()) for turn in dialogue.turns])
            for dialogue in corpus["dev"]
        ]
        return dst.Tracker.load(out).track(unlabelled)

    trained = predictions_after(150)
    candidates = {
        "trained": trained,
        "untrained": predictions_after(1),
        "always none": [replace(prediction, predicted={}, updates={}) for prediction in trained],
    }
    jga = {name: dst.score(each, corpus, split="dev").jga for name, each in candidates.items()}
    assert jga["trained"] > FLOOR, jga
    assert max(jga["untrained"], jga["always none"]) < FLOOR / 4, jga
