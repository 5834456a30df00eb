"""What must not leave the editor. These are guesses, and they err towards leaving a file out."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

_DATA_SUFFIXES = ("", ".json", ".yaml", ".yml", ".toml", ".ini", ".txt", ".xml", ".properties")
_SECRET_WORDS = re.compile(r"secret|credential|passw(?:or)?d|service.?account")
_NAMES = (
    *(".env", ".env.*", ".envrc", "*.env", ".dev.vars", "*.tfvars", "*.tfvars.json", "*.tfstate*"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.ppk", "*.gpg", "*.asc", "*.age", "*.ovpn"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "kubeconfig*", "shadow"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token"),
)
_FOLDERS = frozenset({".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".keys"})
# `pass edit` puts the password in a folder of this name.
_PASS_FOLDER = re.compile(r"pass\.\w{8,}")

_CREDENTIAL = re.compile(
    r"""
    -----BEGIN[ A-Z]{0,20}\ PRIVATE\ KEY
    | \b(?:AKIA|ASIA)[0-9A-Z]{16}\b
    | \b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hf_|npm_|cpk_|AIza)
      (?=[\w-]{0,40}\d)[\w-]{20}
    | \beyJ[\w-]{10,500}\.eyJ                                 # a JSON web token
    | ://[^\s/:@]{1,64}:[^\s/@$<{]{3,128}@                    # a password in a URL
    | (?i:passw(?:or)?d|secret|token|api.?key|private.?key)\w{0,16}["']?\ {0,16}[:=]\ {0,16}
      ["'](?=[^\s"']{0,64}\d)[^\s"'$<{]{8}
    """,
    re.VERBOSE,
)

# In these a value needs no quotes, where in code a bare word is only a name.
_CONFIG_SUFFIXES = (
    *_DATA_SUFFIXES,
    ".cfg",
    ".conf",
    ".sh",
    ".bash",
    ".zsh",
    ".fish",
    ".mk",
    ".bat",
)
_SETTING = re.compile(
    r"""
    (?:passw(?:or)?d|passphrase|secret|token|(?:api|access|private|secret).?key)
    ["']?[ \t]{0,16}[:=][ \t]{0,16}["']?
    (?!(?:true|false|null|none)\b)
    [^\s"'$<{\[(!*&|>#%`][^\s"']{3}                           # no reference to a value elsewhere
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_secret_file(path: str) -> bool:
    """By its name: a file that exists to hold secrets, for which nothing is ever sent."""
    file = PurePosixPath(path.lower().replace("\\", "/"))
    return (
        any(fnmatchcase(file.name, pattern) for pattern in _NAMES)
        or (file.suffix in _DATA_SUFFIXES and bool(_SECRET_WORDS.search(file.name)))
        or any(part in _FOLDERS or _PASS_FOLDER.fullmatch(part) for part in file.parent.parts)
    )


def may_hold_secrets(path: str, text: str) -> bool:
    """A file that may be completed, but is never quoted to help with another."""
    is_config = PurePosixPath(path.lower()).suffix in _CONFIG_SUFFIXES
    has_setting = is_config and _SETTING.search(text)
    return bool(has_setting or _SECRET_WORDS.search(path.lower()) or _CREDENTIAL.search(text))
