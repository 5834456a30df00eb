// Every setting has the "application" scope, so no folder, workspace or container can set one.
import { ConfigurationTarget, type SecretStorage, workspace } from "vscode";

export const SECTION = "copilotProxy";

export interface Settings {
  readonly url: string;
  readonly command: string;
  readonly paused: boolean;
  readonly disabledLanguages: readonly string[];
}

export function readSettings(): Settings {
  const section = workspace.getConfiguration(SECTION);
  return {
    url: section.get("url", "").trim(),
    command: section.get("command", "").trim(),
    paused: section.get("paused", false),
    disabledLanguages: section.get("disabledLanguages", []),
  };
}

export async function writeSetting<Name extends keyof Settings>(name: Name, value: Settings[Name]) {
  await workspace.getConfiguration(SECTION).update(name, value, ConfigurationTarget.Global);
}

// A key is kept under its server's URL, so that it is never sent to another.
const keyName = () => `key for ${readSettings().url}`;

export async function readKey(secrets: SecretStorage) {
  return await secrets.get(keyName());
}

export async function writeKey(secrets: SecretStorage, key: string) {
  await (key ? secrets.store(keyName(), key) : secrets.delete(keyName()));
}
