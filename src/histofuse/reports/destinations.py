"""Where results go. A file is replaced only if a hash beside it shows that histofuse wrote it as it stands."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import xxhash
from filelock import FileLock

from histofuse.errors import OutputError, listing
from histofuse.progress import log
from histofuse.storage import move_into_place, user_path, writing, written_whole

MODEL_SUFFIX = ".hfm"  # a model gets no hash, so it is never replaced unasked

_LOCK = ".histofuse.lock"
_MOST_NAME_BYTES = 240  # of the 255 that file systems allow
_MOST_RECORD_BYTES = 100


class ResultSetAsideError(OutputError):
    """A file changed during the run and was kept. The result was written under another name."""


class Destination:
    """A folder for results, and what one run may replace there."""

    def __init__(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        self.path, self.overwrite = user_path(folder), overwrite
        self._inputs: list[Path] = []
        self._given_up: dict[str, str | None] = {}  # the hashes of files that may go, though they are not ours
        self._lock = FileLock(self.path / _LOCK, mode=0o666)  # colleagues may share the folder

    def __fspath__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def check(self, names: Iterable[str], inputs: Iterable[object] = ()) -> None:
        """Refuse, before the work starts, unless each of these files can be written and nothing would be lost."""
        self._inputs += [user_path(name) for name in inputs if isinstance(name, str | os.PathLike)]
        in_the_way = {}
        for name in names:
            self._check_place(self / name)
            if name not in self._given_up and not _is_ours(self / name, found := file_hash(self / name)):
                in_the_way[name] = found
        if not self.overwrite and in_the_way:
            raise _refusal([self / name for name in in_the_way])
        self._given_up |= in_the_way

    def give_up(self, name: str, content: bytes) -> None:
        """Let a file be replaced for as long as it holds `content`, which the caller carries over."""
        self._given_up[name] = xxhash.xxh3_128_hexdigest(content)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder's file lock, against other threads, processes and machines. A killed run lets go."""
        with writing(self.path):
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    def publish(self, drafts: Mapping[str, Path], stale: Iterable[str] = ()) -> None:
        """Give finished drafts their names, and remove the `stale` results of an earlier run."""
        hashes, set_aside = {name: file_hash(draft) for name, draft in drafts.items()}, []
        with self.locked():
            for name, draft in drafts.items():
                with writing(path := self / name):
                    if not self._replaced(name, draft, hashes[name]):
                        _replace(other := _free_name(path), draft, hashes[name])
                        set_aside.append(
                            f"{path} was changed or in use during the run, and is kept. The new result is {other.name}."
                        )
            for name in stale:
                self._remove(self / name)
        if set_aside:
            raise ResultSetAsideError("\n".join(set_aside))

    def _replaced(self, name: str, draft: Path, new: str | None) -> bool:
        path = self / name
        found = file_hash(path)
        if found is not None and not os.access(path, os.W_OK) and path.exists():
            return False
        if not (ours := _is_ours(path, found)) and found != self._given_up.get(name):
            return False
        try:
            _replace(path, draft, new, found if ours else None)
        except PermissionError:  # Windows, while a spreadsheet has it open
            return False
        return True

    def _remove(self, path: Path) -> None:
        if self._is_input(path) or not _is_ours(path, file_hash(path)):
            log.warning("%s is not from this run. It is kept, as it may hold your own work.", path)
            return
        with writing(path):
            path.unlink(missing_ok=True)
            _record_of(path).unlink(missing_ok=True)

    def _is_input(self, path: Path) -> bool:
        return os.path.exists(path) and any(os.path.exists(name) and path.samefile(name) for name in self._inputs)

    def _check_place(self, path: Path) -> None:
        if os.path.isdir(path):
            raise OutputError(f"{path} is a folder, where a file has to go. Move it, or give another --out.")
        if self._is_input(path):
            raise OutputError(f"{path} is an input, and would be overwritten. Give another --out.")
        if os.path.exists(path) and not os.access(path, os.R_OK | os.W_OK):
            raise OutputError(f"{path} would be overwritten, and is write-protected. Move it, or give another --out.")
        nearest = next(folder for folder in path.absolute().parents if os.path.exists(folder))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise OutputError(
                f"cannot write {path}: {nearest} is not a folder that can be written. Give another --out."
            )


def check_folder(
    folder: str | os.PathLike[str], names: Iterable[str], inputs: Iterable[object] = (), overwrite: bool = False
) -> Destination:
    """Check that `names` can be written in a folder. Pass the result again for names that are known only later."""
    destination = folder if isinstance(folder, Destination) else Destination(folder, overwrite)
    destination.check(names, inputs)
    return destination


def check_file(
    path: str | Path, suffixes: Sequence[str], inputs: Iterable[object] = (), overwrite: bool = False
) -> tuple[Destination, str]:
    """Check one output that the user named. Returns its folder and its name."""
    path = user_path(path)
    if os.path.isdir(path):
        raise OutputError(f"{path} is a folder. Give a file name, such as {path / 'result'}{suffixes[0]}.")
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path} must end in {' or '.join(suffixes)}. Give another name.")
    return check_folder(path.parent, [path.name], inputs, overwrite), path.name


def file_hash(path: Path) -> str | None:
    """Hash a file's content. None if nothing has that name, and empty if it is no readable file."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    return "" if os.path.lexists(path) else None


def _record_of(path: Path) -> Path:
    return path.with_name(f".{os.fsencode(path.name)[:_MOST_NAME_BYTES].decode(errors='ignore')}.histofuse")


def _is_ours(path: Path, found: str | None) -> bool:
    """Whether nothing is there, or a file whose hash is on record. A damaged record vouches for nothing."""
    with suppress(OSError), _record_of(path).open("rb") as record:
        return found is None or found.encode() in record.read(_MOST_RECORD_BYTES).split()
    return found is None


def _replace(path: Path, draft: Path, new: str | None, earlier: str | None = None) -> None:
    """Record the hash first, beside that of the file that goes, so a kill at any moment leaves a known file."""
    if path.suffix.lower() != MODEL_SUFFIX:
        with written_whole(_record_of(path)) as record:
            record.write_text("".join(f"{known}\n" for known in (new, earlier) if known))
    move_into_place(draft, path)


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.new{f'-{number}' * (number > 1)}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _refusal(paths: Sequence[Path]) -> OutputError:
    if paths[0].suffix.lower() == MODEL_SUFFIX:
        return OutputError(f"{paths[0]} already exists. Give another --out, or pass --overwrite to replace that model.")
    others = f" The same holds for\n{listing(list(map(str, paths[1:])))}\n" if paths[1:] else " "
    return OutputError(
        f"{paths[0]} would be overwritten, and may hold your own work: it was edited, or histofuse has no record of "
        f"writing it.{others}Give another --out, or pass --overwrite."
    )


def distinct_stems(paths: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A name for each input's outputs. No two are equal, even where a file system ignores letter case."""
    seen, stems = Counter({name.casefold() for name in taken}), []
    for path in paths:
        stem = base = re.sub(r'[<>:"|?*\\#\x00-\x1f]', "_", Path(path).name if "#" in path else Path(path).stem)[:100]
        while seen[stem.casefold()]:
            seen[base.casefold()] += 1
            stem = f"{base}-{seen[base.casefold()]}"
        seen[stem.casefold()] = 1
        stems.append(stem)
    return stems
