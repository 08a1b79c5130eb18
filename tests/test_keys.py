"""CURVE keys, over real sockets on loopback."""

from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_link import serve
from test_publishing import STATUS, until_heard

from nodes.options import Options
from streamer import PosecastError, subscribe_all
from streamer.inbox import Inbox
from streamer.keys import client_options, make_keys
from streamer.sockets import ANY_PORT, Publisher, endpoint, is_local
from streamer.uplink import FileUplink


@pytest.fixture
def keys(tmp_path):
    make_keys(tmp_path, {"cameras": ["goal", "gone"], "subscribers": ["graphics"]})
    (tmp_path / "fusion/cameras/gone.key").unlink()
    return tmp_path


def join(keys, own):
    with (
        closing(Inbox(ANY_PORT, keys=keys / "fusion")) as inbox,
        closing(FileUplink(inbox.endpoint, "cam", keys=own and keys / own)) as link,
    ):
        try:
            serve(inbox, lambda: link.send_all([]))
        except PosecastError:
            assert not inbox.peers
            raise
        return list(inbox.peers)


def test_a_known_camera_joins(keys):
    assert join(keys, "goal") == ["cam"]


@pytest.mark.parametrize(
    ("own", "cause"), [("gone", "refuses this key"), ("graphics", "refuses"), (None, "--keys")]
)
def test_any_other_is_refused_and_told(keys, own, cause):
    with pytest.raises(PosecastError, match=cause):
        join(keys, own)


def test_only_subscribers_subscribe(keys):
    with closing(Publisher(ANY_PORT, keys / "fusion")) as publisher:
        known, other = (
            subscribe_all(publisher.endpoint, 20, keys / n) for n in ("graphics", "goal")
        )
        assert until_heard(publisher, lambda: next(known)) == STATUS
        with pytest.raises(PosecastError, match="refuses this key"):
            until_heard(publisher, lambda: next(other))


def test_the_viewers_own_endpoint_opens_no_other(keys):
    with closing(Publisher(ANY_PORT, keys / "fusion")) as publisher:
        publisher.also_at(private := f"ipc://{keys / 'v'}")
        viewer, keyless, camera = (
            subscribe_all(private, 20),
            subscribe_all(publisher.endpoint, 20),
            subscribe_all(publisher.endpoint, 20, keys / "goal"),
        )
        assert until_heard(publisher, lambda: next(viewer)) == STATUS
        for stranger in (keyless, camera):
            with pytest.raises(PosecastError, match="key"):
                until_heard(publisher, stranger.__next__)


def test_more_keys_leave_the_old_ones_and_secrets_are_private(keys):
    before = client_options(keys / "goal")
    make_keys(keys, {"cameras": ["goal", "bench"]})
    assert client_options(keys / "goal") == before
    assert client_options(keys / "bench")["curve_serverkey"] == before["curve_serverkey"]
    assert {path.stat().st_mode & 0o077 for path in keys.rglob("*.key_secret")} == {0}
    with pytest.raises(PosecastError, match="cannot name a key"):
        make_keys(keys, {"cameras": ["../up"]})


def test_beyond_loopback_nothing_listens_without_keys(monkeypatch):
    monkeypatch.setattr("streamer.sockets.Socket", None)  # no socket may come of this
    for address in ("*:5555", "0.0.0.0:5555", "[::]:5555", "eth0:5555"):
        with pytest.raises(PosecastError, match="needs keys"):
            Publisher(address)
        with pytest.raises(PosecastError, match="on loopback"):
            Options().updated({"metrics": address})
    assert all(is_local(endpoint(text)) for text in ("5555", "127.0.0.2:1", "[::1]:1", "ipc://a"))


@settings(max_examples=15)
@given(key=st.text(min_size=40, max_size=40) | st.text("#%$a0", min_size=40, max_size=40))
def test_a_damaged_key_is_refused_or_usable(tmp_path_factory, key):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("own.key_secret", "fusion.key"):
        (folder / name).write_text(f'secret-key = "{key}"\npublic-key = "{key}"', "utf-8")
    with suppress(PosecastError):
        assert len(client_options(folder)["curve_publickey"]) == 40
