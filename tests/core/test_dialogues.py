import pytest

import dst_nb as dst


def test_users_text_stays_text_in_html():
    text = "<script>$x_{</script>"
    dialogue = dst.Dialogue(text, [dst.Turn(text, text, {text: text})], closing=text)
    corpus = dst.Corpus({"train": [dialogue]}, text)
    for shown in (dialogue, corpus, dst.describe(corpus)):
        assert "<script>" not in shown._repr_html_() and "&lt;script&gt;" in shown._repr_html_()


def test_a_missing_or_unknown_split_is_named(demo):
    with pytest.raises(dst.DstError, match="dev split of corpus is empty"):
        dst.Corpus({"train": demo["train"], "dev": []})["dev"]
    with pytest.raises(dst.DstError, match="Unknown split 'tset'"):
        demo["tset"]
