"""Packs the extension as VS Code wants it: a zip file with two manifests beside the code."""

import json
from importlib.resources import files
from pathlib import Path
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

_MANIFEST = """<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="{name}" Version="{version}" Publisher="{publisher}"/>
    <DisplayName>{displayName}</DisplayName>
    <Description>{description}</Description>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Assets>
    <Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json"/>
  </Assets>
</PackageManifest>
"""
_CONTENT_TYPES = """<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".js" ContentType="application/javascript"/>
  <Default Extension=".json" ContentType="application/json"/>
  <Default Extension=".txt" ContentType="text/plain"/>
  <Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
"""


def write_vsix(path: Path, *, command: str, url: str) -> None:
    """Pack it with `command` and `url` as its defaults, so the user's settings stay untouched."""
    folder = files("copilot_proxy.clients.vscode") / "extension"
    contents = {file.name: file.read_bytes() for file in folder.iterdir()}
    package = json.loads(contents["package.json"])
    settings = package["contributes"]["configuration"]["properties"]
    settings["copilotProxy.command"]["default"] = command
    settings["copilotProxy.url"]["default"] = url
    contents["package.json"] = json.dumps(package, indent=2).encode()
    texts = {name: escape(value) for name, value in package.items() if isinstance(value, str)}
    with ZipFile(path, "w", ZIP_DEFLATED) as vsix:
        vsix.writestr("[Content_Types].xml", _CONTENT_TYPES)
        vsix.writestr("extension.vsixmanifest", _MANIFEST.format_map(texts))
        for name, content in sorted(contents.items()):
            vsix.writestr(f"extension/{name}", content)
