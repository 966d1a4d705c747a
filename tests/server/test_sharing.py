import json
import random
import time
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
import pytest

from edgefsl import Gallery, InputError, Recognizer
from edgefsl_runtime.classifier.view import View, digest_of
from edgefsl_runtime.gallery import history
from edgefsl_runtime.gallery.ledger import Entry, Pairing
from edgefsl_runtime.gallery.transfer import read_views
from edgefsl_runtime.server.mqtt.address import BrokerAddress
from edgefsl_runtime.server.mqtt.connection import MqttClient
from edgefsl_runtime.server.mqtt.size_limit import SizeLimit
from edgefsl_runtime.server.mqtt.sync import exchange, pages
from edgefsl_runtime.server.mqtt.sync.messages import parse_ledger, write_ledger
from tests.server.rig import EXACT, Listener, eventually, picture
from tests.tiny import make_tiny_model

ROOT = "edgefsl/galleries/shop"


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(exchange, "_TICK", 0.02)
    monkeypatch.setattr(exchange, "PATIENCE", 0.5)


@pytest.fixture
def device(tiny_model):
    with ExitStack() as opened:
        yield lambda model=tiny_model, path=None: opened.enter_context(Recognizer(model, path, "cpu", **EXACT))


@contextmanager
def online(recognizer, mosquitto, name):
    broker = MqttClient(BrokerAddress.parse(mosquitto.url), name)
    sharing = exchange.Exchange(recognizer, broker, "shop")
    with broker, sharing:
        eventually(lambda: sharing.to_dict()["in_step"])
        yield sharing


def contents(recognizer):
    gallery = recognizer.gallery
    with gallery.snapshot():
        return {member: gallery.digests(member) for member in gallery.counts()}


def hand_over(giver, taker):
    ledger, _ = parse_ledger(write_ledger(giver.gallery.read_ledger({}), []))
    views = {view.digest: View(view.jpeg, view.vectors) for _, view in read_views(giver.gallery)}
    taker.gallery.merge_ledger(ledger, views, taker.identity)


@pytest.mark.parametrize("seed", range(4))
def test_any_edits_exchanged_in_any_order_end_alike(device, seed):
    rng, devices, pictures = random.Random(seed), [device() for _ in range(3)], [picture(n)[::4, ::4] for n in range(6)]
    for _ in range(60):
        one, other = rng.sample(devices, 2)
        first, second = rng.sample("abc", 2)
        step, arguments = rng.choice(
            [
                (one.enroll, (first, rng.choice(pictures))),
                (one.enroll_negative, (rng.choice([first, None]), rng.choice(pictures))),
                (one.forget, (first,)),
                (one.rename, (first, second)),
                (one.undo, ()),
                (one.gallery.redo, ()),
                *[(hand_over, (one, other))] * 2,
            ]
        )
        try:
            step(*arguments)
        except InputError:  # there was no such object, or nothing to undo
            assert step != hand_over
    for giver, taker in ((0, 1), (1, 2), (2, 0), (0, 1)):
        hand_over(devices[giver], devices[taker])
    assert contents(devices[0]) == contents(devices[1]) == contents(devices[2])
    revision = devices[2].gallery.revision()
    hand_over(devices[1], devices[2])
    assert devices[2].gallery.revision() == revision


def test_no_number_of_messages_pushes_a_forgotten_object_out_of_undo(device, monkeypatch):
    monkeypatch.setattr(history, "UNDO_DEPTH", 2)
    here, there = device(), device()
    here.enroll("mug", picture(1))
    here.forget("mug")
    for seed in range(2, 7):
        there.enroll(f"thing {seed}", picture(seed))
        hand_over(there, here)
    assert here.undo() == "forget mug"
    assert here.labels == ["mug", *there.labels]


def test_another_devices_change_is_taken_back_only_on_request(device, tiny, edgefsl):
    there = device()
    there.enroll("mug", picture(1))
    hand_over(there, tiny)
    there.forget("mug")
    hand_over(there, tiny)
    edgefsl("gallery", "undo", status=1)
    assert "another device's change to mug" in edgefsl("gallery", "undo", "--received").out
    hand_over(tiny, there)
    assert there.labels == ["mug"]


def test_undo_on_a_device_that_has_caught_up_leaves_the_fleet_alone(device, mosquitto):
    till, wiped = device(), device()
    till.enroll_many({"mug": picture(1), "cup": picture(2)})
    with online(till, mosquitto, "till"), online(wiped, mosquitto, "wiped"):
        with pytest.raises(InputError, match="nothing to undo"):
            wiped.undo()
        assert wiped.labels == till.labels == ["cup", "mug"]


@pytest.mark.parametrize("purge", [False, True])
@pytest.mark.parametrize("has_shared", [False, True])
def test_an_enrolment_survives_joining_a_fleet_that_forgot_the_same_photos(device, mosquitto, purge, has_shared):
    till, new = device(), device()
    for round in range(2):
        till.enroll("cup", picture(1))
        till.gallery.read_ledger({})
        till.forget("cup", purge=purge)
        if has_shared and not round:
            hand_over(till, new)
        till.gallery.read_ledger({})
    new.enroll("cup", picture(1))
    with online(till, mosquitto, "till"), online(new, mosquitto, "new"):
        eventually(lambda: till.labels == new.labels == ["cup"])


@pytest.mark.parametrize("purge", [False, True])
def test_an_enrolment_survives_joining_while_the_fleet_that_forgot_it_is_offline(device, monkeypatch, purge):
    till, new = device(), device()
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: 1e9)
        till.enroll("cup", picture(1))
        till.gallery.read_ledger({})
        till.forget("cup", purge=purge)
        till.gallery.read_ledger({})
    new.enroll("cup", picture(1))
    new.gallery.read_ledger({})  # the broker is empty
    hand_over(till, new)
    hand_over(new, till)
    assert till.labels == new.labels == ["cup"]


@pytest.mark.parametrize("clocks", [(0, 1e9), (1e9, 0), (1e11, 1e9)])
def test_edits_that_have_heard_of_each_other_need_no_right_clock(device, monkeypatch, clocks):
    devices = device(), device()
    for teacher, other, clock in zip(devices, devices[::-1], clocks, strict=True):
        monkeypatch.setattr(time, "time", lambda clock=clock: clock)
        teacher.enroll("cup", picture(1))
        hand_over(teacher, other)
        other.forget("cup")
        hand_over(other, teacher)
        assert teacher.labels == other.labels == []


def test_a_forget_after_a_missed_enrolment_is_not_taken_for_a_purge(device, monkeypatch):
    till, robot = device(), device()
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: 1e9)
        till.enroll("cup", picture(1))
        hand_over(till, robot)
    till.enroll("cup", picture(1))
    till.gallery.read_ledger({})
    till.forget("cup")
    hand_over(till, robot)
    robot.gallery.undo(received=True)
    assert robot.labels == ["cup"]


def test_a_device_that_only_receives_keeps_no_more_pictures_than_the_teacher(device, monkeypatch):
    monkeypatch.setattr(history, "UNDO_DEPTH", 4)
    teacher, receiver = device(), device()
    for seed in range(12):
        teacher.enroll("mug", picture(seed)[::4, ::4])
        hand_over(teacher, receiver)
        teacher.forget("mug")
        hand_over(teacher, receiver)
    assert len(receiver.gallery.stored_digests()) == len(teacher.gallery.stored_digests()) == 2


@pytest.mark.parametrize("undoes_before_it_hears", [False, True])
def test_what_was_purged_does_not_return_by_an_undo_elsewhere(device, undoes_before_it_hears):
    till, robot = device(), device()
    robot.enroll("secret", [picture(1), picture(2)])
    hand_over(robot, till)
    robot.forget("secret")
    hand_over(robot, till)
    till.forget("secret", purge=True)
    if undoes_before_it_hears:
        robot.undo()
        hand_over(robot, till)
    hand_over(till, robot)
    assert robot.undo() is None
    hand_over(robot, till)
    assert till.gallery.stored_digests() == robot.gallery.stored_digests() == set()


def test_an_object_that_is_renamed_elsewhere_keeps_its_fields(device):
    till, robot = device(), device()
    till.enroll("cup", [picture(1), picture(2)])
    till.gallery.set_fields({"cup": {"sku": "007"}})
    hand_over(till, robot)
    robot.rename("cup", "mug")
    hand_over(robot, till)
    assert (till.labels, till.gallery.fields("mug")) == (["mug"], {"sku": "007"})


def test_the_messages_are_those_that_release_0_2_0_reads_and_writes(device, monkeypatch):
    till = device()
    monkeypatch.setattr(time, "time", lambda: 0)
    till.enroll_many({"kept": picture(1), "gone": picture(2), "purged": picture(3)})
    pairings = {each.name: each for each in till.gallery.pairings()}
    till.gallery.read_ledger({})
    till.forget("gone")
    till.forget("purged", purge=True)
    ledger = till.gallery.read_ledger({})
    message = {
        "format": 1,
        "present": [["kept", False, pairings["kept"].digest, 1]],
        "gone": {pairings["gone"].key: 2, pairings["purged"].key: 1048576},
        "wanted": [],
    }
    assert json.loads(write_ledger(ledger)) == message
    assert parse_ledger(json.dumps(message).encode()) == (ledger, [])
    invisible = {**message, "present": [["\u200b", False, "0" * 32, 1]], "gone": {}}
    assert len(parse_ledger(json.dumps(invisible).encode())[0]) == 1


def test_every_edit_reaches_a_device_with_another_model(device, mosquitto, tmp_path):
    till, robot = device(path=tmp_path / "till.db"), device(make_tiny_model(tmp_path / "other", seed=1, dimension=32))
    robot.enroll("bolt", picture(9))
    with online(till, mosquitto, "till"), online(robot, mosquitto, "robot"):
        eventually(lambda: till.labels == ["bolt"])
        till.enroll("M6/20 #2+", [picture(1)] * 2)
        eventually(lambda: robot.predict(picture(1)).label == "M6/20 #2+")
        with Gallery(tmp_path / "till.db") as from_a_terminal:
            from_a_terminal.rename("M6/20 #2+", "苹果")
        eventually(lambda: robot.labels == ["bolt", "苹果"])
        robot.forget("苹果")
        eventually(lambda: till.labels == ["bolt"])
        assert robot.undo() == "forget 苹果"
        eventually(lambda: till.labels == ["bolt", "苹果"])
        till.enroll_negative(None, picture(3))
        eventually(lambda: contents(till) == contents(robot))


def test_a_device_that_was_away_catches_up_though_the_teacher_has_gone(device, mosquitto, monkeypatch):
    monkeypatch.setattr(exchange, "_ASKED_AT_ONCE", 3)
    till, robot = device(), device()
    till.enroll_many({"old": picture(1), "kept": picture(2)})
    hand_over(till, robot)
    till.forget("old")
    robot.enroll("own", picture(3))
    with online(till, mosquitto, "till"):
        mosquitto.stop()  # it comes back with nothing retained
        till.enroll("new", [picture(seed) for seed in range(10, 18)])
        mosquitto.start()
        with Listener(mosquitto.port) as heard:
            eventually(lambda: "new" in str(heard.last(f"{ROOT}/ledgers/till")))
    with online(robot, mosquitto, "robot"):
        assert robot.labels == ["kept", "new", "own"]
    with online(till, mosquitto, "till"):
        assert contents(till) == contents(robot)


def test_repeated_and_malformed_messages_change_nothing(device, mosquitto, caplog):
    till = device()
    till.enroll("old", picture(1))
    stale = write_ledger(till.gallery.read_ledger({}), [])
    till.rename("old", "mug")
    before, [key] = contents(till), [key for key, entry in till.gallery.read_ledger({}).items() if entry.pairing]
    junk, large = b"not a picture", cv2.imencode(".jpg", np.zeros((600, 600, 3), np.uint8))[1].tobytes()

    def ledger(**fields):
        return json.dumps({"format": 1, "present": [], "gone": {}, "wanted": [], **fields})

    malformed = [
        b"\xff\xfe",
        "[]",
        ledger(format=2, gone={key: 2}),
        ledger(gone={key: 3}),
        ledger(gone={key: 2**70}),
        *(ledger(present=[[name, False, "0" * 32, 1]], gone={key: 2}) for name in ("", "a\nb", "x" * 10**6)),
    ]
    messages = {f"ledgers/bad{number}": payload for number, payload in enumerate(malformed)}
    pictures = {digest_of(junk): junk, digest_of(large): large, "1" * 32: till.gallery.pictures("mug")[0]}
    messages |= {f"pictures/{digest}": payload for digest, payload in pictures.items()}
    messages["ledgers/odd"] = ledger(present=[["odd", False, digest, 1] for digest in pictures])
    with Listener(mosquitto.port) as other, online(till, mosquitto, "till") as sharing:
        for topic, payload in (("ledgers/stale", stale), ("ledgers/stale", stale), *messages.items()):
            other.client.publish(f"{ROOT}/{topic}", payload, qos=1, retain=True)
        eventually(lambda: caplog.text.count("Ignored the message") >= len(malformed) + len(pictures))
        eventually(lambda: sharing.to_dict()["behind"] == 3)
        assert (contents(till), till.gallery.last_change()) == (before, "rename old to mug")
        till.enroll("cup", picture(2))
        eventually(lambda: "cup" in str(other.last(f"{ROOT}/ledgers/till")))


def test_a_picture_that_the_broker_lacks_is_asked_of_the_others(device, mosquitto):
    till, robot = device(), device()
    till.enroll("mug", picture(1))
    [[digest]] = contents(till).values()
    with online(till, mosquitto, "till"), Listener(mosquitto.port) as other:
        other.client.publish(f"{ROOT}/pictures/{digest}", b"", qos=1, retain=True).wait_for_publish()
        with online(robot, mosquitto, "robot"):
            assert robot.labels == ["mug"]


def test_a_purge_leaves_nothing_in_the_file_or_on_the_broker(device, mosquitto, tmp_path):
    till, robot = device(path=tmp_path / "till.db"), device()
    with online(till, mosquitto, "till"), online(robot, mosquitto, "robot"):
        robot.enroll("confidential", picture(1))
        eventually(lambda: till.labels)
        [jpeg] = till.gallery.pictures("confidential")
        till.forget("confidential", purge=True)
        eventually(lambda: not robot.labels)
    with Listener(mosquitto.port) as heard:
        left = b"".join(topic.encode() + payload for topic, payload in heard.messages) + till.gallery.path.read_bytes()
    assert not any(trace in left for trace in (b"confidential", jpeg[-200:], digest_of(jpeg).encode()))
    assert (robot.undo(), robot.gallery.stored_digests()) == (None, set())


def test_a_pairings_key_is_what_galleries_have_stored():
    for fields in (['苹果 "1"', False, "0" * 32], ["", True, "f" * 32]):
        assert Pairing(*fields).key == digest_of(json.dumps(fields).encode())


def test_pages_hold_the_ledger_and_an_edit_travels_on_one(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 600)
    rng, ledger, held = random.Random(0), {}, {}
    for size in (40, *[3] * 60):
        edit = {}
        for pairing in (Pairing(f"{number}", False, "0" * 32) for number in rng.sample(range(60), size)):
            version = ledger.get(pairing.key, Entry(0)).version + 1
            edit[pairing.key] = Entry(version, pairing if version % 2 else None)
        ledger |= edit
        revised = pages.revise(held, ledger)
        held |= revised
        assert size > 3 or (edit.items() <= next(iter(revised.values())).items() and len(revised) <= 4)
        assert sorted(item for page in held.values() for item in page.items()) == sorted(ledger.items())
        assert all(len(write_ledger(page)) < 700 for page in held.values())
        assert pages.revise(held, ledger) == {}
    assert len(held) < 10


def test_a_ledger_larger_than_the_brokers_limit_is_shared(device, mosquitto, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 2000)
    mosquitto.restart("allow_anonymous true\nmax_packet_size 4000")
    till, robot = device(), device()
    till.enroll_many({f"{number}{'x' * 190}": picture(number)[::20, ::20] for number in range(24)})
    with online(till, mosquitto, "till"), online(robot, mosquitto, "robot"):
        assert contents(robot) == contents(till)
    with Listener(mosquitto.port) as heard:
        retained = len(heard.messages)
        with online(till, mosquitto, "till"):  # after a restart, only what has changed is sent
            till.forget(gone := till.labels[7], purge=True)
            eventually(lambda: any("pictures" in topic for topic, _ in heard.messages[retained:]))
        assert sum(topic.startswith(f"{ROOT}/ledgers") and bool(sent) for topic, sent in heard.messages[retained:]) <= 2
    with online(robot, mosquitto, "robot"):
        assert gone not in robot.labels


def test_what_the_broker_refuses_as_too_large_is_held_back_and_all_else_goes_on(device, mosquitto):
    mosquitto.restart("allow_anonymous true\nmax_packet_size 4000")
    till, robot = device(), device()
    till.enroll_many({f"{number}{'x' * 190}": picture(number)[::20, ::20] for number in range(24)})  # a large page
    till.enroll("poster", picture(30))
    broker = MqttClient(BrokerAddress.parse(mosquitto.url), "till")
    broker._client.reconnect_delay_set(0.01, 0.1)
    sharing = exchange.Exchange(till, broker, "shop")
    with Listener(mosquitto.port) as heard, broker, sharing:
        sent = []

        def has_settled():
            sent.append(len(sent))
            broker.send("events", str(sent[-1]))
            return sharing.to_dict()["problem"]

        assert "1 of the pictures of poster" in eventually(has_settled).replace("'", "")
        assert not sharing.to_dict()["in_step"]
        eventually(lambda: set(heard.all("events")) == set(sent))
        other = MqttClient(BrokerAddress.parse(mosquitto.url), "robot")
        with other, exchange.Exchange(robot, other, "shop"):
            eventually(lambda: len(robot.labels) == 24)
            assert broker.is_connected and heard.last("edgefsl/till/availability") == "online"
            mosquitto.restart("allow_anonymous true")
            eventually(lambda: contents(robot) == contents(till) and sharing.to_dict()["in_step"])


def test_one_lost_connection_is_not_taken_for_a_limit():
    limit = SizeLimit()
    limit.note_loss(50_000)
    limit.note_taken(50_000)
    limit.note_loss(60_000)
    assert limit.refused > 10**9
    limit.note_loss(60_000)
    assert limit.refused == 60_000


def test_deliveries_do_not_wait_for_each_other(mosquitto):
    asked = []
    messages = (asked.append(number) or (f"a/{number}", b"x") for number in range(40))
    with MqttClient(BrokerAddress.parse(mosquitto.url), "till") as broker:
        eventually(lambda: broker.is_connected)
        confirmed = broker.deliver(messages, give_up=lambda: False)
        assert next(confirmed) == "a/0" and 1 < len(asked) < 40
        assert len(list(confirmed)) == 39


def test_sharing_starts_though_events_have_filled_the_queue(device, mosquitto, monkeypatch, caplog):
    monkeypatch.setattr("edgefsl_runtime.server.mqtt.connection.MOST_QUEUED", 5)
    broker = MqttClient(BrokerAddress.parse(mosquitto.url), "till")
    sharing = exchange.Exchange(device(), broker, "shop")
    for _ in range(9):
        broker.send("events", "one")
    with broker, sharing:
        eventually(lambda: sharing.to_dict()["in_step"])
    assert caplog.text.count("Newer ones are dropped") == 1


def test_a_broker_that_forbids_the_topics_is_named(device, mosquitto, monkeypatch, tmp_path):
    monkeypatch.setattr(exchange, "PATIENCE", 0.02)
    (tmp_path / "rules").write_text("topic readwrite edgefsl/till/#\n")
    mosquitto.restart(f"allow_anonymous true\nacl_file {tmp_path / 'rules'}")
    broker = MqttClient(BrokerAddress.parse(mosquitto.url), "till")
    sharing = exchange.Exchange(device(), broker, "shop")
    with broker, sharing:
        assert f"nothing under {ROOT}/" in eventually(lambda: sharing.to_dict()["problem"])
