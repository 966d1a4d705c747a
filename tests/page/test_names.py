"""Names that are long, nearly alike, or written from right to left."""

from tests.server.rig import HARD_NAMES, picture

JUICES = ["God-Morgon-Orange-Red-Grapefruit-Juice", "God-Morgon-Orange-Red-Grapefruit-Nectar"]
LONGEST = "W" * 196 + "tail"
IS_WHOLE = """return found.length && found.every((each) => {
    const range = new Range();
    range.selectNodeContents(each);
    const text = range.getBoundingClientRect();
    const frame = (each.closest("#screen, button, .card, dialog") ?? each).getBoundingClientRect();
    return text.left >= frame.left && text.right <= frame.right && text.top >= frame.top && text.bottom <= frame.bottom;
})"""


def test_on_a_phone_long_names_can_be_told_apart_and_widen_nothing(visit, server, camera):
    names = [*JUICES, LONGEST, *HARD_NAMES]
    server.service.recognizer.enroll_many({name: picture(seed) for seed, name in enumerate(names, 1)})
    page = visit(server, "phone")
    page.sees_only(".object b", *sorted(names))
    page.sees_only("#label", JUICES[0])
    for part in (".object b", "#label", ".box span", "#candidates span:first-child"):
        assert page.look(part, IS_WHOLE), part
    camera.image = picture(3)
    page.sees("#events", "tail appeared")
    assert page.keeps_its_width() and page.look("#events p", IS_WHOLE)
    for opener in ("Wrong?", (".object", "tail")):
        page.press(opener)
        page.sees("#sheet h2", "tail")
        assert page.keeps_its_width() and page.is_in_sight("#sheet")
        page.press("Close")


def test_a_right_to_left_name_keeps_its_digits_in_place(visit, server):
    name = "חלב 3%"
    server.enroll(name, picture(1))
    page = visit(server)
    # From left to right, it reads "3%" and then the word.
    places = """const node = document.createTreeWalker(element, NodeFilter.SHOW_TEXT).nextNode();
        return [..."3%ח"].map((letter) => {
            const [range, at] = [new Range(), node.data.indexOf(letter)];
            range.setStart(node, at);
            range.setEnd(node, at + 1);
            return range.getBoundingClientRect().right;
        })"""
    for part in ("#label", ".box span", ".object b", "#events b", "#undo", "#warnings p"):
        page.sees(part, name)
        assert (edges := page.look(part, places)) == sorted(edges), part
