"""Every use of Flower's private API: the two ends of its Fleet protocol.

The pin in pyproject.toml is exact for this module's sake, and test_flower_contract.py holds what
it assumes. A parcel is one Flower message. Its header and a small body ride in the message itself,
which saves six calls an exchange; a large body goes as Flower's chunk objects.
"""

import gc
import hashlib
import importlib.util
import logging
import secrets
import ssl
import sys
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import httpx
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA, EllipticCurvePrivateKey
from google.protobuf.message import DecodeError

from fedflock.federation.parties.keys import public_pem
from fedflock.federation.remote.parcels import Buffer, Parcel

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send


@contextmanager
def _without_the_rest_of_flower() -> Iterator[None]:
    """`import flwr` loads both apps' runtimes and gRPC: 15 MB that a node never uses.

    A later `import flwr` runs as usual.
    """
    if "flwr" in sys.modules or not (spec := importlib.util.find_spec("flwr")):
        yield
        return
    sys.modules["flwr"] = importlib.util.module_from_spec(spec)
    try:
        yield
    finally:
        del sys.modules["flwr"]


with _without_the_rest_of_flower():
    from flwr.proto import fleet_pb2, heartbeat_pb2, message_pb2, node_pb2

CHUNK_BYTES = 2**21
KEY_HEADER = "flwr-public-key"
HEARTBEAT_SECONDS = 10
"""The shortest that Flower allows. A node counts as gone after twice this long without one."""
NODE_PATHS = frozenset(
    f"/v1/fleet/{call}"
    for call in (
        *("activate-node", "deactivate-node", "send-node-heartbeat"),
        *("pull-messages", "push-messages", "pull-object", "push-object"),
    )
)
"""All that a node needs: neither registration nor fetching an app's code is among them."""
BROKEN = (httpx.HTTPError, DecodeError, ValueError)

_TTL_SECONDS = 43_200
_CALL_SECONDS = 120


class Delivery(NamedTuple):
    """A letter at a node, and what its reply must quote."""

    parcel: Parcel
    metadata: message_pb2.Metadata


class Fleet:
    """A node's end. It fails with one of `BROKEN`."""

    def __init__(
        self, address: str, tls: ssl.SSLContext, key: EllipticCurvePrivateKey, *, use_proxy: bool
    ) -> None:
        self._key, self._public = key, public_pem(key.public_key())
        self._client = httpx.Client(
            base_url=f"https://{address}/v1/fleet/", verify=tls, trust_env=use_proxy
        )
        self._node = node_pb2.Node()

    def close(self) -> None:
        self._client.close()

    def activate(self) -> None:
        request = fleet_pb2.ActivateNodeRequest(
            public_key=self._public, heartbeat_interval=HEARTBEAT_SECONDS
        )
        response = fleet_pb2.ActivateNodeResponse.FromString(self._call("activate-node", request))
        self._node = node_pb2.Node(node_id=response.node_id)

    def deactivate(self) -> None:
        request = fleet_pb2.DeactivateNodeRequest(node_id=self._node.node_id)
        self._call("deactivate-node", request, seconds=2)

    def heartbeat(self) -> None:
        request = heartbeat_pb2.SendNodeHeartbeatRequest(
            node=self._node, heartbeat_interval=HEARTBEAT_SECONDS
        )
        self._call("send-node-heartbeat", request, seconds=HEARTBEAT_SECONDS)

    def pull(self, most_bytes: int) -> Delivery | None:
        """The next letter. One whose body is too large comes without it."""
        response = fleet_pb2.PullMessagesResponse.FromString(
            self._call("pull-messages", fleet_pb2.PullMessagesRequest(node=self._node))
        )
        if not response.messages_list:
            return None
        message, chunks = response.messages_list[0], response.message_object_trees[0].children
        parcel = _inline_parcel(message)
        if chunks and len(chunks) * CHUNK_BYTES <= most_bytes:
            body = bytearray()
            for chunk in chunks:
                request = message_pb2.PullObjectRequest(
                    node=self._node, run_id=message.metadata.run_id, object_id=chunk.object_id
                )
                found = message_pb2.PullObjectResponse.FromString(
                    self._call("pull-object", request)
                )
                if not found.object_available:  # The round has ended without this node.
                    return None
                body += _body_of(found.object_content)
            parcel = Parcel(parcel.header, body)
        return Delivery(parcel, message.metadata)

    def push(self, parcel: Parcel, letter: message_pb2.Metadata) -> None:
        """Can be repeated after a broken connection: it then sends only what is missing."""
        metadata = message_pb2.Metadata()
        metadata.CopyFrom(letter)  # With the letter's times, so the two clocks need not agree.
        metadata.src_node_id, metadata.dst_node_id = letter.dst_node_id, letter.src_node_id
        metadata.reply_to_message_id = letter.message_id
        metadata.message_id = hashlib.sha256(letter.message_id.encode()).hexdigest()
        chunks = _chunks(parcel.body)
        request = fleet_pb2.PushMessagesRequest(
            node=self._node,
            messages_list=[_message(parcel, metadata)],
            message_object_trees=[_tree(metadata.message_id, chunks)],
        )
        response = fleet_pb2.PushMessagesResponse.FromString(self._call("push-messages", request))
        for name, chunk in dict(chunks).items():
            if name in response.objects_to_push:
                upload = message_pb2.PushObjectRequest(
                    node=self._node,
                    run_id=letter.run_id,
                    session_id=response.session_id,
                    object_id=name,
                    object_content=_head(chunk) + chunk,
                )
                self._call("push-object", upload)

    def _call(self, name: str, request: Any, seconds: float = _CALL_SECONDS) -> bytes:
        timestamp = datetime.now(UTC).isoformat()
        signature = self._key.sign(timestamp.encode(), ECDSA(hashes.SHA256()))
        headers = {
            "content-type": "application/protobuf",
            KEY_HEADER: b64encode(self._public).decode(),
            "flwr-timestamp": timestamp,
            "flwr-signature": b64encode(signature).decode(),
        }
        response = self._client.post(
            name, content=request.SerializeToString(), headers=headers, timeout=seconds
        )
        content = response.raise_for_status().content
        del response
        gc.collect(1)  # httpx leaves both bodies in a reference cycle.
        return content


class Desk(Protocol):
    """Hears of each call once Flower has authenticated its node."""

    async def before_pull(self, node: int) -> None: ...

    def wants_reply(self, node: int, letter: str, chunks: int) -> bool: ...

    def after_push(self) -> None: ...


class Link:
    """The SuperLink's state, held in memory, and its Fleet API. No other API is mounted."""

    def __init__(self) -> None:
        from flwr.common import constant
        from flwr.server.superlink.linkstate import InMemoryLinkState
        from flwr.supercore import constant as core_constant
        from flwr.superlink import config_loader

        logging.getLogger("flwr").setLevel(logging.CRITICAL)
        _, self._factory = config_loader.get_objectstore_linkstate_factories(
            core_constant.FLWR_IN_MEMORY_DB_NAME, config_loader.get_federation_manager()
        )
        self._state = state = cast(InMemoryLinkState, self._factory.state())
        self._owner, self._own_id = constant.NOOP_FLWR_AID, constant.SUPERLINK_NODE_ID
        self._run = state.create_run(
            fab_id=None,
            fab_version=None,
            fab_hash=None,  # No bundle: there is no code to hand out.
            override_config={},
            federation_id=core_constant.NOOP_FEDERATION_ID,
            federation_config=None,
            flwr_aid=self._owner,
            primary_task_type=core_constant.TaskType.SERVER_APP,
        )
        task = cast(int, state.get_run_info(run_ids=[self._run])[0].primary_task_id)
        state.claim_task(task)
        state.activate_task(task)
        state.task_token_store.clear()  # The app shares this process, so needs no heartbeat.

    def fleet_api(self, desk: Desk) -> "ASGIApp":
        from fastapi import FastAPI
        from flwr.supercore.error import http_error_translator
        from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
        from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
        from flwr.superlink.routers.fleet.router import router
        from starlette.middleware import Middleware
        from starlette.middleware.base import BaseHTTPMiddleware
        from starlette.responses import JSONResponse

        def watched(app: "ASGIApp") -> "ASGIApp":
            async def watch(scope: "Scope", receive: "Receive", send: "Send") -> None:
                request = scope["state"]["protobuf_request"]
                if not await self._announce(request, desk):
                    return await JSONResponse({}, httpx.codes.GONE)(scope, receive, send)
                await app(scope, receive, send)
                if "/push-" in scope["path"]:
                    desk.after_push()
                return None

            return watch

        api = FastAPI(
            openapi_url=None,
            middleware=[
                Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
                Middleware(ProtobufTranslationMiddleware),
                Middleware(NodeAuthMiddleware),
                Middleware(watched),
            ],
        )
        api.state.linkstate_factory, api.state.enable_supernode_auth = self._factory, True
        api.include_router(router)
        return api

    def register(self, key: bytes) -> int:
        return self._state.create_node(self._owner, "", key, HEARTBEAT_SECONDS)

    def unregister(self, node: int) -> None:
        self._state.delete_node(self._owner, node)

    def online(self) -> set[int]:
        return self._state.get_nodes(self._run)

    def post(self, parcels: dict[int, Parcel]) -> dict[int, str]:
        """Each node's letter id. A body that parcels share is stored once."""
        from flwr.common.serde import message_from_proto

        letters, store = {}, self._state.object_store
        bodies = {id(parcel.body): parcel.body for parcel in parcels.values()}
        chunks = {key: _chunks(body) for key, body in bodies.items()}
        for node, parcel in parcels.items():
            letters[node] = letter = secrets.token_hex(32)
            missing = store.preregister(self._run, _tree(letter, chunks[id(parcel.body)]))
            for name, chunk in chunks[id(parcel.body)]:
                if name in missing:
                    store.put(name, _head(chunk) + chunk)
            metadata = message_pb2.Metadata(
                run_id=self._run,
                message_id=letter,
                src_node_id=self._own_id,
                dst_node_id=node,
                created_at=time.time(),
                ttl=_TTL_SECONDS,
                message_type="query",
            )
            self._state.store_message_ins(message_from_proto(_message(parcel, metadata)))
        return letters

    def redeliver(self, letter: str) -> bool:
        """Offer a letter again, unless a reply to it has begun."""
        with self._state.lock:
            message = self._state.message_ins_store.get(letter)
            if not message or letter in self._state.message_ins_id_to_message_res_id:
                return False
            message.metadata.delivered_at = ""
            return True

    def reply_to(self, letter: str) -> Parcel | None:
        """Once it is whole. Raises ValueError if it is not a parcel."""
        from flwr.common.serde import message_to_proto
        from flwr.supercore.object_store import NoObjectInStoreError

        state = self._state
        with state.lock:
            reply = state.message_res_store.get(
                state.message_ins_id_to_message_res_id.get(letter, "")
            )
        if not reply:
            return None
        try:
            tree = state.object_store.get_object_tree(reply.metadata.message_id)
        except NoObjectInStoreError:
            raise ValueError("The reply has no objects.") from None
        contents = [state.object_store.get(chunk.object_id) or b"" for chunk in tree.children]
        if not all(contents):
            return None
        parcel = _inline_parcel(message_to_proto(reply))
        return Parcel(parcel.header, bytearray().join(map(_body_of, contents)) or parcel.body)

    def withdraw(self, letter: str) -> None:
        """Forget a letter and whatever has come of its reply."""
        with self._state.lock:
            reply = self._state.message_ins_id_to_message_res_id.get(letter, "")
            self._state.delete_messages({letter})
            for root in (letter, reply):
                self._state.object_store.delete(root)
            if session := self._state._object_push_session_by_root.get(reply):
                self._state._cleanup_push_session(session, cleanup_messages=False)

    def stored(self) -> int:
        """How many messages, objects and uploads are held."""
        state = self._state
        messages = state.num_message_ins() + state.num_message_res()
        return messages + len(cast(Any, state.object_store)) + len(state._object_push_sessions)

    async def _announce(self, request: Any, desk: Desk) -> bool:
        if isinstance(request, fleet_pb2.ActivateNodeRequest):
            # Flower would keep a restarted node out until its old heartbeat had lapsed.
            if node := self._state.get_node_id_by_public_key(request.public_key):
                self._state.deactivate_node(node)
        elif isinstance(request, fleet_pb2.PullMessagesRequest):
            await desk.before_pull(request.node.node_id)
        elif isinstance(request, fleet_pb2.PushMessagesRequest):
            if len(request.messages_list) != 1 or len(request.message_object_trees) != 1:
                return False
            metadata, tree = request.messages_list[0].metadata, request.message_object_trees[0]
            # Flower takes a message's sender on trust, so one node could instruct another.
            return (
                metadata.src_node_id == request.node.node_id
                and metadata.message_id == tree.object_id
                and not any(chunk.children for chunk in tree.children)
                and desk.wants_reply(
                    metadata.src_node_id, metadata.reply_to_message_id, len(tree.children)
                )
            )
        return True


def _message(parcel: Parcel, metadata: message_pb2.Metadata) -> message_pb2.Message:
    message = message_pb2.Message(metadata=metadata)
    record = message.content.items.add(key="parcel").config_record
    record.items.add(key="header").value.bytes = parcel.header
    is_small = len(parcel.body) <= CHUNK_BYTES
    record.items.add(key="body").value.bytes = bytes(parcel.body) if is_small else b""
    return message


def _inline_parcel(message: message_pb2.Message) -> Parcel:
    items = [item for record in message.content.items for item in record.config_record.items]
    if [item.key for item in items] != ["header", "body"]:
        raise ValueError("The message holds no parcel.")
    return Parcel(*(item.value.bytes for item in items))


def _chunks(body: Buffer) -> list[tuple[str, memoryview]]:
    """Each with its object id, found without copying it."""

    def named() -> Iterator[tuple[str, memoryview]]:
        for start in range(0, len(body), CHUNK_BYTES):
            chunk = memoryview(body)[start : start + CHUNK_BYTES]
            digest = hashlib.sha256(_head(chunk))
            digest.update(chunk)
            yield digest.hexdigest(), chunk

    return list(named()) if len(body) > CHUNK_BYTES else []


def _head(chunk: memoryview) -> bytes:
    return b"ArrayChunk  %d\0" % len(chunk)


def _body_of(content: bytes) -> memoryview:
    return memoryview(content)[content.find(b"\0") + 1 :]


def _tree(root: str, chunks: list[tuple[str, memoryview]]) -> message_pb2.ObjectTree:
    children = [message_pb2.ObjectTree(object_id=name) for name, _ in chunks]
    return message_pb2.ObjectTree(object_id=root, children=children)
