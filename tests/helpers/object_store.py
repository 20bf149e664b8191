"""An in-memory fake of Google Cloud Storage: atomic objects, with no directories, locks or renames."""

import contextlib
import io
import socket
from unittest import mock

import fsspec
from etils.epath.backend import fsspec_backend

from lbpnet_jax.system import locks


class SimulatedCrash(BaseException):
    """Simulates a killed process: no later write reaches the store."""


class ObjectStore(fsspec.AbstractFileSystem):
    """An in-memory file system that replaces the gs:// protocol.

    Attributes:
        objects: The content of each object, by name.
        before_write: Called with an object's name before it is written or deleted. A true result crashes.
        has_crashed: Whether every write, except of a lease, raises `SimulatedCrash`.
    """

    protocol = ("gcs", "gs")
    cachable = False

    def __init__(self, **options):
        super().__init__(**options)
        self.objects = {}
        self.clear_faults()

    def clear_faults(self):
        self.before_write = lambda name: False
        self.has_crashed = False

    @contextlib.contextmanager
    def expect_crash(self, name_part):
        """Crash at the first write of a name that contains `name_part`, and fail if there is none."""
        self.before_write = lambda name: name_part in name
        try:
            yield
        except SimulatedCrash:
            self.clear_faults()
        else:
            raise AssertionError(f"No object named like {name_part} was written.")

    def inject_fault(self, name):
        if self.before_write(name):
            self.has_crashed = True
        if self.has_crashed and not name.endswith(".lease"):
            raise SimulatedCrash

    def ls(self, path, detail=True, **options):
        path = self._strip_protocol(path)
        prefix = f"{path}/" if path else ""
        entries = {}
        for name, content in list(self.objects.items()):
            if name == path or name.startswith(prefix):
                child = name if name == path else prefix + name.removeprefix(prefix).split("/")[0]
                entry_type = "file" if child == name else "directory"
                entries[child] = {"name": child, "type": entry_type, "size": len(content)}
        if not entries:
            raise FileNotFoundError(path)
        return list(entries.values()) if detail else list(entries)

    def _open(self, path, mode="rb", **options):
        assert mode in ("rb", "wb", "xb"), "GCS does not support appending."
        if mode != "rb":
            return _UploadBuffer(self, path, overwrite=mode == "wb")
        if path not in self.objects:
            raise FileNotFoundError(path)
        return io.BytesIO(self.objects[path])

    def _rm(self, path):
        name = self._strip_protocol(path)
        self.inject_fault(name)
        self.objects.pop(name, None)

    def makedirs(self, *paths, **options):
        raise AssertionError("gcsfs would need bucket-level permissions.")

    def mv(self, *paths, **options):
        raise AssertionError("GCS does not support renaming.")


class _UploadBuffer(io.BytesIO):
    def __init__(self, store, name, overwrite):
        super().__init__()
        self._store = store
        self._name = name
        self._overwrite = overwrite

    def close(self):
        if self.closed:
            return
        content = self.getvalue()
        super().close()
        self._store.inject_fault(self._name)
        if self._overwrite:
            self._store.objects[self._name] = content
        elif self._store.objects.setdefault(self._name, content) is not content:
            raise FileExistsError(self._name)


def install_object_store(monkeypatch):
    """Route gs:// paths to a fake store, shorten the lease intervals, and make any connection fail."""
    store = ObjectStore()
    file_systems = {"gcs": store, "file": fsspec.filesystem("file")}
    monkeypatch.setattr(fsspec_backend, "_get_filesystem", file_systems.__getitem__)
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.03)
    monkeypatch.setattr(locks, "EXPIRY_SECONDS", 1.0)
    refuse_network = mock.Mock(side_effect=AssertionError("The test used the network."))
    monkeypatch.setattr(socket, "getaddrinfo", refuse_network)
    monkeypatch.setattr(socket.socket, "connect", refuse_network)
    return store
