"""The playground as a user meets it."""

import re

from playwright.sync_api import expect

# Breaches of the Content-Security-Policy count as faults, but for one: Chromium itself tries to set
# a style attribute when text is typed over a selection.
HARMLESS = re.compile("^Failed to load resource|^Applying inline style.*style attributes")


class Playground:
    def __init__(self, page):
        self.page, self.keys = page, page.keyboard
        self.ghost = page.locator(".ghost")
        self.bars = page.locator("#bars label")
        self.status = page.get_by_role("status")
        self.alert = page.get_by_role("alert")
        self.code = page.get_by_role("textbox", name="Code")
        self.base, self.urls, self.faults = "", [], []
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._note)

    def _note(self, message):
        if message.type == "error" and not HARMLESS.search(message.text):
            self.faults.append(message.text)

    def visit(self, url, path=""):
        self.base = f"{url}/"
        self.page.goto(self.base + path)

    def open(self, url):
        """Returns once the first suggestion is complete."""
        self.visit(url)
        expect(self.bars).to_have_count(1)

    def write(self, text):
        """Replaces the file, and waits for the answer."""
        self.keys.press("ControlOrMeta+a")
        self.keys.insert_text(text)
        self.settle()

    def settle(self):
        """Waits until no request is under way."""
        self.page.wait_for_selector("[data-waiting=false]")

    def text_of(self, selector):
        return self.page.locator(selector).text_content()

    @property
    def document(self):
        return self.code.evaluate("""code => [...code.cloneNode(true).children].map(line => {
            line.querySelectorAll(".ghost, .added, .hint").forEach(ghost => ghost.remove());
            return line.textContent;
        }).join("\\n")""")
