import json

import pytest


@pytest.fixture
def file(tmp_path):
    """Writes a text, or anything else as JSON, and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    return write
