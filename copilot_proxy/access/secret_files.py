"""Recognises files of secrets by their names, and removes secret values from other files.

detect-secrets 1.5 misses an unquoted password in a shell script, and takes ten times as long.
"""

import re
from fnmatch import translate
from pathlib import PurePosixPath

_DATA_SUFFIXES = ("", ".json", ".yaml", ".yml", ".toml", ".ini", ".txt", ".xml", ".properties")
_SECRET_WORDS = re.compile(r"secret(?!ar)|credential|passw(?:or)?d|service.?account")
_SECRET_STEM = re.compile(r"(?:^|[._-])(?:secrets?|credentials|passwords)(?:\.|$)")
_NAMES = (
    *(".env", ".env.*", ".envrc", "*.env", ".dev.vars", "*.tfvars", "*.tfvars.json", "*.tfstate*"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.ppk", "*.gpg", "*.asc", "*.age", "*.ovpn"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "kubeconfig*", "shadow"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token"),
)
_NAME = re.compile("|".join(map(translate, _NAMES)))
# `pass edit` puts the password in a folder named pass.XXXXXXXX.
_FOLDER = re.compile(r"(?:^|/)(?:\.(?:ssh|gnupg|aws|azure|kube|docker|keys)|pass\.\w{8,})/")
# In these a value needs no quotes, where in code a bare word is only a name.
_CONFIG_SUFFIXES = (
    *_DATA_SUFFIXES,
    *(".cfg", ".conf", ".cnf", ".config", ".service", ".dockerfile", ".md", ".rst", ".j2", ".tpl"),
    *(".sh", ".bash", ".zsh", ".fish", ".ksh", ".mk", ".bat", ".cmd", ".ps1"),
)

# A file with so many secrets is likely to hold more, which no pattern finds.
MANY_SECRETS = 3

# In each pattern, the last group that matches is the secret.
_BY_SHAPE = [
    r"""-----BEGIN[ A-Z]{0,20}\ PRIVATE\ KEY[ A-Z]{0,6}-----
        ((?:(?!-----END)[\s\S]){0,200}?[A-Za-z\d+/]{40}[\w+/=\s"'\\,.\#*]*)""",
    r"""\b((?:AKIA|ASIA)[0-9A-Z]{16}\b | eyJ[\w-]{10,500}\.eyJ[\w.-]+
        | (?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hf_|npm_|cpk_|AIza|pypi-)
          (?=[\w-]{0,40}\d)[\w-]{20}[\w.-]*
        | SG\.[\w-]{20}[\w.-]*)""",
    # Any other vendor's token: a long run of letters in both cases, or after a prefix, that is
    # broken by digits again and again. A bare hash is no secret.
    r"""(?<![\w-])(?=[\w-]{24})((?:[\w-]{1,40}?[_-]|(?=\w{0,40}[a-z])(?=\w{0,40}[A-Z]))
        (?=(?:[A-Za-z]{0,16}\d{1,8}(?=[A-Za-z])){3})[A-Za-z\d]{20}[\w+/=-]*)""",
    r"://[^\s/:@]{0,64}:([^\s/@$<{][^\s/]{2,128})@",  # a password in a URL
    r"hooks\.slack\.com/services/(T[\w/]+)",
    r"B(?:earer|asic)\ ((?=[\w.+/-]{0,40}[\d=])[\w.+/=-]{16,})",
]

_PASSWORD = r"""(?:pass(?:word|wd|phrase) | p(?<![a-z]p)(?:ass|wd) | _pw | secret
    | (?:api|secret|encryption|signing).?key)"""
_ANY_SECRET = rf"(?:{_PASSWORD}|token|(?:access|private|auth).?key)"
_ASSIGNED = r"""\\?["']?(?:\ ?\])?[ \t]{0,40}(?::\ ?[\w&]{1,16}\ ?=|:=|=>|[:=])[ \t]{0,40}"""
# A value that begins with a sign refers to another, and words about passwords are a field's name.
_QUOTED = r"""[bru@]?\\?(["'`])(?![a-z_. -]*(?:pass|secret|key)[a-z_. :-]*["'`])
    ([^\s"'`$<{*%,)](?:(?!\1).){3,200}?)\\?(?:\1|$)"""
_BARE = r"""["']?(?!(?:true|false|null|none|str|string)\b)
    ([^\s"'$<{\[(!*&|>#%`=-][^\s"'`]+[^\s"'`}])"""
# These are matched against lower-case text.
_BY_NAME = [
    rf"{_PASSWORD}{_ASSIGNED}{_QUOTED}",
    rf"""{_ANY_SECRET}\w{{0,16}}{_ASSIGNED}[bru@]?["'`](?!https?:)(?=[^\s"'`]{{0,64}}\d)
        ([^\s"'`$<{{]{{8,}})""",
    rf"""key{_ASSIGNED}[bru@]?["'`]((?=(?:[a-z+/]{{0,24}}\d){{3}})[a-z\d+/=]{{20,}})""",
    rf"""\((?<=\w\()\s?["'][\w.-]{{0,40}}{_PASSWORD}["'],\ ?{_QUOTED}""",  # define('PWD', '..')
    rf"""{_PASSWORD}["')\]]{{0,2}}\ (?:\|\||\?[:?]|or)\ {_QUOTED}""",  # a default value
    rf"\$\{{\w{{0,40}}{_PASSWORD}:[-=]?([^\s$?+}}-][^\s}}]{{2,}})\}}",
    rf"(?:set_?password\(|\#define\ \w{{0,40}}{_PASSWORD}\s+){_QUOTED}",
    r"(?:(?:with|encrypted|login)\s+password|identified\s+(?:with\ \w+\ )?by)\s+'([^'\n$%{]+)'",
    r"<(?:password|secret|token|api.?key)>([^\s<$][^<\n]{3,})",
    rf"""{_ANY_SECRET}["']?\s{{1,40}}value(?::\ |=){_BARE}""",  # Kubernetes and .NET settings
    r""";\ ?(?:password|pwd|accountkey)=([^\s;"'$<{%][^;"'\n]{2,})""",  # a connection string
    rf"(?:mysql|mariadb)\w*\ (?:[^\n]{{0,200}}?\ )?-p{_BARE}",
    rf"(?:sshpass|docker\ login|redis-cli)\ (?:[^\n]{{0,200}}?\ )?-[pa]\ ?{_BARE}",
    rf"""curl\ (?:(?:\\\n|[^\n]){{0,300}}?\s)?(?:-u\ ?|--user[ =])["']?[^\s:]{{0,64}}:{_BARE}""",
    rf"--(?:password|token|api-key)={_BARE}",
]
_IN_CONFIG = [
    rf"""{_ANY_SECRET}["']?[ \t]{{0,40}}[:=][ \t]{{0,40}}{_BARE}""",
    rf"(?:--password|requirepass|^env\ \w{{0,40}}{_ANY_SECRET})\ {_BARE}",
]
_SHAPES, _NAMED, _SETTINGS = (
    [re.compile(pattern, re.VERBOSE | re.MULTILINE) for pattern in patterns]
    for patterns in (_BY_SHAPE, _BY_NAME, _IN_CONFIG)
)


def is_secret_file(path: str) -> bool:
    """Whether the file exists to hold secrets, so that none of it is ever sent."""
    path = path.lower().replace("\\", "/")
    name = path.rpartition("/")[2]
    is_data = _SECRET_WORDS.search(name) and PurePosixPath(name).suffix in _DATA_SUFFIXES
    return bool(is_data or _NAME.match(name) or _FOLDER.search(path))


def is_named_for_secrets(name: str) -> bool:
    """Whether a file or folder has a name like `credentials`, which may also be ordinary code."""
    return bool(_SECRET_STEM.search(name.lower()))


def blank_secrets(path: str, text: str, *, always_keeps_the_rest: bool = False) -> str:
    """Return the text without its passwords, keys and tokens. Every line keeps its number.

    Of a text with many secrets, only the line ends are kept.
    """
    # Unlike str.lower, this keeps each character's position.
    lower = text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
    suffixes = PurePosixPath(path.lower()).suffixes or [""]
    is_config = any(suffix in _CONFIG_SUFFIXES for suffix in suffixes)
    found = [match for pattern in _SHAPES for match in pattern.finditer(text)]
    for pattern in _NAMED + _SETTINGS if is_config else _NAMED:
        found += pattern.finditer(lower)
    spans = sorted(match.span(match.lastindex or 0) for match in found)
    if len({text[start:end] for start, end in spans}) >= MANY_SECRETS and not always_keeps_the_rest:
        return "\n" * text.count("\n")
    kept: list[str] = []
    position = 0
    for start, end in spans:
        kept += text[position:start], "\n" * text.count("\n", max(start, position), end)
        position = max(position, end)
    return "".join(kept) + text[position:]
