"""How far each workspace is indexed. No route names a folder or a file to be read."""

from fastapi import APIRouter

from copilot_proxy.api.dialects.body import Json
from copilot_proxy.project.projects import Projects
from copilot_proxy.project.workspace import Workspace


def workspace_routes(projects: Projects | None) -> APIRouter:
    router = APIRouter()

    @router.get("/workspaces")
    def list_workspaces() -> Json:
        """The workspaces that a request may draw on, and what was left out of each."""
        return {"workspaces": [_describe(each) for each in projects.visible()] if projects else []}

    return router


def _describe(workspace: Workspace) -> Json:
    is_ready, progress = workspace.is_ready, workspace.progress()
    return {
        "name": workspace.root.name,
        "state": "ready" if is_ready and not progress.num_waiting else "indexing",
        "files": progress.num_indexed,
        "files_found": progress.num_indexed + progress.num_waiting,
        "left_out": progress.left_out,
    }
