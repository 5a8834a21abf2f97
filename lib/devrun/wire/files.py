"""Writing and locking a file that others may be using."""

import fcntl
import os
from pathlib import Path


def replace_text(path: Path, text: str, *, durable: bool = False, private: bool = False) -> None:
    """Readers see the old content or the new, never a part. `durable` also survives the host's death."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            if private:
                draft.chmod(0o600)
            file.write(text)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
