"""What is neither sent along nor indexed. These are guesses, and err towards leaving a file out."""

import re
from fnmatch import translate
from pathlib import PurePosixPath

_DATA_SUFFIXES = ("", ".json", ".yaml", ".yml", ".toml", ".ini", ".txt", ".xml", ".properties")
_SECRET_WORDS = re.compile(r"secret|credential|passw(?:or)?d|service.?account")
_NAMES = (
    *(".env", ".env.*", ".envrc", "*.env", ".dev.vars", "*.tfvars", "*.tfvars.json", "*.tfstate*"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.ppk", "*.gpg", "*.asc", "*.age", "*.ovpn"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "kubeconfig*", "shadow"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token"),
)
_NAME = re.compile("|".join(map(translate, _NAMES)))
_FOLDERS = frozenset({".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".keys"})
# `pass edit` puts the password in a folder of this name.
_PASS_FOLDER = re.compile(r"pass\.\w{8,}")

_CREDENTIAL = re.compile(
    r"""
    -----BEGIN[ A-Z]{0,20}\ PRIVATE\ KEY
    | \b(?:AKIA|ASIA)[0-9A-Z]{16}\b
    | \b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hf_|npm_|cpk_|AIza|pypi-|SG\.)
      (?=[\w-]{0,40}\d)[\w-]{20}
    | \beyJ[\w-]{10,500}\.eyJ                                 # a JSON web token
    | ://[^\s/:@]{1,64}:[^\s/@$<{]{3,128}@                    # a password in a URL
    | hooks\.slack\.com/services/T
    | Bearer\ (?=[\w.-]{0,40}\d)[\w.-]{16}
    """,
    re.VERBOSE,
)
# These two are matched against lower-case text.
_LITERAL = re.compile(
    r"""
    (?:passw(?:or)?d|secret|token|api.?key|private.?key)\w{0,16}["']?
    \ {0,16}(?::\ ?\w{1,16}\ ?=|:=|=>|[:=])\ {0,16}
    ["'`](?!https?:)(?=[^\s"'`]{0,64}\d)[^\s"'`$<{]{8}
    # A password needs no digit. One that says "password" is the name of a field.
    | pass(?:word|wd|phrase)["']?\ {0,16}(?::\ ?\w{1,16}\ ?=|:=|=>|[:=])\ {0,16}
      ["'](?![^"'\n]{0,64}pass)[^\s"'$<{*%][^"'\n]{7}
    | <(?:password|secret|token|api.?key)>[^\s<$]{4}
    """,
    re.VERBOSE,
)
_SETTING = re.compile(
    r"""
    (?:passw(?:or)?d|passphrase|_pass|_pwd|secret|token|(?:api|access|private|secret).?key)
    ["']?[ \t]{0,16}[:=][ \t]{0,16}["']?
    (?!(?:true|false|null|none)\b)
    [^\s"'$<{\[(!*&|>#%`][^\s"']{3}                           # no reference to a value elsewhere
    """,
    re.VERBOSE,
)
# In these a value needs no quotes, where in code a bare word is only a name.
_CONFIG_SUFFIXES = (
    *_DATA_SUFFIXES,
    *(".cfg", ".conf", ".cnf", ".config", ".service", ".dockerfile", ".md", ".rst", ".j2", ".tpl"),
    *(".sh", ".bash", ".zsh", ".fish", ".ksh", ".mk", ".bat", ".cmd", ".ps1"),
)


def is_secret_file(path: str) -> bool:
    """By its name: a file that exists to hold secrets, for which nothing is ever sent."""
    file = PurePosixPath(path.lower().replace("\\", "/"))
    return (
        bool(_NAME.match(file.name))
        or (file.suffix in _DATA_SUFFIXES and bool(_SECRET_WORDS.search(file.name)))
        or any(part in _FOLDERS or _PASS_FOLDER.fullmatch(part) for part in file.parent.parts)
    )


def may_hold_secrets(path: str, text: str) -> bool:
    """Such a file is never used to help with another, though most may be completed."""
    path, lower = path.lower(), text.lower()
    is_config = any(suffix in _CONFIG_SUFFIXES for suffix in PurePosixPath(path).suffixes or [""])
    has_value = _LITERAL.search(lower) or (is_config and _SETTING.search(lower))
    is_so_named = is_secret_file(path) or _SECRET_WORDS.search(path)
    return bool(is_so_named or has_value or _CREDENTIAL.search(text))
