# ./launch.sh writes a file like this one, with the workspaces' mounts and the owner's token.
services:
  owner:
    environment:
      COPILOT_PROXY_WORKSPACE: ""
