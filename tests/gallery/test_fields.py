"""Objects' own fields, from Python and the command line."""

import csv
import pickle

import pytest

from edgefsl import InputError, Recognizer
from edgefsl_runtime.enrollment import head_cache
from edgefsl_runtime.gallery.fields.sheets import apply_sheet, write_sheet
from tests.pictures import save_photos, scene
from tests.server.rig import EXACT

MUG = {"price": "4,50", "sku": "00123"}


@pytest.fixture
def shop(tiny_model, tmp_path):
    with Recognizer(tiny_model, tmp_path / "gallery.db", "cpu", **EXACT) as recognizer:
        recognizer.enroll_many({"mug": scene(1), "Käse": scene(2)})
        yield recognizer


def test_answers_carry_the_fields_and_editing_them_fits_nothing(shop, monkeypatch):
    monkeypatch.setattr(head_cache, "fit_head", None)
    shop.set_data("mug", {"sku": "00123"}, price="4,50")
    prediction = shop.predict(scene(1))
    assert [prediction.data, *(each.data for each in prediction.candidates)] == [MUG, MUG, {}]
    assert prediction.to_dict()["data"] == prediction.to_dict()["candidates"][0]["data"] == MUG
    assert {pickle.loads(pickle.dumps(prediction))} == {prediction}
    assert [event.to_dict()["data"] for event in shop.events([scene(1)] * 30)] == [MUG, MUG]
    prediction.data.clear()  # the caller's own copy
    assert shop.predict(scene(1)).data == MUG
    shop.set_data("mug", SKU="7", price=None)
    assert shop.predict(scene(1)).data == {"sku": "7"}
    shop.undo()
    assert shop.predict(scene(1)).data == shop.data("mug") == MUG


def test_an_object_that_loses_its_last_view_to_a_redo_leaves_no_price_behind(shop):
    shop.enroll_negative(None, scene(3))
    shop.undo()
    shop.enroll("jug", scene(3))
    shop.set_data("jug", price="9")
    shop.redo()
    assert "jug" not in shop.labels and shop.gallery.all_fields() == {}
    shop.undo()
    assert shop.data("jug") == {"price": "9"}


def test_what_gets_no_name_gets_no_price(shop, tiny_model):
    shop.set_data("mug", MUG)
    with Recognizer(tiny_model, shop.gallery.path, threshold=1.0) as strict:
        prediction = strict.predict(scene(3))
    assert (prediction.label, prediction.data) == (None, {})
    assert MUG in [each.data for each in prediction.candidates]


@pytest.mark.parametrize(
    "edits", [{"price": 4.5}, {"": "x"}, {"Name": "x"}, {"a\nb": "x"}, {1: "x"}, {"a": "\0"}, {"a": "x" * 5000}]
)
def test_a_bad_field_changes_nothing(shop, edits):
    with pytest.raises(InputError):
        shop.set_data("mug", {"fine": "yes", **edits})
    assert shop.data("mug") == {}


def test_joined_and_imported_objects_keep_their_own_and_gain_the_rest(shop, tiny_model, tmp_path, caplog):
    shop.gallery.set_fields({"mug": MUG, "Käse": {"price": "9", "bin": "A"}})
    shop.export_gallery(tmp_path / "out.db")
    with Recognizer(tiny_model) as other:
        other.enroll("mug", scene(1))
        other.set_data("mug", price="5")
        other.import_gallery(tmp_path / "out.db")
        assert other.gallery.all_fields() == {"mug": {"price": "5", "sku": "00123"}, "Käse": shop.data("Käse")}
        assert "mug keeps its own price, '5', and does not take '4,50'" in caplog.text
        other.undo()
        assert other.gallery.all_fields() == {"mug": {"price": "5"}}
    shop.rename("Käse", "mug", merge=True)
    assert shop.gallery.all_fields() == {"mug": {**MUG, "bin": "A"}}
    assert "does not take '9'" in caplog.text
    shop.undo()
    assert shop.gallery.all_fields() == {"mug": MUG, "Käse": {"price": "9", "bin": "A"}}


@pytest.mark.parametrize(
    "text",
    [
        'name,sku,price\nmug,00123,"4,50"\n',
        "\ufeffPrices, January;;\r\n;;\r\nsku;Name;price;;\r\n\r\n00123;MUG ;4,50;;\r\n;;\r\n",
        "sep=\t\rNAME\tsku\tprice\rmug\t00123\t4,50\rNAME\tsku\tprice\rmug\t'00123\t4,50",
        'name, sku, price\nmug, 00123, "4,50"',
    ],
)
def test_a_sheet_is_read_as_spreadsheets_save_it(shop, text):
    assert apply_sheet(shop.gallery, text.encode()).unmatched == ()
    assert shop.gallery.all_fields() == {"mug": MUG}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,a\nKäse,1".encode("cp1252"), "Line 2 .* not UTF-8"),
        (b"product,a\nmug,1", "column `name`"),
        (b"name,a,A\nmug,1,2", "two columns"),
        (b"name,price\nmug,4,50", "line 2, '50' is in a column with no heading"),
        (b"name,a\nmug,1\nMug,2", "Lines 2 and 3"),
        (b'name,a\nmug,"1\ncup,2', "Line 2 .* stray quote"),
        (b"name,a\ncup,1", "No row"),
        (b"name,a\nmug,\x01", "Line 2: .* control"),
    ],
)
def test_a_doubtful_sheet_is_refused_with_the_cause(shop, content, cause):
    with pytest.raises(InputError, match=cause):
        apply_sheet(shop.gallery, content)
    assert shop.gallery.all_fields() == {}


def test_a_written_sheet_keeps_text_as_text_and_reads_back_the_same(shop):
    risky = ["=1+1", " =A1", "@x", "-5", "00123", "4006381333931", "3-4", "1e5", "'=x", "''007"]
    plain = ["4.50", "0,5", "120", "it's", "'tis", ' a;=b, "c"\r\nd ']
    shop.rename("Käse", "=Käse")
    shop.set_data("mug", {f"+{at:02}": value for at, value in enumerate(risky + plain)})
    before, sheet = shop.gallery.all_fields(), write_sheet(shop.gallery)
    header, cheese, mug = csv.reader(sheet.decode("utf-8-sig").splitlines(keepends=True))
    assert (header[1], cheese[0], mug[1:]) == ("'+00", "'=Käse", [f"'{each}" for each in risky] + plain)
    shop.undo()
    assert apply_sheet(shop.gallery, sheet).unmatched == ()
    assert shop.gallery.all_fields() == before


def test_python_writes_the_sheet_that_it_reads(shop, tmp_path):
    shop.set_data("mug", MUG)
    shop.export_data(tmp_path / "prices.csv")
    shop.undo()
    assert (shop.import_data(tmp_path / "prices.csv").changed, shop.predict(scene(1)).data) == (2, MUG)


def test_the_commands(shop, edgefsl, tmp_path):
    assert edgefsl("gallery", "data", "mug", "sku=00123", "url=a?b=c").out == "sku=00123\nurl=a?b=c\n"
    assert edgefsl("gallery", "data", "mug", "url=", "--json").records == [{"name": "mug", "data": {"sku": "00123"}}]
    assert "Did you mean 'mug'" in edgefsl("gallery", "data", "mugs", status=1).err
    for usage in ([], ["mug", "sku"], ["mug", "--from", "x.csv"]):
        edgefsl("gallery", "data", *usage, status=2)
    (sheet := tmp_path / "prices.csv").write_text("name;sku;price\nmug;;4\ncup;1;2\nkäse;8;9\n", encoding="utf-8")
    loaded = edgefsl("gallery", "data", "--from", sheet, "--json")
    assert "line 3: 'cup'" in loaded.err and (loaded.records[0]["changed"], loaded.records[0]["removed"]) == (3, 1)
    (photo,) = save_photos(tmp_path / "queries", [scene(1)])
    assert edgefsl("predict", photo, "--json").records[0]["predictions"][0]["candidates"][0]["data"] == {"price": "4"}
    edgefsl("gallery", "list", "--csv", sheet, status=1)
    assert "price=9, sku=8" in edgefsl("gallery", "list", "--csv", sheet, "--overwrite").out
    edgefsl("gallery", "undo")
    assert [each["data"] for each in edgefsl("gallery", "list", "--json").records] == [{}, {"sku": "00123"}]
    assert shop.import_data(sheet).changed == 3
