"""A server that is down, busy, failing, locked or behind a proxy, in a real browser."""

import pytest
from playwright.sync_api import expect

from copilot_proxy.access.keys import add_key, revoke_key
from copilot_proxy.editor_setups.setups import KEY_PLACEHOLDER
from copilot_proxy.errors import Busy, EngineFailure, EngineUnavailable, RateLimited
from tests.scripted import serving


def test_a_lost_server_is_reported_and_found_again(playground, server):
    playground.open(server.url)
    playground.page.context.set_offline(True)
    playground.keys.type("x")
    expect(playground.status).to_have_text("Offline")
    expect(playground.alert).to_contain_text("The server cannot be reached.")

    playground.page.context.set_offline(False)
    expect(playground.bars).to_have_count(2)
    expect(playground.alert).to_be_hidden()
    assert playground.document.endswith("    x\n")


def test_an_engine_that_is_not_ready_is_waited_for(playground, server, engine):
    engine.failure = EngineUnavailable("Triton is still loading.")
    playground.visit(server.url)
    expect(playground.alert).to_have_text("The model is not ready. Triton is still loading.")
    engine.failure = None
    expect(playground.bars).to_have_count(1)
    expect(playground.status).to_have_text("Ready")


def test_a_failure_in_mid_stream_withdraws_the_suggestion(playground, server, engine):
    engine.script = ["return", " spread", EngineFailure("The GPU fell over.")]
    playground.visit(server.url)
    expect(playground.alert).to_have_text("The request failed. The GPU fell over.")
    expect(playground.ghost).to_have_count(0)
    expect(playground.bars).to_have_count(0)

    engine.script = ["1"]
    playground.write("x = ")
    expect(playground.status).to_have_text("Ready")


def test_an_engine_that_is_lost_is_not_called_busy(playground, server, engine):
    playground.open(server.url)
    engine.failure = EngineUnavailable("Triton has gone.")
    playground.keys.type("x")
    playground.alert.wait_for()
    assert playground.status.text_content() == "Not ready"


@pytest.mark.parametrize("refusal", [Busy, RateLimited])
def test_a_busy_server_is_asked_again(playground, server, engine, refusal):
    script, engine.script = engine.script, [refusal("No room.", retry_after=1)]
    playground.visit(server.url)
    expect(playground.alert).to_have_text("The server is busy. No room. This page will ask again.")
    engine.script = script
    expect(playground.bars).to_have_count(1)
    expect(playground.status).to_have_text("Ready")


@pytest.mark.parametrize("key", ["ArrowLeft", "Shift+ArrowLeft", "Escape"])
def test_a_busy_server_is_asked_again_whatever_the_cursor_does(playground, server, engine, key):
    script, engine.script = engine.script, [Busy("No room.", retry_after=1)]
    playground.visit(server.url)
    expect(playground.status).to_have_text("Busy")
    playground.keys.press(key)
    playground.page.wait_for_timeout(1200 * key.startswith("Shift"))  # a selection at the first try
    engine.script = script
    playground.keys.press("ArrowRight")
    expect(playground.status).to_have_text("Ready")
    expect(playground.bars).to_have_count(1)


def test_a_revoked_key_leaves_a_typist_in_the_editor(playground, engine, tmp_path):
    key = add_key(tmp_path / "keys.json", "laptop")
    with serving(engine, keys_file=tmp_path / "keys.json") as server:
        playground.open(f"{server.url}/key/{key}")
        revoke_key(tmp_path / "keys.json", "laptop")
        playground.keys.type("x")
        expect(playground.page.get_by_label("API key")).to_be_visible()
        playground.keys.type(" = 1")
        assert playground.document.endswith("    x = 1\n")


def test_a_key_is_asked_for_checked_kept_and_never_shown(playground, engine, tmp_path):
    key = add_key(tmp_path / "keys.json", "laptop")
    with serving(engine, keys_file=tmp_path / "keys.json") as server:
        playground.visit(server.url)
        expect(playground.alert).to_contain_text("This server needs a key.")
        expect(playground.page.get_by_label("API key")).to_be_focused()
        playground.keys.type("wrong\n")
        expect(playground.alert).to_contain_text("That key was not accepted.")
        assert engine.jobs == []

        playground.keys.type(f" {key} \n")
        expect(playground.bars).to_have_count(1)
        expect(playground.code).to_be_focused()
        playground.open(server.url)
        playground.page.get_by_label("Editor or client").select_option("curl")
        expect(playground.page.locator("#setup-text")).to_contain_text(KEY_PLACEHOLDER)
        expect(playground.page.get_by_text(f"Replace {KEY_PLACEHOLDER} with")).to_be_visible()
        assert key not in playground.page.content() + "".join(playground.urls)

        playground.visit(server.url, f"key/{key}")
        playground.page.get_by_label("Editor or client").select_option("copilot")
        expect(playground.page.locator("#setup-text")).to_contain_text(
            f'"{server.url}/key/{KEY_PLACEHOLDER}"'
        )
        assert key not in playground.page.content()


def test_a_proxys_own_error_page_means_that_the_server_is_down(playground, server):
    playground.page.route("**/server", lambda route: route.fulfill(status=502, body="<h1>Oh</h1>"))
    playground.visit(server.url)
    expect(playground.status).to_have_text("Offline")
    expect(playground.alert).to_contain_text("A proxy answered with status 502.")


def test_both_pages_work_behind_a_path_prefix(playground, server):
    def strip_prefix(route):
        route.continue_(url=route.request.url.replace("/team/copilot", "", 1))

    playground.page.route("**/team/copilot/**", strip_prefix)
    playground.open(f"{server.url}/team/copilot")
    expect(playground.page.locator("#setup-text")).to_contain_text(f"{server.url}/team/copilot")

    playground.page.get_by_role("link", name="API").click()
    route = playground.page.locator("section", has_text="POST /v1/completions")
    expect(route).to_contain_text(f"curl {server.url}/team/copilot/v1/completions")


def test_an_anonymous_visitor_gets_suggestions_without_a_trace(playground, server):
    playground.page.set_extra_http_headers({"X-Forwarded-For": "192.0.2.1"})
    playground.visit(server.url)
    expect(playground.page.locator("#tokens")).to_contain_text("only to its owner")
    expect(playground.ghost).to_have_text("return spread(values)")
    expect(playground.status).to_have_text("Ready")
    expect(playground.bars).to_have_count(0)


def test_the_request_for_a_key_goes_when_the_keys_do(playground, server, engine, tmp_path):
    def reach_the_server_without_keys(route):
        url = route.request.url.replace(locked.url, server.url)
        headers = route.request.headers | {"origin": server.url}
        route.fulfill(response=route.fetch(url=url, headers=headers))

    add_key(tmp_path / "keys.json", "laptop")
    with serving(engine, keys_file=tmp_path / "keys.json") as locked:
        playground.page.clock.install()
        playground.visit(locked.url)
        expect(playground.status).to_have_text("Needs a key")
        playground.page.route("**/*", reach_the_server_without_keys)
        playground.page.clock.fast_forward(15_000)
        expect(playground.bars).to_have_count(1)
        expect(playground.page.get_by_label("API key")).to_be_hidden()
        playground.page.unroute_all(behavior="wait")
