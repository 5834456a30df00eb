"""The next edit, in a real browser and with a real model."""

from playwright.sync_api import expect

CART = "def total(items):\n    check(items)\n    print(len(items))\n    return sum(items)\n"


def test_a_rename_is_carried_on_undone_and_refused(playground, embedded_server):
    page, keys = playground.page, playground.keys
    hint, edits = page.locator(".hint"), page.locator("#usage-edits")
    playground.open(embedded_server.url)
    playground.write(CART)
    for key in "Control+Home", "End", "ArrowLeft", "ArrowLeft", "Control+Shift+ArrowLeft":
        keys.press(key)
    keys.type("rows")
    playground.settle()
    if playground.ghost.count():
        keys.press("Escape")

    for line in 2, 3:
        expect(hint).to_have_text(f"Tab jumps to line {line}")
        assert (playground.text_of(".removed"), playground.text_of(".added")) == ("items", "rows")
        keys.press("Tab")
        expect(hint).to_have_text("Tab applies")
        page.get_by_role("button", name="Apply").click()
    assert playground.document == CART.replace("items", "rows", 3)
    expect(hint).to_have_text("Tab jumps to line 4")
    keys.press("Escape")
    expect(hint).to_have_count(0)

    with page.expect_response("**/next-edit") as asked:
        keys.press("ControlOrMeta+z")
        playground.settle()
        if playground.ghost.count():
            keys.press("Escape")
    assert playground.document == CART.replace("items", "rows", 2)
    assert asked.value.json() == {"edit": None}
    expect(edits).to_have_text("Next edits: 3 shown, 1 applied.")
