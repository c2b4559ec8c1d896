"""Inventories and sheets by digest. States name them, and this module turns the names into objects and back."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, select

from topowatch.compare.sheet import Sheet
from topowatch.errors import InputError, NotFoundError
from topowatch.judge.state import Configuration
from topowatch_collector.store import schema
from topowatch_collector.store.database import Database, StoreError

CACHED_BYTES = 256 * 2**20
_OVERHEAD = 4096
Content = Configuration | Sheet
ContentT = TypeVar("ContentT", Configuration, Sheet)
T = TypeVar("T")


class Contents:
    """The cache holds only what is committed, so whatever is in it need not be written again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: OrderedDict[tuple[type, str], Content] = OrderedDict()
        self._cached_bytes = 0
        self._lock = threading.Lock()

    def get(
        self, connection: Connection, kind: type[ContentT], digest: str, unsaved: Mapping[str, Content] = {}
    ) -> ContentT:
        if isinstance(new := unsaved.get(digest), kind):
            return new
        with self._lock:
            if isinstance(cached := self._cache.get((kind, digest)), kind):
                self._cache.move_to_end((kind, digest))
                return cached
        body = connection.scalar(select(schema.contents.c.body).where(schema.contents.c.digest == digest))
        if body is None:
            raise NotFoundError(f"no inventory {digest}")
        content = kind.decode(body)
        self.committed([content])
        return content

    def decode(self, connection: Connection, body: bytes, kind: type[T], unsaved: Mapping[str, Content] = {}) -> T:
        def resolve(content_kind: Any, digest: str) -> Any:
            try:
                return self.get(connection, content_kind, digest, unsaved)
            except InputError as error:
                raise StoreError(f"the database is damaged, and needs restoring: {error}") from None

        return msgspec.msgpack.decode(body, type=kind, dec_hook=resolve)

    def encode(self, value: object, unsaved: dict[str, Content]) -> bytes:
        """Whatever it names that may not be stored yet is added to `unsaved`."""

        def name(content: Content) -> str:
            self.note(content, unsaved)
            return content.digest

        return msgspec.msgpack.encode(value, enc_hook=name)

    def note(self, content: Content, unsaved: dict[str, Content]) -> None:
        if (type(content), content.digest) not in self._cache:
            unsaved[content.digest] = content

    def save(self, connection: Connection, unsaved: dict[str, Content]) -> None:
        if rows := [{"digest": digest, "body": unsaved[digest].encode()} for digest in sorted(unsaved)]:
            connection.execute(self._database.upsert(schema.contents, keep_first=True), rows)

    def committed(self, contents: Iterable[Content]) -> None:
        with self._lock:
            for content in contents:
                if (key := (type(content), content.digest)) not in self._cache:
                    self._cache[key] = content
                    self._cached_bytes += _OVERHEAD + content.size
            while self._cached_bytes > CACHED_BYTES:
                self._cached_bytes -= _OVERHEAD + self._cache.popitem(last=False)[1].size

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()
            self._cached_bytes = 0
