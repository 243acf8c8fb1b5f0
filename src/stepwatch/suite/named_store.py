"""A suite's `store`. Every command needs it, so it is read without the schema, which takes long to load."""

from pathlib import Path

from stepwatch import rundir
from stepwatch.readers.bytes.encoding import decode
from stepwatch.suite import find_suite

_LARGEST = 1 << 24


def store_of(path: Path) -> str | None:
    """That of the suite in a file or a folder, if there is one. A relative path starts at the suite."""
    file = find_suite(path) if path.is_dir() else path
    if file is None or not file.is_file() or not _mentions_a_store(file):
        return None
    from stepwatch.readers.documents.yaml_document import read_document

    document = read_document(file, "")
    store = document.data.get("store") if isinstance(document.data, dict) else None
    if store is None:
        return None
    if not isinstance(store, str) or not store.strip() or "${{" in store or "\0" in store:
        raise document.error(
            ("store",), "give one address with no placeholder, such as git+https://HOST/REPOSITORY."
        )
    if ":" in store:
        return store
    prefix = "git+" if store.startswith("git+") else ""
    return f"{prefix}{file.parent.absolute() / rundir.expanded(store.removeprefix(prefix))}"


def _mentions_a_store(file: Path) -> bool:
    """Another mistake in the suite must not stop the commands that do not need it."""
    with file.open("rb") as opened:
        return "store" in decode(str(file), opened.read(_LARGEST)).text
