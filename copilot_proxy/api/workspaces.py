"""How far each workspace is indexed. No route names a folder or a file to be read."""

from fastapi import APIRouter, Request

from copilot_proxy.api.dialects.body import Json
from copilot_proxy.project.projects import Projects
from copilot_proxy.project.workspace import Workspace


def workspace_routes(projects: Projects | None) -> APIRouter:
    router = APIRouter()

    @router.get("/workspaces", summary="Your workspaces")
    def list_workspaces(request: Request) -> Json:
        """The workspaces that the caller may draw on, and what was left out of each."""
        visible = projects.visible(request.state.identity.workspaces) if projects else []
        return {"workspaces": [_describe(each) for each in visible]}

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
