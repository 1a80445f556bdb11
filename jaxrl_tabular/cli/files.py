"""Writing output files without ever losing one."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def claim(paths: Iterable[Path], force: bool) -> None:
    """Fail now, before the work, if the files could not be written after it."""
    for path in paths:
        if path.is_dir() or (os.path.lexists(path) and not force):
            raise FileExistsError(f"{path} exists. Choose another --out, or pass --force to overwrite a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


@contextlib.contextmanager
def writing(path: Path, force: bool) -> Iterator[Path]:
    """A place to write, which becomes `path` only once it is whole."""
    draft = path.with_name(f"{path.stem}.{os.getpid()}{path.suffix}")
    try:
        yield draft
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{path} appeared in the meantime, so this one is in {draft}.")
    draft.replace(path)


@contextlib.contextmanager
def drawing(path: Path, force: bool) -> Iterator["Figure"]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    yield figure
    with writing(path, force) as draft:
        figure.savefig(draft, dpi=130)
