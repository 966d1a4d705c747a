"""Confirming, testing and calibrating over HTTP."""

from tests.pictures import photos
from tests.server.rig import NEW_PHOTOS, png


def test_over_http(shop):
    files = [("images", png(image, f"{name}.png")) for name in NEW_PHOTOS for image in NEW_PHOTOS[name]]
    names = ["dice", *3 * ["can"], *4 * ["dice"]]
    report = shop.post("gallery/test", data={"names": names}, files=files)
    assert (report["misnamed"], report["mistakes"][0]["source"]) == (12.5, "can.png")
    shop.post("gallery/test", data={"names": names[1:]}, files=files, status=400)
    refusal = shop.post("gallery/calibration", data={"names": names, "max_wrong": 1}, files=files, status=400)
    assert "too few" in refusal["error"] and shop.get("status")["calibration"] is None
    shop.post("gallery/calibration", data={"names": names, "max_wrong": 45}, files=files)
    assert shop.get("status")["calibration"]["max_wrong"] == 45
    assert shop.http.delete("api/gallery/calibration").json() == {"removed": True}

    photo = {"image": png(photos("can")[0])}
    assert shop.post("correct", data={"right": "can"}, files=photo)[0]["confirmed"]
    shop.post("correct", files=photo, status=400)
