"""Objects' fields between devices."""

import json
import random
import time
from contextlib import suppress

import pytest

from edgefsl import InputError
from edgefsl_runtime.gallery.fields import versions
from edgefsl_runtime.gallery.ledger import Entry
from edgefsl_runtime.server.mqtt.sync import pages
from edgefsl_runtime.server.mqtt.sync.messages import parse_ledger, write_ledger
from tests.server.rig import eventually, picture
from tests.server.test_sharing import _brisk, contents, device, hand_over, online  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def pair(device):
    here, there = device(), device()
    here.enroll("mug", picture(1))
    here.set_data("mug", sku="007", price="1")
    hand_over(here, there)
    return here, there


def trade(*devices):
    for _ in range(3):
        for giver, taker in zip(devices, devices[1:] + devices[:1], strict=True):
            hand_over(giver, taker)
    first, *others = (each.gallery.all_fields() for each in devices)
    assert all(each == first for each in others)
    return first


def test_of_two_edits_the_later_wins_and_other_fields_join(pair):
    here, there = pair
    there.set_data("mug", price="3", bin="A")
    time.sleep(0.01)  # edits are dated to the millisecond
    here.set_data("mug", price="2", sku=None)
    assert trade(here, there) == {"mug": {"price": "2", "bin": "A"}}


def test_an_edit_outbids_what_it_replaces_whatever_the_clock_says(pair, monkeypatch):
    here, there = pair
    monkeypatch.setattr(versions, "LATEST_SECOND", 0)
    there.set_data("mug", price="0")
    first_page = {key: entry for key, entry in there.gallery.read_ledger({}).items() if entry.field}
    here.gallery.merge_ledger(first_page, {}, here.identity)
    assert trade(here, there)["mug"]["price"] == "0"


def test_an_old_export_does_not_undo_the_fleets_prices(pair, device, tmp_path):
    here, late = pair[0], device()
    here.export_gallery(tmp_path / "old.db")
    here.set_data("mug", price="0.5")
    late.import_gallery(tmp_path / "old.db")
    assert trade(here, late) == {"mug": {"sku": "007", "price": "0.5"}}


def test_fields_follow_a_rename_and_go_and_return_with_their_object(pair):
    here, there = pair
    here.rename("mug", "cup")
    there.set_data("mug", price="2")
    hand_over(here, there)
    assert trade(there, here) == {"cup": {"sku": "007", "price": "2"}}
    here.forget("cup")
    assert trade(here, there) == {}
    there.gallery.undo(received=True)
    assert trade(there, here) == {"cup": {"sku": "007", "price": "2"}}


def test_a_device_that_knows_no_fields_costs_none_by_forgetting_and_undoing(pair):
    here, there = pair
    ledger = here.gallery.read_ledger({})
    for step, expected in ((1, {}), (2, there.gallery.all_fields())):
        views = {key: each for key, each in ledger.items() if each.pairing}
        older = {key: Entry(each.version + step, each.pairing if step == 2 else None) for key, each in views.items()}
        here.gallery.merge_ledger(ledger | older, {}, here.identity)
        here.gallery.read_ledger(ledger)
        assert here.gallery.all_fields() == expected


@pytest.mark.parametrize("seed", range(6))
def test_any_edits_exchanged_in_any_order_end_alike(device, seed):
    rng, devices, pictures = random.Random(seed), [device() for _ in range(3)], [picture(n)[::4, ::4] for n in range(4)]
    for _ in range(80):
        one, other = rng.sample(devices, 2)
        first, second = rng.sample("abc", 2)
        step, *arguments = rng.choice(
            [
                *[(one.enroll, first, rng.choice(pictures))] * 2,
                *[(one.set_data, first, {rng.choice("xy"): rng.choice(["1", "2", "3", None])})] * 4,
                *[(hand_over, one, other)] * 3,
                (one.forget, first),
                (one.rename, first, second),
                (one.undo,),
                (one.redo,),
            ]
        )
        with suppress(InputError):  # there was no such object, or nothing to undo
            step(*arguments)
        assert one.gallery.all_fields().keys() <= {member.name for member in contents(one)}
    trade(*devices)


@pytest.mark.parametrize("field", [["mug", "name", "x", 1], ["mug", "a", "\0", 1], [" mug", "a", "x", 1], [*"abc", 2]])
def test_a_malformed_field_is_refused(field):
    with pytest.raises(InputError):
        parse_ledger(json.dumps({**json.loads(write_ledger({})), "fields": [field]}).encode())


def test_fields_cross_a_broker_in_pages_and_a_purge_erases_them(device, mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 400)
    here, there = device(), device(path=tmp_path / "there.db")
    data = {f"key {number}": "secret " * 10 for number in range(10)}
    here.enroll("mug", picture(1))
    here.set_data("mug", data)
    with online(here, mosquitto, "here"), online(there, mosquitto, "there"):
        eventually(lambda: there.predict(picture(1)).data == data)
        there.set_data("mug", price="2")
        eventually(lambda: here.data("mug") == {**data, "price": "2"})
        here.forget("mug", purge=True)
        eventually(lambda: b"secret" not in there.gallery.path.read_bytes())
