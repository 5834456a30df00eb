"""One server in the background for each user, started by `start`, by an editor or at login."""

from copilot_proxy.deploy.service.control import start_for_editor, url_for_editor

__all__ = ["start_for_editor", "url_for_editor"]
