import re

from tests.server.rig import picture, png

JSON = {"Content-Type": "application/json"}


def test_a_misspelt_field_teaches_nothing(server):
    server.enroll("mug", picture(2))
    before = server.get("gallery")
    assert "`negative`" in server.enroll("mug", picture(3), negatives=True, status=422)["error"]
    files = {"images": png(picture(3))}
    assert "URL" in server.post("enroll?negative=true", data={"name": "mug"}, files=files, status=422)["error"]
    assert "`received`" in server.post("gallery/undo?recieved=true", status=422)["error"]
    assert server.get("gallery") == before


def test_a_repeated_field_is_refused(server):
    image = ("image", png(picture(2)))
    assert "'image' 2 times" in server.post("predict", files=[image, image], status=422)["error"]
    assert "list" in server.post("predict", data={"roi": ["0,0,9,9", "1,1,9,9"]}, files=[image], status=422)["error"]
    assert (
        "2 times" in server.post("gallery/data.csv", files=[("sheet", ("a.csv", b"name,a"))] * 2, status=422)["error"]
    )
    assert "2 times" in server.post("gallery/undo?received=true&received=false", status=422)["error"]
    for body in ('{"name": "a", "name": "b", "data": {}}', '{"name": "a", "data": {"sku": "1", "sku": "2"}}'):
        assert "2 times" in server.post("gallery/data", content=body, headers=JSON, status=422)["error"]


def test_no_route_that_changes_anything_passes_over_a_field(server):
    paths = server.http.get("openapi.json").json()["paths"]
    routes = [(path, method) for path in paths for method in paths[path] if method != "get"]
    for path, method in routes:
        url, content = re.sub("{.*?}", "0", path), paths[path][method].get("requestBody", {}).get("content", {})
        assert "'stray'" in server.http.request(method, url, params={"stray": 1}).json()["error"], path
        if "multipart/form-data" in content:
            assert "'stray'" in server.http.request(method, url, files={"stray": png(picture(2))}).json()["error"], path
        elif not content:
            assert server.http.request(method, url, json={"camera": 1}).status_code == 422, path


def test_what_clients_add_by_habit_is_let_through(server):
    assert server.http.get("api/cameras/0/snapshot.jpg", params={"_": 1234}).status_code == 200
    server.post("session?token=abc", {}, status=204)


def test_a_request_of_the_wrong_shape_is_told_the_right_one(serve):
    server = serve()
    as_form = {"Content-Type": "application/x-www-form-urlencoded"}  # what curl's -d and --data-binary send
    for path, options, remedy in [
        ("predict", {"files": {"image": (None, "shelf.jpg")}}, "-F image=@FILE"),
        ("enroll", {"files": {"name": (None, "mug"), "images": (None, "a.jpg")}}, "-F images=@FILE"),
        ("predict", {"content": png(picture(1))[1], "headers": as_form}, "-F image=@FILE"),
        ("predict", {"body": {"image": "shelf.jpg"}}, "-F image=@FILE"),
        ("gallery/rename", {"content": b'{"old": "a", "new": "b"}', "headers": as_form}, "--json"),
        ("gallery/rename", {"content": b"{'old': 'a'}", "headers": JSON}, "character 1: Expecting property name"),
    ]:
        assert remedy in server.post(path, status=422, **options)["error"]
    assert "POST '/api/predcit'. /docs" in server.post("predcit", status=404)["error"]
    refusal = server.http.get("api/predict")
    assert (refusal.status_code, refusal.headers["allow"]) == (405, "POST")
    assert "GET '/api/predict'" in refusal.json()["error"]
