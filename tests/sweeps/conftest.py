import pytest

from jaxrl_tabular.engine import workers


@pytest.fixture
def computed(monkeypatch):
    """How many runs each crew has been given."""
    counts, begin = [], workers.Crew.__init__

    def counted(self, work, *arguments):
        counts.extend(map(len, work.spans))
        begin(self, work, *arguments)

    monkeypatch.setattr(workers.Crew, "__init__", counted)
    return counts
