import pytest

import dst_nb as dst
from dst_nb.core.files import read_record
from dst_nb.training.kinds import kind_named

from ..release.stored import FIRST, SECOND


@pytest.mark.parametrize(
    "run",
    [
        FIRST / "stored/tracker",
        FIRST / "stored/generator",
        SECOND / "stored/few_shot",
        SECOND / "stored/starter",
    ],
)
def test_a_migrated_run_has_every_setting_of_today(run):
    record = read_record(run / "run.json")
    assert record["settings"].keys() == kind_named(record["model"]).defaults.keys()


def test_a_run_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(dst.DstError, match="later release"):
        dst.Run(tmp_path)
